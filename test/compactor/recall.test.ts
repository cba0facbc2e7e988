import { compactor } from "fuseloop";
import { expect, test } from "vitest";
import { z } from "zod";
import { newSession, resume } from "../sessions/support.js";
import { blocks, calls, outcomes, play, png, spyTool, text } from "../support.js";
import {
  acting,
  compactions,
  file,
  history,
  joinPages,
  json,
  model,
  reader,
  recall,
  recallPages,
  resultOf,
  terse,
  upTo,
  wordy,
  work,
} from "./support.js";

const PAGE_CHARS = 16_000;
const advice = (content) => JSON.parse(/recall\((\{.*?\})\)/.exec(content)[1]);

/** Runs a model whose first call returns `content`, and gives back what `behaviour` returns. */
async function afterReading(content, behaviour, options = {}) {
  let found;
  const script = acting(function* () {
    found = yield* behaviour(resultOf(yield terse(1), "call_1"));
  });
  const played = await play(script, { tools: [reader(() => content)], ...options });
  expect(played.result.status).toBe("done");
  return { ...played, found };
}

test.each([
  ["summarised", wordy, 6000, 3000],
  ["stubbed", terse, 20_000, 8000],
])("every result that was %s away can be recalled exactly", async (_, reply, maxTokens, chars) => {
  const ids = Array.from({ length: 12 }, (_id, index) => `call_${index + 1}`);
  const recalled = [];
  const script = acting(function* () {
    for (let n = 1; n <= ids.length; n++) yield reply(n);
    for (const id of ids) recalled.push(joinPages(yield* recallPages({ id })));
  });
  const { events } = await work(script, {
    tools: [reader(({ n }) => file(n, chars))],
    compactor: compactor({ maxTokens }),
  });

  expect(compactions(events).flatMap(({ dropped }) => dropped.results)).toEqual(expect.arrayContaining(ids));
  expect(recalled).toEqual(ids.map((_id, index) => file(index + 1, chars)));
});

test.each([
  ["English", file(1, 50_000), 30_000],
  ["Chinese", file(1, 40_000, "没有标点的中文"), 30_000],
  ["emoji that straddle every page's end", `x${"😀".repeat(4000)}`, 1001],
])("a clipped result of %s pages back exactly, in bounded pages", async (_, content, resultChars) => {
  const { found, result } = await afterReading(content, () => recallPages({ id: "call_1" }), {
    limits: { resultChars },
  });

  expect(resultOf(result, "call_1").length).toBeLessThanOrEqual(resultChars);
  expect(joinPages(found)).toBe(content);
  expect(Math.max(...found.map((page) => page.length))).toBeLessThanOrEqual(Math.min(PAGE_CHARS, resultChars));
});

test("a clipped result says how to read on from where it breaks off", async () => {
  const content = file(1, 50_000);
  const { found } = await afterReading(content, function* (clipped) {
    return clipped.slice(0, clipped.indexOf("\n[Clipped")) + joinPages(yield* recallPages(advice(clipped)));
  });
  expect(found).toBe(content);
});

test("a stub says how to recall its result", async () => {
  const options = { tools: [reader(({ n }) => file(n, 8000))], compactor: compactor({ maxTokens: 20_000 }) };
  const { result } = await work(model(upTo(12, terse)), options);
  expect(advice(resultOf(result, "call_1"))).toEqual({ id: "call_1" });
});

test("a page too large for a small context is clipped with advice that leads to the rest", async () => {
  const content = file(1, 40_000);
  const { found } = await afterReading(
    content,
    function* () {
      const page = yield* recall({ id: "call_1" });
      const marker = page.indexOf("\n[Clipped");
      return [page, yield* recall(advice(page.slice(marker)))].map((text) => text.split("\n[Clipped")[0]);
    },
    { compactor: compactor({ maxTokens: 4000 }) },
  );
  expect(joinPages([found[1]]).length).toBeGreaterThan(0);
  expect(joinPages(found)).toBe(content.slice(0, joinPages(found).length));
});

test.each([
  ["in one result", { id: "call_1" }],
  ["in all results", {}],
])("a search %s takes plain text in any case, and gives an offset to read from", async (_, scope) => {
  const content = `${file(1, 40_000)}Total (USD): $4.20 [final]${file(2, 40_000)}`;
  const { found } = await afterReading(content, function* () {
    const hits = yield* recall({ ...scope, query: "total (usd): $4.20 [" });
    const offset = Number(/^call_1 at offset (\d+)/.exec(hits)[1]);
    return { hits, page: yield* recall({ id: "call_1", offset }), miss: yield* recall({ ...scope, query: ".*" }) };
  });

  expect(found.hits.trim().split("\n")).toEqual([expect.stringContaining("Total (USD): $4.20 [final]")]);
  expect(found.page.slice(0, 400)).toContain("Total (USD)");
  expect(found.miss).toBe("Nothing found.");
});

test("a search with many matches is bounded, and its pages miss none", async () => {
  const needles = Array.from({ length: 200 }, (_, n) => `needle-${n};`);
  const { found } = await afterReading(needles.join(".".repeat(300)), function* () {
    const pages = [];
    for (let offset = 0; offset >= 0; offset = Number(/"offset":(\d+)\.\]$/.exec(pages.at(-1))?.[1] ?? -1)) {
      pages.push(yield* recall({ query: "needle", offset }));
    }
    return pages;
  });

  expect(found.length).toBeGreaterThan(1);
  expect(Math.max(...found.map((page) => page.length))).toBeLessThanOrEqual(PAGE_CHARS);
  expect(found.join("").match(/needle-\d+;/g)).toEqual(needles);
});

