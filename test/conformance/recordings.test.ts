// Real Messages API traffic goes through runAgent. The SDK's own stream reader is the second opinion.
import Anthropic from "@anthropic-ai/sdk";
import { AgentError, runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { isFromCode } from "../../src/messages/server-work.js";
import { hasData, readData } from "./data.js";

const MODEL = "claude-sonnet-5-6";

const recordings = readData("recordings");
for (const exchange of recordings.flatMap(({ exchanges }) => exchanges)) {
  if (exchange.status === 200) exchange.message = exchange.response ?? (await readWithSdk(exchange.sse));
}
const exchanges = recordings.flatMap(({ file, exchanges }) =>
  exchanges.map((exchange, index) => ({ ...exchange, file, number: index + 1, next: exchanges[index + 1] })),
);
const replies = exchanges.filter(({ status }) => status === 200);
const failures = exchanges.filter(({ status }) => status !== 200);

function clientAnswering(respond) {
  const credentials = { apiKey: "dummy-key", authToken: null, webhookKey: null };
  return new Anthropic({ ...credentials, baseURL: "http://fuseloop.invalid", fetch: async () => respond() });
}

async function readWithSdk(sse) {
  const client = clientAnswering(() => new Response(sse, { headers: { "content-type": "text/event-stream" } }));
  const stream = client.beta.messages.stream({ model: MODEL, max_tokens: 1, messages: [] });
  return JSON.parse(JSON.stringify(await stream.finalMessage()));
}

function toFakeReply({ status, sse, response }) {
  if (status !== 200) return { error: { status, ...response.error, headers: { "retry-after-ms": "1" } } };
  if (sse) return { sse };
  const { content, stop_reason: stopReason, stop_details: stopDetails, container, usage } = response;
  // The fake would fill in the counters that an old recording lacks.
  const counters = { cache_read_input_tokens: 0, cache_creation_input_tokens: 0, ...usage };
  return { content, stopReason, stopDetails, container, usage: counters };
}

const blocksOf = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);
const ofType = (blocks, wanted) => blocks.filter(({ type }) => type === wanted);
/** Text that would run into the text before a server call starts a new paragraph. */
const textOf = (blocks) =>
  blocks.reduce((all, { type, text }, at) => {
    if (type !== "text") return all;
    const wouldRunOn = blocks[at - 1]?.type.endsWith("tool_result") && /\S$/.test(all) && /^\S/.test(text);
    return all + (wouldRunOn ? "\n\n" : "") + text;
  }, "");
/** The API sends empty text, but does not take it back. */
const sendable = (blocks) => blocks.filter(({ type, text }) => type !== "text" || text !== "");

/** An agent that meets the given exchanges, and has every tool that they call. */
function agentFor(played) {
  const api = fakeApi(played.map(toFakeReply), { thinkingBinding: false });
  const calls = played.flatMap(({ message }) => ofType(message?.content ?? [], "tool_use"));
  const received = [];
  const tools = [...new Set(calls.map(({ name }) => name))].map((name) => {
    const run = (input, { callId }) => {
      received.push({ id: callId, name, input });
      return "A result.";
    };
    return tool({ name, description: name, input: { type: "object" }, run });
  });
  const model = played.find(({ message }) => message)?.message.model ?? MODEL;
  return { api, received, agent: { model, client: api.client, tools } };
}

/** Compaction and advisor passes are billed, but left out of the top-level counters. */
function billedUsage({ usage }) {
  const extra = (usage.iterations ?? []).filter(({ type }) => type === "compaction" || type === "advisor_message");
  const total = (counter) => [usage, ...extra].reduce((sum, pass) => sum + (pass[counter] ?? 0), 0);
  return {
    inputTokens: total("input_tokens"),
    outputTokens: total("output_tokens"),
    cacheReadTokens: total("cache_read_input_tokens"),
    cacheWriteTokens: total("cache_creation_input_tokens"),
  };
}

/** How a run of one turn ends. A reply that needs a follow-up runs into the turn limit. */
function endingAfter({ stop_reason, content }) {
  if (stop_reason === "refusal") return { status: "refused" };
  const answered = ["end_turn", "stop_sequence"].includes(stop_reason) && textOf(content).trim() !== "";
  return answered ? { status: "done" } : { status: "limit", limit: "turns" };
}

/** Whether the API took a later request that holds this reply. */
function isSentBack({ request, next, message }) {
  const echo = next?.status === 200 && next.request?.messages[request.messages.length];
  return echo?.role === "assistant" && sendable(message.content).length > 0;
}

/** Recording clients add cache markers, spell out nulls, pad a reply with blank text and flatten punctuation. */
function essence(blocks) {
  const plain = JSON.stringify(blocks, (key, value) => (key === "cache_control" ? undefined : (value ?? undefined)));
  const flat = plain
    .replaceAll(/[‘’]/g, "'")
    .replaceAll(/[“”]/g, '\\"')
    .replaceAll("–", "-")
    .replaceAll("—", "--")
    .replaceAll("…", "...");
  return JSON.parse(flat).filter(({ type, text }) => type !== "text" || text.trim() !== "");
}

