// Logs for the trace page, made by running the real loop against a scripted model.
import { setTimeout as wait } from "node:timers/promises";
import { compactor, memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { z } from "zod";

const MODEL = "claude-sonnet-5-6";
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

export const HOSTILE = `"'></title></style></script></svg><!--<img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;`;

export const call = (name, input = {}) => ({ name, input });
export const anyTool = (name, run, flags = {}) =>
  tool({ name, description: `The ${name} tool.`, input: z.looseObject({}), run, ...flags });

/** Plays each `[script, options]` as a run of one session, and returns its log. `options` may read the last result. */
export async function logOf(...runs) {
  const session = memoryStore().session("trace");
  let result;
  for (const [script, options] of runs) {
    const api = fakeApi(script, { keepRequests: false, thinkingBinding: false });
    const agent = typeof options === "function" ? options(result) : options;
    const request = agent?.model ? {} : { thinking: { type: "adaptive", display: "summarized" } };
    result = await runAgent({ model: MODEL, prompt: "Go.", client: api.client, session, request, ...agent }).catch(
      (error) => {
        if (error.code !== "auth") throw error;
      },
    );
    if (api.rejections.length > 0) throw new Error(api.rejections[0]);
  }
  return session.read();
}

const asksForSummary = (request) => JSON.stringify(request.messages.at(-1)).includes("<summary>");
const withSummary = (summary, next) => (request) =>
  asksForSummary(request) ? { text: `<summary>${summary}</summary>` } : next(request);

/** Parallel tools, a subagent, a compaction, and a model that then repeats itself. `beat` is in milliseconds. */
export function incident(beat = 0) {
  const slow = (name, beats, run) =>
    anyTool(name, (input) => wait(beats * beat).then(() => run(input)), { readOnly: true });
  const lines = (length, line) => Array.from({ length }, (_, n) => line(n)).join("\n");
  const tools = [
    slow("readLogs", 9, () => lines(170, (n) => `09:14:${10 + (n % 50)} ERROR pool exhausted, request ${7000 + n}`)),
    slow("metrics", 6, () => lines(30, (n) => `p99=${900 + n * 7}ms connections=20/20 waiting=${n}`)),
    slow("deployStatus", 3, () => "rollback pending: waiting for a lock"),
    subagent({
      name: "reviewer",
      description: "Reviews a release.",
      system: "You review releases.",
      readOnly: true,
      tools: [slow("gitDiff", 4, () => "-  poolSize: 200\n+  poolSize: 20")],
    }),
  ];
  const poll = { calls: [call("deployStatus", { service: "checkout" })] };
  const replies = [
    {
      thinking: "Errors and latency will show whether this is load or a release. I can read both at once.",
      calls: [call("readLogs", { service: "checkout", since: "09:00" }), call("metrics", { service: "checkout" })],
    },
    {
      thinking: "The pool is full at 20 connections, which is low. Release 412 went out just before.",
      calls: [call("readLogs", { service: "database" }), call("reviewer", { prompt: "What did release 412 change?" })],
    },
    { text: "Release 412 cut the pool from 200 to 20. I will wait for its rollback.", ...poll },
  ];
  const reviews = [{ calls: [call("gitDiff", { release: 412 })] }, { text: "It lowered poolSize from 200 to 20." }];
  const reply = withSummary("Goal: find why checkout fails.\nKey facts: release 412 cut poolSize to 20.", (request) =>
    JSON.stringify(request.system).includes("You review") ? reviews.shift() : (replies.shift() ?? poll),
  );
  const summarizing = { maxTokens: 5000, compact: async (job) => ({ summary: await job.summarize(), messages: [] }) };
  return logOf([
    (request) => ({ ...reply(request), pace: { headersMs: 2 * beat, blockMs: beat } }),
    { system: "You are on call.", prompt: "Checkout is failing. Find out why.", tools, compactor: summarizing },
  ]);
}

/** Three runs with most of what a log can hold. The last one fails. */
export function eventful() {
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PIXEL } };
  const linked = { type: "image", source: { type: "url", url: "https://images.invalid/a.png" } };
  const tools = [
    anyTool("look", () => [{ type: "text", text: "A screenshot." }, image, linked], { readOnly: true }),
    anyTool("dump", () => `${"row\n".repeat(9000)}buried needle\n${"row\n".repeat(9000)}`, { readOnly: true }),
    anyTool("broken", () => Promise.reject(new Error("The disk is full.")), { readOnly: true }),
    anyTool("restart", () => "Restarted.", { needsApproval: true }),
  ];
  const messages = [
    { role: "user", content: "An earlier question." },
    { role: "assistant", content: "An earlier answer." },
  ];
  const found = { type: "web_search_result", url: "https://a.invalid", title: "Status", encrypted_content: "c2VjcmV0" };
  const content = [
    { type: "redacted_thinking", data: "b3BhcXVl" },
    { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "outage" } },
    { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [found] },
    { type: "hologram", beam: "a later kind of block" },
    ...["look", "dump", "broken"].map((name) => ({ type: "tool_use", name, input: {} })),
  ];
  const first = [
    { calls: [call("look", { attempt: 1 })], pace: { blockMs: 20 }, text: "Lost.", fault: { type: "overloaded" } },
    { content },
    { calls: [call("restart", { service: "api" })] },
  ];
  const approve = ({ pending }) => ({ [pending[0].callId]: { allow: true, by: "dana" } });
  return logOf(
    [first, { tools, messages, system: "Be careful." }],
    [["All is well."], (last) => ({ tools, system: "Be careful.", prompt: undefined, approvals: approve(last) })],
    [[{ error: { status: 401, message: "invalid x-api-key" } }], { tools, system: "Be brief." }],
  );
}