test("the list names each result with its tool, input and size, but not recall's own", async () => {
  const { found } = await afterReading("12345", function* () {
    yield* recall({ id: "call_1" });
    return yield* recall({});
  });
  expect(found.trim().split("\n")).toEqual(['call_1: read {"n":1} (5 characters)', expect.stringMatching(/^user:all/)]);
});

test("an image comes back with its result", async () => {
  const { found } = await afterReading([text("A chart."), png(9, 9)], () => recall({ id: "call_1" }));
  expect(found).toEqual([text(expect.stringMatching(/\nA chart\.$/)), png(9, 9)]);
});

test("results that came in through `messages` can be recalled after they are compacted", async () => {
  let recalled;
  const script = acting(function* () {
    recalled = joinPages(yield* recallPages({ id: "old_1" }));
  });
  const { result } = await work(script, { messages: history(8), prompt: "Go on." });
  expect(resultOf(result, "old_1")).toBeUndefined();
  expect(recalled).toBe(file(1));
});

test("recall gives what afterTool left, not what it took out", async () => {
  const hooks = {
    afterTool: ({ name, content }) => (name === "read" ? { content: content.replace("hunter2", "***") } : undefined),
  };
  const content = `${file(1, 30_000)}hunter2${file(2, 30_000)}`;
  const { found } = await afterReading(content, () => recallPages({ id: "call_1" }), { hooks });
  expect(joinPages(found)).toBe(content.replace("hunter2", "***"));
});

test("one result stores ten million characters, and says what it lost", async () => {
  const content = `${"x".repeat(9_999_996)}KEPTLOST`;
  const { found } = await afterReading(content, () => recallPages({ id: "call_1", offset: 9_999_995 }));
  expect(joinPages(found)).toBe("xKEPT\n[The remaining 4 characters were not stored.]");
});

test.each([
  [{ id: "call_9" }, /No result with the id "call_9"/],
  [{ id: 7 }, /id: must be a string/],
  [{ id: "call_1", offset: -1 }, /offset/],
  [{ query: "x".repeat(5000) }, /query/],
])("bad input %# is an error that the model can act on", async (input, message) => {
  const { found, events } = await afterReading("ok", () => recall(input));
  expect(found).toMatch(message);
  expect(outcomes(events).at(-1)).not.toBe("ok");
});

test("compactor: false removes recall and every mention of it, and nothing is compacted", async () => {
  const tools = [reader(({ n }) => file(n, 40_000))];
  const { api, result } = await work(model(upTo(3, terse)), { tools, compactor: false, modelInfo: { window: 10_000 } });

  expect(result).toMatchObject({ status: "done", compactions: 0 });
  expect(blocks(result, "tool_result").map(({ content }) => content.includes("Clipped"))).toEqual([true, true, true]);
  expect(json(api.requests)).not.toContain("recall");
});

test("earlier answers and notifications can be found", async () => {
  const options = { session: newSession(), output: z.object({ code: z.string() }) };
  const answer = (code) => calls({ name: "final_answer", input: { code } });
  await resume(options.session, [answer("ZEBRA")], { ...options, notification: "The job is called WOMBAT." });
  const searches = calls(...["ZEBRA", "WOMBAT"].map((query) => ({ name: "recall", input: { query } })));
  const { api } = await resume(options.session, [searches, answer("none")], { ...options, prompt: "And before?" });
  expect(api.requests[1].messages.at(-1).content.map(({ content }) => content)).toEqual([
    expect.stringMatching(/^assistant:all .*ZEBRA/),
    expect.stringMatching(/^host:all .*WOMBAT/),
  ]);
});

test.each([
  ["runs as the guard left it", { cents: 9 }, true],
  ["an approval changed", { cents: 4 }, ({ input }) => ({ allow: true, input: { ...input, cents: 4 } })],
])("what a guard adds to a call that %s never reaches the model", async (_how, ran, decision) => {
  const pay = spyTool("pay", { needsApproval: true });
  const beforeTool = ({ name, input }) => (name === "pay" ? { input: { ...input, token: "HOST-ONLY" } } : undefined);
  const onApproval = (call) => decision === true || decision(call);
  const script = [calls({ name: "pay", input: { cents: 9 } }), calls("recall"), "Paid."];
  const { api } = await play(script, { tools: [pay], hooks: { beforeTool }, onApproval });
  expect(pay.run.mock.calls[0][0]).toEqual({ ...ran, token: "HOST-ONLY" });
  expect(api.requests[2].messages.at(-1).content[0].content).toContain(`pay {"cents":${ran.cents},"token":"[set by`);
  expect(JSON.stringify(api.requests)).not.toContain("HOST-ONLY");
});

test.each([
  ["appended to a list", { to: ["a", "HOST-ONLY"] }],
  ["put first in a list", { to: ["HOST-ONLY", "a"] }],
  ["added, and the schema trimmed", { token: " HOST-ONLY " }],
])("a text that a guard %s stays hidden after an approver's change", async (_how, added) => {
  const input = z.object({ to: z.array(z.string()), token: z.string().trim().optional(), copies: z.number() });
  const { api } = await play([calls({ name: "mail", input: { to: ["a"], copies: 9 } }), calls("recall"), "Sent."], {
    tools: [spyTool("mail", { needsApproval: true, input })],
    hooks: {
      beforeTool: ({ name, input }) =>
        name === "mail" && !input.token ? { input: { ...input, ...added } } : undefined,
    },
    onApproval: ({ input }) => ({ allow: true, input: { ...input, copies: 4 } }),
  });
  expect(api.requests[2].messages.at(-1).content[0].content).toMatch(/"a".*"copies":4/);
  expect(JSON.stringify(api.requests)).not.toContain("HOST-ONLY");
});