const recording = (name) => recordings.find(({ file }) => file.startsWith(name)).exchanges;

describe.skipIf(!hasData)("recordings (need FUSELOOP_TEST_DATA)", () => {
  // A reply that only passes on calls by code is no turn. Those are read further down, in their conversation.
  const turns = replies.filter(({ message }) => !isFromCode(message.content));

  test.each(turns)("$file, reply $number: content, calls and usage are read whole", async (exchange) => {
    const { message } = exchange;
    const { agent, received } = agentFor([exchange]);
    const run = runAgent({ ...agent, prompt: "Do the task.", limits: { turns: 1 } });
    const events = [];
    for await (const event of run) events.push(event);
    const result = await run;

    expect(result).toMatchObject({ ...endingAfter(message), turns: 1, text: textOf(message.content) });
    expect(result.usage).toEqual(billedUsage(message));
    expect(ofType(events, "reply_received").flatMap(blocksOf)).toEqual(sendable(message.content));
    expect(received).toEqual(ofType(message.content, "tool_use").map(({ id, name, input }) => ({ id, name, input })));
  });

  test.each(replies.filter(isSentBack))("$file, reply $number: goes back as the API accepted it", async (exchange) => {
    const { request, next } = exchange;
    const [echo, followUp] = next.request.messages.slice(request.messages.length);
    const results = ofType(followUp ? blocksOf(followUp) : [], "tool_result");
    const { agent, api } = agentFor([exchange, next]);
    const first = await runAgent({ ...agent, messages: request.messages, limits: { turns: 2 } });
    if (first.turns === 1)
      await runAgent({ ...agent, messages: first.messages, prompt: followUp.content, limits: { turns: 1 } });

    expect(api.rejections).toEqual([]);
    const [ourEcho, ourFollowUp] = api.requests[1].messages.slice(request.messages.length);
    // Most clients drop fields that they do not know, such as `caller`, so ours may hold more.
    expect(essence(ourEcho.content)).toMatchObject(essence(blocksOf(echo)));
    const idsOf = (blocks) => blocks.map((block) => block.tool_use_id);
    expect(idsOf(ofType(ourFollowUp?.content ?? [], "tool_result"))).toEqual(idsOf(results));
    expect(ourFollowUp?.role).toBe(followUp?.role);
  });

  test.each(failures)("$file, error $number: is read correctly", async ({ status, response }) => {
    const client = clientAnswering(() => Response.json(response, { status }));
    const run = runAgent({ model: MODEL, client, prompt: "Do the task.", limits: { retries: 0 } });
    const outcome = await run.catch((error) => error);

    const code = { 400: "rejected", 401: "auth", 429: "unavailable" }[status];
    const cause = { status, type: response.error.type };
    const isTooLong = response.error.message.startsWith("prompt is too long");
    const failure = { code, cause, message: expect.stringContaining(response.error.message) };
    expect(outcome instanceof AgentError).toBe(!isTooLong);
    expect(outcome).toMatchObject(isTooLong ? { status: "limit", limit: "window" } : failure);
    expect((outcome.result ?? outcome).messages).toEqual([
      { role: "user", content: [{ type: "text", text: "Do the task." }] },
    ]);
  });

  test("two rate limits are waited out, and the reply after them is one turn", async () => {
    const played = recording("429-then-ok");
    const { agent, api } = agentFor(played);
    const result = await runAgent({ ...agent, prompt: "Do the task." });

    expect(result).toMatchObject({ status: "done", turns: 1, usage: billedUsage(played[2].message) });
    expect(api.requests).toEqual(Array(3).fill(api.requests[0]));
  });

  test("thinking that the API calls stale is dropped, and the request is sent again", async () => {
    const played = recording("thinking-binding-400-then-drop");
    const { agent, api } = agentFor(played);
    const { messages } = await runAgent({ ...agent, prompt: "Do the task." });
    const result = await runAgent({ ...agent, messages, prompt: "Go on." });

    expect(result).toMatchObject({ status: "done", text: textOf(played[2].message.content) });
    const typesSent = api.requests.slice(1).map((request) => request.messages[1].content.map(({ type }) => type));
    expect(typesSent).toEqual([["thinking", "text"], ["text"]]);
  });

  test("calls from code execution are answered in their container until the code is done", async () => {
    const played = recording("programmatic-tool-calls");
    const { agent, api, received } = agentFor(played);
    const result = await runAgent({ ...agent, prompt: "Do the task." });

    expect(result).toMatchObject({ status: "done", turns: 2 });
    expect(received).toHaveLength(played.length - 1);
    const kept = result.messages.filter(({ role }) => role === "assistant").map(blocksOf);
    expect(kept).toEqual(played.map(({ message }) => message.content));
    const containers = played.slice(0, -1).map(({ message }) => message.container.id);
    expect(api.requests.slice(1).map(({ container }) => container)).toEqual(containers);
  });
});
