// What became of each refund in a chat. Only the log knows: another run may pay what staff have approved.
import type { Entry, Session } from "fuseloop";
import type { Order, Shop } from "./shop.js";

export interface Outcome {
  /** Staff can act on one that is `waiting` or `stalled`. One that is `closed` changes no more. */
  state: "waiting" | "approved" | "stalled" | "closed";
  message: string;
}

export interface Refund extends Outcome {
  sessionId: string;
  callId: string;
  customer: string;
  order: Order;
  reason: string;
}

const closed = (message: string): Outcome => ({ state: "closed", message });

export async function refundsIn(session: Session, shop: Shop): Promise<Refund[]> {
  const wasLive = await session.isLive();
  const log = await session.read();
  const isLive = wasLive || (await session.isLive());
  const lastRun = log.findLast(({ type }) => type === "run_started" || type === "run_ended");
  const isPaused = lastRun?.type === "run_ended" && lastRun.status === "paused";

  function outcomeOf(asked: Entry & { callId: string }, { usd, status }: Order): Outcome {
    const own = log.filter((entry) => "callId" in entry && entry.callId === asked.callId);
    const decision = own.find((entry) => entry.type === "approval_decided");
    // A call that goes on waiting has a stand-in for its result.
    const result = own.filter((entry) => "outcome" in entry).find((entry) => !("background" in entry));
    const isRewound = log.some((one) => one.type === "session_rewound" && one.to < asked.seq && asked.seq < one.seq);
    if (result?.outcome === "ok") return closed(`Paid $${usd}.`);
    if (result?.outcome === "unknown") return closed(`Cut off while paying: the order is ${status}.`);
    if (decision && !decision.allowed) return closed(decision.withdrawn ? "Withdrawn." : "Declined.");
    if (result || isRewound) return closed(decision ? `Not paid this time: the order is ${status}.` : "Withdrawn.");
    if (!decision) return { state: "waiting", message: "" };
    if (isLive) return { state: "approved", message: "Approved." };
    if (isPaused) return { state: "approved", message: "Approved, but it waits for an earlier request in its chat." };
    return { state: "stalled", message: "Approved, then cut off. Approve again: it cannot be paid twice." };
  }

  return log.flatMap((entry) => {
    if (entry.type !== "approval_requested" || entry.name !== "refund_order") return [];
    const { orderId, reason } = entry.input as { orderId: string; reason: string };
    const customer = session.id.split("/")[0]!;
    // The item and the amount come from the shop, and not from what the model or the customer says.
    const order = shop.find(customer, orderId)!;
    return { sessionId: session.id, callId: entry.callId, customer, order, reason, ...outcomeOf(entry, order) };
  });
}
