import { compactor } from "fuseloop";
import { expect, test } from "vitest";
import { blocks, png, start, finish, text } from "../support.js";
import { acting, agent, json, model, reader, recall, TASK, terse, upTo, wordy, work } from "./support.js";

const sawImage = (request) => json(blocks(request, "tool_result").at(-1)).includes('"type":"image"');
const roomy = compactor();

test.each([
  { limit: "bytes", shot: () => png(800, 600, 70_000), mostBytes: 1_000_000 },
  { limit: "images of one size", shot: (n) => (n === 1 ? png(2560, 1440) : png(1280, 800)), mostBytes: Infinity },
])("at the limit on $limit, old screenshots give way and every new one is seen", async ({ shot, mostBytes }) => {
  const seen = [];
  const script = (request) => {
    if (json(request).length > mostBytes) return { error: { status: 413 } };
    seen.push(seen.length === 0 || sawImage(request));
    return seen.length <= 25 ? terse(seen.length) : "Done.";
  };
  const rejections = mostBytes === Infinity ? [/dimensions exceed/] : [];
  const { result } = await work(script, { tools: [reader(({ n }) => [shot(n)])], compactor: roomy, rejections });

  expect(result.status).toBe("done");
  expect(seen).toEqual(Array(26).fill(true));
  expect(json(blocks(result, "tool_result")[0])).toContain("recall(");
});

test("a prompt that is too long, with no numbers given, is compacted and keeps the task's image", async () => {
  const turns = model(upTo(20));
  const tooLong = { error: { status: 400, message: "Input is too long for requested model." } };
  const prompt = [text(TASK), png(200, 200)];
  const { result } = await work((request) => (json(request).length > 60_000 ? tooLong : turns(request)), {
    prompt,
    compactor: compactor({ maxTokens: 40_000 }),
  });

  expect(result).toMatchObject({ status: "done", compactions: expect.toSatisfy((count) => count > 0) });
  expect(result.messages[0].content.slice(0, 2)).toEqual(prompt);
});

test("a PDF of many bytes is shown to the model, whose count decides", async () => {
  const source = { type: "base64", media_type: "application/pdf", data: "A".repeat(4_800_000) };
  const usage = { input_tokens: 2000, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
  const { api, run } = start(
    [
      { ...terse(1), usage },
      { text: "Done.", usage },
    ],
    agent({ tools: [reader(() => [{ type: "document", source }])], compactor: roomy, fake: { window: 1e7 } }),
  );

  expect(await run).toMatchObject({ status: "done", compactions: 0 });
  expect(blocks(api.requests[1], "tool_result")[0].content[0].type).toBe("document");
});

test("an image of the user's that gave way can be recalled", async () => {
  const image = png(1500, 1500);
  let recalled;
  const script = acting(function* () {
    started.run.steer([text("Use this."), image]);
    for (let n = 1; n <= 6; n++) yield wordy(n);
    recalled = yield* recall({ id: "user:all" });
  });
  const started = start(script, agent({ compactor: compactor({ maxTokens: 10_000 }) }));
  await finish(started);

  expect(recalled.at(-1)).toEqual(image);
});
