// Refunds are decided outside the chat, by a plain `runAgent` on the customer's session.
import { AgentError, runAgent } from "fuseloop";
import { Hono } from "hono";
import { bearerAuth } from "hono/bearer-auth";
import { z } from "zod";
import type { AppOptions } from "./app.js";
import { refundsIn, type Refund } from "./refunds.js";

const Verdict = z.object({ sessionId: z.string(), callId: z.string(), allow: z.boolean() });
const MISSING = { state: "closed", message: "There is no such refund." };
const BUSY = "Not decided: the chat is busy. Try again.";

export function staffRoutes({ agent, shop, store, staffToken }: AppOptions): Hono {
  const find = async (sessionId = "", callId = ""): Promise<Refund | undefined> =>
    (await refundsIn(store.session(sessionId), shop)).find((one) => one.callId === callId);

  const app = new Hono();
  app.use(bearerAuth({ token: staffToken }));

  app.get("/refunds", async (c) => {
    const refunds: Refund[] = [];
    let cursor: string | undefined;
    do {
      const page = await store.list({ limit: 100, cursor });
      for (const { id, status } of page.sessions)
        if (status !== "done") refunds.unshift(...(await refundsIn(store.session(id), shop)));
      cursor = page.cursor;
    } while (cursor);
    return c.json(refunds.filter(({ state }) => state !== "closed"));
  });

  app.get("/refund", async (c) => {
    const refund = await find(c.req.query("sessionId"), c.req.query("callId"));
    return refund ? c.json(refund) : c.json(MISSING, 404);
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
    const refund = await find(sessionId, callId);
    if (!refund) return c.json(MISSING, 404);
    const { state, customer } = refund;
    if (state !== "waiting" && !(state === "stalled" && allow))
      return c.json({ state, message: `Too late. ${refund.message}` }, 409);

    const approvals = { [callId]: { allow, by: "staff" } };
    let note = "";
    try {
      await runAgent({ ...agent, context: { customer }, session: store.session(sessionId), approvals });
    } catch (error) {
      if (error instanceof AgentError && error.code === "busy") return c.json({ state, message: BUSY }, 503);
      // The run also writes the next reply, which can fail after the money has gone.
      console.error(error);
      note = " The reply to the customer failed.";
    }
    const now = (await find(sessionId, callId))!;
    if (now.state === "waiting") return c.json({ state, message: "Not decided. Try again." }, 500);
    return c.json({ state: now.state, message: now.message + (now.state === "closed" ? note : "") });
  });
  return app;
}
