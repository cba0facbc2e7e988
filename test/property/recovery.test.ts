// A rejection may fail a run, never the conversation. FUSELOOP_PROPERTY_RUNS and FUSELOOP_PROPERTY_SEED pick other cases.
import fc from "fast-check";
import { compactor, memoryStore, runAgent, subagent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect, test } from "vitest";
import { file, isSummary, json } from "../compactor/support.js";
import { MODEL, spyTool } from "../support.js";

const seed = Number(process.env.FUSELOOP_PROPERTY_SEED ?? 1);
const runs = (usual) => ({ seed, numRuns: Math.max(usual, Number(process.env.FUSELOOP_PROPERTY_RUNS ?? 0)) });

const POISON = "☠";
const PIN = "Never bill twice.";
const PLACES = ["prompt", "steering", "result", "reply", "thinking", "input", "summary", "subagent"];
const WORDS = ["upstream", "said", "no", "bad", "payload", "E7731", "validation", "failed", "Ungültig", "拒否", "{}"];

const rejections = fc.record({
  status: fc.constantFrom(400, 404, 422),
  message: fc.array(fc.constantFrom(...WORDS), { minLength: 1, maxLength: 5 }).map((words) => words.join(" ")),
});

const chats = fc.record({
  hasSession: fc.boolean(),
  jobs: fc.array(
    fc.record({
      delegates: fc.boolean(),
      approval: fc.constantFrom("none", "none", "given", "passed over"),
      compacts: fc.boolean(),
      replyChars: fc.constantFrom(10, 10, 3000),
    }),
    { minLength: 1, maxLength: 3 },
  ),
});

/**
 * A chat of numbered jobs. The scripted model mails once for the latest job, unless it sees that it has, and then reads
 * and answers. `mark(place, job)` gives the text to add in a place, and `rejects(request)` the server's error, if any.
 */
function startChat({ hasSession, jobs }, { mark = () => "", rejects }) {
  const mailed = [];
  const hasRead = new Set();
  const session = hasSession ? memoryStore().session("chat") : undefined;
  let job, run, messages;

  const api = fakeApi((request) => {
    const error = rejects(request);
    if (error) return { error };
    const seen = json(request.messages);
    if (isSummary(request)) return `<summary>Some work was done.${mark("summary", job)}</summary>`;
    if (json(request.system).includes("You are the clerk"))
      return seen.includes("tool_result") ? `Mailed.${mark("subagent", job)}` : { calls: [{ name: "mail" }] };
    const call = (name, id) => ({ calls: [{ name, id, input: { prompt: `Mail it.${mark("input", job)}` } }] });
    if (!seen.includes(`mail_${job}`)) return call(jobs[job].delegates ? "clerk" : "mail", `mail_${job}`);
    if (hasRead.has(job)) return "Answered.";
    hasRead.add(job);
    if (mark("steering", job)) run.steer(`Hurry.${POISON}`);
    return {
      content: [
        { type: "thinking", thinking: `Hm.${mark("thinking", job)}` },
        { type: "text", text: file(job, jobs[job].replyChars) + mark("reply", job) },
        { type: "tool_use", name: "read", input: {} },
      ],
      pace: { chunkChars: 10_000 },
    };
  });
  const mail = spyTool("mail", { needsApproval: session && (() => jobs[job].approval !== "none") }, () =>
    mailed.push(job),
  );
  const read = spyTool("read", { readOnly: true }, () => file(job, 1500) + mark("result", job));
  const clerk = subagent({ name: "clerk", description: "Mails.", system: "You are the clerk.", tools: [mail] });
  const agent = { model: MODEL, client: api.client, tools: [mail, read, clerk], pins: [PIN], session };

  async function runOnce(options) {
    run = runAgent({ ...agent, compactor: compactor({ maxTokens: 3000 }), ...(!session && { messages }), ...options });
    const events = [];
    const result = await (async () => {
      for await (const event of run) events.push(event);
      return run;
    })().catch((error) => {
      if (error.code !== "rejected") throw error;
      return error.result;
    });
    const before = messages ?? [];
    messages = result.messages;
    return { ...result, events, before };
  }

  /** The runs that one prompt takes: a second one if a call is approved. */
  async function ask(number, prompt, options = {}) {
    job = number;
    const first = await runOnce({ prompt, ...options });
    if (first.status !== "paused" || jobs[job].approval !== "given") return [first];
    return [first, await runOnce({ approvals: Object.fromEntries(first.pending.map(({ callId }) => [callId, true])) })];
  }
  return { api, ask, mailed };
}

