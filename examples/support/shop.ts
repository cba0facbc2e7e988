// Stands in for an order system. Each customer starts with the same three orders, and each order can change once.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export interface Order {
  id: string;
  item: string;
  usd: number;
  status: "packing" | "shipped" | "delivered" | "cancelled" | "refunded";
}

const ORDERS: readonly Order[] = [
  { id: "1041", item: "Enamel teapot", usd: 38, status: "delivered" },
  { id: "1042", item: "Wool blanket", usd: 89, status: "shipped" },
  { id: "1043", item: "Desk lamp", usd: 54, status: "packing" },
];
const CHANGES = ["cancelled", "refunded"] as const;

/** A change is a file in `dir`, so it outlasts the process. */
export class Shop {
  constructor(
    private readonly dir: string,
    private readonly log: (line: string) => void,
  ) {
    mkdirSync(dir, { recursive: true });
  }

  find(customer: string, id: string): Order | undefined {
    const order = ORDERS.find((one) => one.id === id);
    return (
      order && { ...order, status: CHANGES.find((to) => existsSync(this.#file(customer, id, to))) ?? order.status }
    );
  }

  /** Two chats can pass the guardrail at the same moment. With "wx", as with a unique key, the second one throws. */
  setStatus(customer: string, id: string, status: (typeof CHANGES)[number]): Order {
    writeFileSync(this.#file(customer, id, status), "", { flag: "wx", flush: true });
    this.log(`Order ${id} is ${status}.`);
    return this.find(customer, id)!;
  }

  #file(customer: string, id: string, status: string): string {
    return join(this.dir, encodeURIComponent(`${customer} ${id} ${status}`));
  }
}
