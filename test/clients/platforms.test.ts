import { runAgent } from "fuseloop";
import { record, replay } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agent, compactions, history, model, reader, terse, wordy } from "../compactor/support.js";
import { blocks, calls, finish, ofType, png, spyTool, WITH_THINKING } from "../support.js";
import { gateway, playOn } from "./gateway.js";
import { bedrock, mantle, vertex } from "./platforms.js";

const refusal = (status, message) => ({ error: { status, message } });
const broken = (type) => ({ text: "Lost.", fault: { type } });
const exception = (type, message = "Scripted.") => ({
  sse: `event: error\ndata: ${JSON.stringify({ type: "error", error: { type, message } })}\n\n`,
});

describe.each([bedrock, mantle, vertex])("$name", (platform) => {
  test("runs tools, sends thinking back, compacts and gives output, and names no beta", async () => {
    const answer = calls({ name: "final_answer", input: { city: "Zürich 東京" } });
    const script = model((n) => (n <= 6 ? wordy(n) : answer));
    const options = agent({ ...WITH_THINKING, output: z.object({ city: z.string() }) });
    const { api, received, result, events } = await playOn(platform, script, options);

    expect(result).toMatchObject({ status: "done", turns: 7, output: { city: "Zürich 東京" } });
    expect(options.tools[0].run).toHaveBeenCalledTimes(6);
    expect(blocks(api.requests[1], "thinking")).toEqual([
      { type: "thinking", thinking: "On 1.", signature: expect.any(String) },
    ]);
    expect(compactions(events)[0].summary).toBe("Nothing happened.");
    expect(result.cost.billed).toBeLessThan(result.cost.raw);
    expect(api.requests.map((request) => request.model)).toEqual(received.map(() => platform.model));
    expect(received.filter(({ betas, body }) => betas !== undefined || "cache_control" in body)).toEqual([]);
  });

  test("passes on the betas that are asked for", async () => {
    const { api } = await playOn(platform, ["Done."], { request: { betas: ["one", "two"] } });
    expect(api.requests[0].betas).toEqual(["one", "two"]);
  });

  test.each([
    ["throttling", refusal(429)],
    ["an overload", refusal(529)],
    ["an overload in mid-stream", broken("overloaded")],
    ["a dropped socket", broken("cut")],
    ["a stream that closes early", broken("close")],
  ])("retries %s", async (_, fault) => {
    const { result, received } = await playOn(platform, [fault, "Done."]);
    expect(result).toMatchObject({ status: "done", text: "Done.", turns: 1 });
    expect(received).toHaveLength(2);
  });

  test("adds no retries of its own", async () => {
    const { error, received } = await playOn(platform, () => refusal(429), { limits: { retries: 0 } });
    expect([error.code, received.length]).toEqual(["unavailable", 1]);
  });

  test("a 403 is auth, with the platform's words", async () => {
    const { error, received } = await playOn(platform, [refusal(403, "No access to this model.")]);
    expect(error).toMatchObject({ code: "auth", message: expect.stringContaining("No access to this model.") });
    expect(received).toHaveLength(1);
  });

  test("credentials that cannot be had are auth, with the reason", async () => {
    const { api, url, received } = await gateway(platform, []);
    const client = platform.connect(url, false);
    const run = runAgent({ model: platform.model, prompt: "Go.", client, limits: { retries: 0 } });
    const { error } = await finish({ api, run });
    expect(error).toMatchObject({ code: "auth", message: expect.stringMatching(/No AWS credentials|No access/) });
    expect(received).toEqual([]);
  });

  test("input that is too long is compacted, and costs no image", async () => {
    const { result, events } = await playOn(
      platform,
      model(() => "Done."),
      {
        messages: history(12),
        prompt: [png()],
        tools: [reader()],
        fake: { window: 12_000 },
        rejections: [/too long/],
      },
    );
    expect(result).toMatchObject({ status: "done", text: "Done." });
    expect(compactions(events)).toMatchObject([{ trigger: "overflow" }]);
    expect(blocks(result, "image")).toEqual([png()]);
  });

  test.each([
    ["signature", "messages.1.content.0: Invalid `signature` in `thinking` block."],
    ["media", "messages.2.content.0.image.source.base64: 'x' is not valid"],
  ])("a rejected %s is left out", async (cause, message) => {
    const script = [terse(1), refusal(400, message), "Done."];
    const { result, events } = await playOn(platform, script, { tools: [reader(() => [png()])] });
    expect(result.status).toBe("done");
    expect(ofType(events, "context_rewritten")).toMatchObject([{ cause }]);
  });

  test("a flaw in a tool's definition is not blamed on an image", async () => {
    const script = [terse(1), refusal(400, "tools.0.input_schema.properties.image: invalid")];
    const { error } = await playOn(platform, script, { tools: [reader(() => [png()])] });
    expect(error.code).toBe("rejected");
    expect(blocks(error.result, "tool_result")[0].content).toEqual([png()]);
  });

  test.each(["thread: Extra inputs are not permitted", "invalid beta flag"])(
    "goes on without threads after %j",
    async (message) => {
      const { result, received } = await playOn(platform, [refusal(400, message), "Done."], { threads: true });
      expect(result.status).toBe("done");
      expect(received.map(({ betas }) => betas)).toEqual([expect.stringContaining("threads"), undefined]);
    },
  );

  test.each([
    ["before the headers", { hang: true }],
    ["in mid-stream", broken("stall")],
  ])("a stall %s blows the fuse and drops the connection", async (_, reply) => {
    const { result, received } = await playOn(platform, [reply], { limits: { stallMs: 300, retries: 0 } });
    expect(result).toMatchObject({ status: "limit", limit: "stallMs" });
    await Promise.all(received.map(({ closed }) => closed));
  });

  test("an abort in mid-stream ends the run and drops the connection", async () => {
    const { client, received } = await gateway(platform, [broken("stall")]);
    const controller = new AbortController();
    const run = runAgent({ model: platform.model, prompt: "Go.", client, signal: controller.signal });
    for await (const event of run) if (event.type === "text_streamed") controller.abort();
    expect((await run).status).toBe("aborted");
    await received[0].closed;
  });

  test("a recording replays the run with its faults, and holds no credentials", async () => {
    const stale = refusal(400, "messages.1.content.0: Invalid `signature` in `thinking` block.");
    const { client } = await gateway(platform, [broken("overloaded"), terse(1), stale, "Done."]);
    const options = { model: platform.model, prompt: "Go.", tools: [reader()] };
    const recorder = record(client);
    const { durationMs, ...recorded } = await runAgent({ ...options, client: recorder.client });
    const player = await replay(recorder.fixture());

    expect(recorded).toMatchObject({ status: "done", turns: 2 });
    expect(await runAgent({ ...options, client: player.client })).toMatchObject(recorded);
    player.assertDone();
    expect(JSON.stringify(recorder.fixture())).not.toContain("dummy");
  });
});