/** Markup in every place that a model, a tool or a user can put text. */
export function hostile() {
  const tools = [
    anyTool("echo", () => HOSTILE, { description: HOSTILE }),
    anyTool("gated", () => "", { needsApproval: true }),
    subagent({ name: "helper", description: HOSTILE, system: HOSTILE }),
  ];
  const calls = [
    call("echo", { [HOSTILE]: HOSTILE }),
    call(HOSTILE),
    call("gated"),
    call("helper", { prompt: HOSTILE }),
  ];
  const script = [
    { thinking: HOSTILE, text: HOSTILE, calls },
    HOSTILE,
    { content: [{ type: HOSTILE }, { type: "text", text: "left\u202eright\u001b[2J" }], stopReason: HOSTILE },
  ];
  const onApproval = () => ({ deny: HOSTILE, by: HOSTILE });
  return logOf([script, { model: HOSTILE, prompt: HOSTILE, system: HOSTILE, tools, onApproval }]);
}

/** Each turn reasons and reads a result of `resultChars`. The last reply but one holds "the needle". */
export function long(turns, resultChars = 1000) {
  let turn = 0;
  const read = ({ page }) => "".padEnd(resultChars, `page ${page}: an ordinary line of a report\n`);
  const script = withSummary("Pages were read.", () =>
    ++turn === turns
      ? "Finished."
      : {
          thinking: `Page ${turn} is next.${turn === turns - 1 ? " It has the needle." : ""}`,
          calls: [call("read", { page: turn })],
        },
  );
  const tools = [anyTool("read", read, { readOnly: true })];
  return logOf([script, { tools, limits: { turns }, compactor: compactor({ maxTokens: 30_000 }) }]);
}

export const LONG_NAME = "mcp__deployments__restart_the_service_and_wait_until_healthy";

/** Five subagents in turn 10, one of them costly, among calls that are hard to show. A later run misses the cache. */
export function costly() {
  const clear = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR42mNgAAIAAAUAAen63NgAAAAASUVORK5CYII=";
  const tools = [
    anyTool("run", () => "Ran.\n\nAll   good."),
    anyTool("refund", () => "Refunded.", { needsApproval: true }),
    anyTool("shot", () => [{ type: "image", source: { type: "base64", media_type: "image/png", data: clear } }]),
    anyTool(LONG_NAME, () => Promise.reject(new Error("It never became healthy."))),
    subagent({ name: "scout", description: "Scouts.", system: "You scout.", readOnly: true }),
  ];
  const turns = [
    [call("run", { path: "C:\\deploy\\run.bat", script: 'set MODE="safe"\ngo now' })],
    [call("refund", { cents: 90000 })],
    [call("shot")],
    [call(LONG_NAME)],
    ...[5, 6, 7, 8, 9].map((step) => [call("run", { step })]),
    ["a", "b", "everything", "d", "e"].map((prompt) => call("scout", { prompt })),
    [call("run", { step: 11 })],
  ];
  const script = ({ system, messages }) => {
    if (!JSON.stringify(system).includes("You scout")) return turns.length > 0 ? { calls: turns.shift() } : "Done.";
    return {
      text: "Seen.",
      ...(JSON.stringify(messages).includes("everything") && { usage: { output_tokens: 50_000 } }),
    };
  };
  const hooks = { beforeTool: ({ name }) => (name === "refund" ? { input: { cents: 5000 } } : undefined) };
  const agent = { tools, hooks, system: "Be careful. ".repeat(1500), onApproval: () => ({ allow: true, by: "dana" }) };
  return logOf([script, agent], [script, { ...agent, system: "Be brief. ".repeat(1500) }]);
}

/** Tall images in a prompt, with calls above and below them. */
export function pictures(turnsBefore = 1) {
  const data = "R0lGODlhZACEA4AAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"; // 100 by 900 pixels
  const image = { type: "image", source: { type: "base64", media_type: "image/gif", data } };
  const tools = [anyTool("run", () => "Ran."), anyTool("below", () => Promise.reject(new Error("No.")))];
  const turns = (length) => [...Array.from({ length }, (_, n) => ({ calls: [call("run", { n })] })), "Done."];
  return logOf(
    [turns(turnsBefore), { tools, limits: { turns: 200 } }],
    [[{ calls: [call("below")] }, ...turns(20)], { tools, prompt: [image, image, { type: "text", text: "Look." }] }],
  );
}
