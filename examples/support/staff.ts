// Refunds are decided outside the chat, by a plain `runAgent` on the customer's session.
import { AgentError, runAgent, type SessionInfo } from "fuseloop";
import { Hono } from "hono";
import { bearerAuth } from "hono/bearer-auth";
import { z } from "zod";
import type { AppOptions } from "./app.js";
import type { Order } from "./shop.js";

export interface Refund {
  sessionId: string;
  callId: string;
  customer: string;
  order: Order;
  reason: string;
}

const Verdict = z.object({ sessionId: z.string(), callId: z.string(), allow: z.boolean() });
const TOO_LATE = "Too late: it was withdrawn or decided already.";
const BUSY = "Not decided: the chat is busy. Try again.";

export function staffRoutes({ agent, shop, store, staffToken }: AppOptions): Hono {
  const refundsOf = async ({ id: sessionId, status, pending = [] }: SessionInfo): Promise<Refund[]> =>
    // A refund also waits while its chat goes on, and after a crash.
    (status === "unfinished" ? await store.session(sessionId).pending() : pending)
      .filter(({ name }) => name === "refund_order")
      .map(({ callId, input }) => {
        const { orderId, reason } = input as { orderId: string; reason: string };
        const customer = sessionId.split("/")[0]!;
        // The item and the amount come from the shop, and not from what the model or the customer says.
        return { sessionId, callId, customer, order: shop.find(customer, orderId)!, reason };
      });

  const app = new Hono();
  app.use(bearerAuth({ token: staffToken }));

  app.get("/refunds", async (c) => {
    const refunds: Refund[] = [];
    let cursor: string | undefined;
    do {
      const page = await store.list({ limit: 100, cursor });
      for (const info of page.sessions) refunds.push(...(await refundsOf(info)));
      cursor = page.cursor;
    } while (cursor);
    return c.json(refunds.reverse());
  });

  app.get("/photos", async (c) => {
    const prompts = await store.session(c.req.query("sessionId") ?? "").prompts();
    const sources = prompts.flatMap(({ content }) =>
      content.flatMap((one) => (one.type === "image" ? one.source : [])),
    );
    return c.json(sources.flatMap((one) => (one.type === "base64" ? `data:${one.media_type};base64,${one.data}` : [])));
  });

  app.post("/refunds", async (c) => {
    const verdict = Verdict.safeParse(await c.req.json().catch(() => undefined));
    if (!verdict.success) return c.json({ message: "Send { sessionId, callId, allow }." }, 400);
    const { sessionId, callId, allow } = verdict.data;
    const session = store.session(sessionId);
    const info = await session.info();
    if (await session.isLive()) return c.json({ message: BUSY }, 503);
    const refund = info && (await refundsOf(info)).find((one) => one.callId === callId);
    if (!refund) return c.json({ message: TOO_LATE }, 409);

    // The run also writes the next reply, which can fail after the money has gone. So the call's own events count.
    const { customer, order } = refund;
    const run = runAgent({ ...agent, context: { customer }, session, approvals: { [callId]: { allow, by: "staff" } } });
    let message: string | undefined;
    try {
      for await (const event of run) {
        if (!("callId" in event) || event.callId !== callId) continue;
        if (event.type === "approval_decided") message = allow ? "Approved, and not paid yet." : "Declined.";
        if (!allow || (event.type !== "tool_finished" && event.type !== "task_finished")) continue;
        const { status } = shop.find(customer, order.id)!;
        message = event.outcome === "ok" ? `Paid $${order.usd}.` : `Not paid this time: the order is ${status}.`;
      }
      await run;
    } catch (error) {
      if (error instanceof AgentError && error.code === "busy") return c.json({ message: BUSY }, 503);
      if (!message) throw error;
      console.error(error);
      message += " The reply to the customer failed.";
    }
    return message ? c.json({ message }) : c.json({ message: TOO_LATE }, 409);
  });
  return app;
}
