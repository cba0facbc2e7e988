// The support agent: four tools, and guardrails that hold whatever the model or the customer says.
import { setTimeout as sleep } from "node:timers/promises";
import { isCallOf, tool, ToolError, type AgentOptions, type Client, type Plugin, type ToolContext } from "fuseloop";
import { z } from "zod";
import type { Shop } from "./shop.js";

export interface Context {
  customer: string;
}

export type Agent = AgentOptions<Context, undefined>;

const orderId = z.string().describe("The order's number, such as 1042.");
const CARD_NUMBER = /\b(?:\d[ -]?){13,19}\b/;

export function supportAgent(client: Client, shop: Shop): Agent {
  const lookUp = tool({
    name: "look_up_order",
    description: "Call to get an order's item, price and status.",
    input: z.object({ orderId }),
    readOnly: true,
    async run({ orderId }, { context, progress, signal }: ToolContext<Context>) {
      for (const step of ["Finding the order", "Asking the warehouse", "Asking the carrier"]) {
        progress({ step });
        await sleep(400, undefined, { signal });
      }
      const order = shop.find(context.customer, orderId);
      if (!order) throw new ToolError("This customer has no such order.");
      return order;
    },
  });
  const cancel = tool({
    name: "cancel_order",
    description: "Call to cancel an order that has not been shipped. The customer is asked to confirm.",
    input: z.object({ orderId }),
    needsApproval: true,
    run: ({ orderId }, { context }: ToolContext<Context>) => shop.setStatus(context.customer, orderId, "cancelled"),
  });
  const refund = tool({
    name: "refund_order",
    description: "Call to refund a delivered order in full. Staff are asked to approve.",
    input: z.object({ orderId, reason: z.string().max(200) }),
    needsApproval: true,
    run: ({ orderId }, { context }: ToolContext<Context>) => shop.setStatus(context.customer, orderId, "refunded"),
  });
  const timeZone = tool({
    name: "get_time_zone",
    description: "Call to get the customer's time zone, before you name a time of day.",
    readOnly: true,
    answer: z.object({ timeZone: z.string().regex(/^[\w/+-]{1,40}$/) }),
  });

  const guardrails: Plugin<Context> = {
    name: "guardrails",
    hooks: {
      beforePrompt: ({ content }) =>
        content.some((block) => block.type === "text" && CARD_NUMBER.test(block.text))
          ? { deny: "That looks like a card number, so the message was not stored. We never need one." }
          : undefined,
      // It runs again after an approval, so an order that was shipped meanwhile is still not cancelled.
      beforeTool(call) {
        if (!isCallOf(cancel, call) && !isCallOf(refund, call)) return;
        const needed = call.name === cancel.name ? "packing" : "delivered";
        const status = shop.find(call.context.customer, call.input.orderId)?.status ?? "unknown";
        if (status === "cancelled" || status === "refunded") return { deny: `The order has already been ${status}.` };
        return status === needed ? undefined : { deny: `The order is ${status}, and would have to be ${needed}.` };
      },
    },
  };

  return {
    model: "claude-sonnet-5-6",
    client,
    system:
      "You answer the customers of a homeware shop, in a few sentences of plain text. Support calls back at 15:00 UTC.",
    // The page shows the model's thinking, which has no text unless it is asked for.
    request: { thinking: { type: "adaptive", display: "summarized" } },
    tools: [lookUp, cancel, refund, timeZone],
    plugins: [guardrails],
    limits: { turns: 8, usd: 0.5, sessionUsd: 2 },
  };
}