/** A pause shows its open calls as not run, so the last message may differ later. */
function keepsHistory({ before, messages }, earlier) {
  const settled = earlier?.status === "paused" ? before.slice(0, -1) : before;
  return json(messages.slice(0, settled.length)) === json(settled);
}

const reached = new Set();

test.each(PLACES)("poisoned %s: the next prompt but one is answered, and no loss is silent", async (place) => {
  const poisons = fc.record({ job: fc.nat(2), delay: fc.nat(2) });
  await fc.assert(
    fc.asyncProperty(chats, poisons, rejections, async (chat, poison, rejection) => {
      const last = chat.jobs.length - 1;
      const poisoned = poison.job % chat.jobs.length;
      // With a delay the server accepts the block at first, so that it is an old one when it is rejected.
      const rejectedFrom = Math.min(poisoned + poison.delay, last + 1);
      if (place === "subagent") chat.jobs[poisoned].delegates = true;
      let prompts = 0;
      let isSpent = false;
      const mark = (where, job) => (where === place && job === poisoned && !isSpent ? POISON : "");
      const { api, ask, mailed } = startChat(chat, {
        mark,
        rejects: (request) => prompts >= rejectedFrom && json(request).includes(POISON) && rejection,
      });

      const all = [];
      const failed = [];
      for (; prompts <= last + 2; prompts++) {
        const job = Math.min(prompts, last);
        isSpent = prompts > poisoned;
        const prompt = prompts > last ? `Try job ${job} again (${prompts}).` : `Do job ${job}.${mark("prompt", job)}`;
        const compact = chat.jobs[prompts]?.compacts || mark("summary", job) !== "";
        const results = await ask(job, prompt, { compact });
        all.push(...results);
        expect(["done", "paused", "failed"]).toContain(results.at(-1).status);
        expect(json(results.at(-1).messages)).toContain(prompt);
        if (results.at(-1).status === "failed") failed.push(prompts);
      }

      expect(failed.filter((number) => number > failed[0] + 1)).toEqual([]);
      expect(all.at(-1).status).not.toBe("failed");
      expect(api.rejections).toEqual([]);
      expect(api.requests.every(({ system }) => json(system).includes(PIN))).toBe(true);
      expect(mailed).toEqual([...new Set(mailed)]);
      for (const [index, result] of all.entries()) {
        const wasReduced = result.events.some(({ cause }) => cause === "rejection");
        const isWarned = result.warnings.some(({ code }) => code === "history_reduced");
        expect(isWarned).toBe(wasReduced);
        expect(isWarned || result.compactions > 0 || keepsHistory(result, all[index - 1])).toBe(true);
        if (wasReduced) reached.add(place).add(`session: ${chat.hasSession}`);
        for (const { type, trigger } of result.events) reached.add(trigger ?? type);
      }
    }),
    { ...runs(5), seed: seed + PLACES.indexOf(place) },
  );
});

test("those cases reach a recovery from every place, and all that may go on meanwhile", () => {
  const wanted = [...PLACES, "session: true", "session: false", "auto", "manual", "approval_decided"];
  expect(wanted.filter((what) => !reached.has(what))).toEqual([]);
});

test("a server that rejects everything, for good or for a while, leaves the history unchanged", async () => {
  await fc.assert(
    fc.asyncProperty(chats, rejections, fc.integer({ min: 1, max: 25 }), async (chat, rejection, outage) => {
      let toReject = 0;
      const { api, ask, mailed } = startChat(chat, { rejects: () => toReject-- > 0 && rejection });
      const all = [];
      for (const job of chat.jobs.keys()) all.push(...(await ask(job, `Do job ${job}.`)));
      toReject = outage;
      for (let attempt = 0; attempt === 0 || all.at(-1).status === "failed"; attempt++) {
        const [result, ...later] = await ask(chat.jobs.length - 1, `Any news (${attempt})?`);
        const wasCompacted = result.status !== "failed" && result.compactions > 0;
        expect(wasCompacted || keepsHistory(result, all.at(-1))).toBe(true);
        expect(result.warnings.map(({ code }) => code)).not.toContain("history_reduced");
        all.push(result, ...later);
      }
      expect(api.rejections).toEqual([]);
      expect(mailed).toEqual([...new Set(mailed)]);
    }),
    runs(8),
  );
});