describe("Bedrock's event stream", () => {
  test.each([
    "throttlingException",
    "internalServerException",
    "modelStreamErrorException",
    "modelTimeoutException",
    "serviceUnavailableException",
  ])("%s is retried", async (type) => {
    const { result } = await playOn(bedrock, [exception(type), "Done."]);
    expect(result.status).toBe("done");
  });

  test("a validationException is not retried", async () => {
    const { error, received } = await playOn(bedrock, [exception("validationException")]);
    expect([error.code, received.length]).toEqual(["rejected", 1]);
  });

  test("a validationException for too much input is cured", async () => {
    const tooLong = exception("validationException", "Input is too long for requested model.");
    const script = model((n) => (n === 1 ? tooLong : "Done."));
    const { result } = await playOn(bedrock, script, { messages: history(12), tools: [reader()] });
    expect(result).toMatchObject({ status: "done", compactions: 1 });
  });

  test.each([
    ["ends halfway", (bytes) => bytes.subarray(0, 20)],
    ["fails its checksum", (bytes) => bytes.with(-1, bytes.at(-1) ^ 1)],
  ])("a frame that %s is retried", async (_, damage) => {
    let stops = 0;
    const frame = (event) =>
      event.type === "message_stop" && stops++ === 0 ? damage(bedrock.frame(event)) : bedrock.frame(event);
    const { result } = await playOn({ ...bedrock, frame }, ["Lost.", "Done."]);
    expect(result).toMatchObject({ status: "done", text: "Done." });
  });
});

test.each([
  [
    "bytes",
    "1 validation error detected: Value at 'body' failed to satisfy constraint: Member must have length less than or equal to 25000000",
  ],
  ["an image", "The model returned the following errors: messages.2.content.0.image.source.base64: 'x' is not valid"],
])("Bedrock's own words about %s are understood", async (_, message) => {
  const tools = [spyTool("look", {}, () => [png()])];
  const { result, events } = await playOn(bedrock, [calls("look"), refusal(400, message), "Done."], { tools });
  expect(result.status).toBe("done");
  expect(ofType(events, "context_rewritten")).toMatchObject([{ cause: "media" }]);
});

const OLD_VERSION = { anthropic_version: "bedrock-2023-05-31" };

test.each([bedrock, mantle])("Bedrock before Claude 4.7 is misuse, before any request", async (platform) => {
  const { api, error } = await playOn(platform, ["Done."], { model: "anthropic.claude-opus-4-6-v1" });
  expect([error?.code, error?.message, api.requests]).toEqual(["misuse", expect.stringContaining("4.7 or later"), []]);
});

const ARN = "arn:aws:bedrock:us-east-1:123456789012";

test.each([
  ["global.anthropic.claude-sonnet-5-6", bedrock, 1_000_000, 2],
  ["anthropic.claude-opus-4-6-v1", bedrock, 1_000_000, 5],
  ["eu.anthropic.claude-haiku-4-5-20251001-v1:0", bedrock, 200_000, 1.1],
  [`${ARN}:inference-profile/us.anthropic.claude-opus-5-6`, bedrock, 1_000_000, 4.4],
  [`${ARN}:application-inference-profile/a1b2c3`, bedrock, 200_000, undefined],
  ["anthropic.claude-3-5-sonnet-20241022-v2:0", bedrock, 200_000, undefined],
  ["anthropic.claude-fable-5-2", mantle, 1_000_000, 8],
  ["claude-haiku-4-5@20251001", vertex, 200_000, 1.1],
  ["claude-sonnet-4-6@default", vertex, 1_000_000, 3.3],
  ["claude-opus-4-1@20250805", vertex, 200_000, undefined],
])("%s has its window, and its price or none", async (id, platform, window, usdPerMillion) => {
  const reply = { text: "Done.", usage: { input_tokens: 1000, output_tokens: 0 } };
  const { api, result, events } = await playOn(platform, [reply], {
    model: id,
    compactor: false,
    request: platform === bedrock ? OLD_VERSION : {},
  });
  expect(api.requests[0].model).toBe(id);
  expect(ofType(events, "turn_started")[0].contextLimit).toBe(window);
  expect(result.cost && Math.round(result.cost.billed * 1e6) / 1000).toBe(usdPerMillion);
});
