import { createHash } from "node:crypto";
import { subagent } from "fuseloop";
import { parseHTML } from "linkedom";
import { describe, expect, test } from "vitest";
import { tracePage } from "../../src/cli/page/index.js";
import { anyTool, call, costly, eventful, HOSTILE, hostile, incident, logOf, long } from "../browser/sessions.js";
import { DAY, fastForward, useFakeClock, wait } from "../support.js";

async function render(entries, info = { id: "trace" }) {
  const html = await tracePage(info, entries);
  const { document } = parseHTML(html);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const target = (link) => document.getElementById(link.getAttribute("href").slice(1))?.closest(".call, div");
  const follow = (words) => target(all("a").find((link) => link.textContent.includes(words)));
  const figure = (name) =>
    all(".totals div").find((div) => div.firstChild.textContent === name).children[1].textContent;
  return { html, document, all, texts, target, follow, figure, text: document.querySelector("main").textContent };
}

const turn = (...calls) => ({ calls });
const same = anyTool("same", () => "unchanged");

describe("how a session ended", () => {
  test("a stuck run leads to its repeats and the notice that it ignored", async () => {
    const page = await render(await incident());
    expect(page.texts(".verdict h2")).toEqual(["Fuse blown: stuck"]);
    expect(page.texts(".verdict p")[0]).toContain("deployStatus 4 times in a row");
    expect(page.texts(".repeat .badge.bad")).toEqual([1, 2, 3, 4].map((round) => `repeat, round ${round}`));
    expect(page.follow("The repeats begin")).toBe(page.all(".repeat")[0]);
    expect(page.follow("The notice that it ignored").textContent).toMatch(
      /^Ignored noticeYou have called deployStatus 3 times/,
    );
  });

  test("a cycle of two calls is marked, and the call before it is not", async () => {
    const cycle = Array.from({ length: 8 }, (_, n) => turn(call("same", { side: n % 2 })));
    const page = await render(await logOf([[turn(call("same")), ...cycle], { tools: [same] }]));
    expect(page.texts(".repeat .badge.bad").map((text) => text.at(-1))).toEqual([..."11223344"]);
    expect(page.all(".call:not(.repeat)")).toHaveLength(1);
  });

  test("repeats are not blamed for a run that is stuck for want of an answer", async () => {
    const script = (_, { index }) => (index < 2 ? turn(call("same")) : { content: [] });
    const page = await render(await logOf([script, { tools: [same] }]));
    expect(page.texts(".verdict p")[0]).toContain("gave no answer");
    expect(page.all(".repeat")).toEqual([]);
    expect(page.follow("The notice that it ignored").textContent).toContain("You have given no answer");
  });

  test.each([
    ["Done", "Fine.", ["Fine."], {}],
    ["Fuse blown: turns", "limits.turns", [turn(call("same"))], { tools: [same], limits: { turns: 1 } }],
    ["Refused", "The model refused", [{ text: "No.", stopReason: "refusal" }], {}],
    ["Failed", "invalid x-api-key", [{ error: { status: 401, message: "invalid x-api-key" } }], {}],
  ])("%s", async (title, reason, script, options) => {
    const page = await render(await logOf([script, options]));
    expect(page.texts(".verdict h2")).toEqual([title]);
    expect(page.texts(".verdict p")[0]).toContain(reason);
  });

  test("a pause leads to the call that waits, inside its subagent", async () => {
    const tools = [anyTool("restart", () => "", { needsApproval: true })];
    const script = [turn(call("ops", { prompt: "Restart." })), turn(call("restart"))];
    const page = await render(
      await logOf([script, { tools: [subagent({ name: "ops", description: "Ops.", tools })] }]),
    );
    expect(page.texts(".verdict h2")).toEqual(["Paused"]);
    expect(page.follow("ops › restart: awaits approval")).toBe(page.all(".subagent .call")[0]);
  });

  test("a log that stops anywhere is unfinished, and every link on its page has a target", async () => {
    for (const entries of [await incident(), await eventful()]) {
      for (const [index, last] of entries.entries()) {
        const page = await render(entries.slice(0, index + 1));
        const hasEnded = last.type === "run_ended" && last.agent === "main";
        expect(page.texts(".verdict h2")[0] === "Unfinished").toBe(!hasEnded);
        expect(page.all("main a").filter((link) => !page.target(link))).toEqual([]);
        expect(page.html.split("<main>")[1].split("</main>")[0]).not.toMatch(/NaN|undefined|Infinity|\[object/);
      }
    }
  });

  test("an empty session says so", async () => {
    expect((await render([])).text).toContain("no entries");
  });
});

test("totals count subagents and summaries once", async () => {
  const entries = await incident();
  const page = await render(entries);
  const { turns, cost } = entries.at(-1);
  expect([page.figure("Turns"), page.figure("Cost")]).toEqual([`${turns}`, `$${cost.billed.toFixed(4)}`]);
  expect(page.texts(".figure:last-child a title").at(-1)).toContain(page.figure("Cost"));
});

test("a cost that is not known is never shown as a sum", async () => {
  const unpriced = [["Hi."], { model: "other" }];
  expect((await render(await logOf(unpriced))).figure("Cost")).toBe("unknown");
  expect((await render(await logOf([["Hi."], {}], unpriced))).figure("Cost")).toMatch(/^≥ \$0\.0/);
});

test("a compaction links to the calls whose results it dropped", async () => {
  const entries = await incident();
  const page = await render(entries);
  const { dropped, tokensBefore, summary } = entries.find(({ type }) => type === "context_compacted");
  const linked = page
    .all(".compaction .links:not(.scrolls) a")
    .map((link) => page.target(link).querySelector("code").textContent);
  expect(linked).toEqual(dropped.results);
  expect(linked).toHaveLength(4);
  expect(page.texts(".compaction")[0]).toContain(tokensBefore.toLocaleString("en"));
  expect(page.texts(".compaction .prose")).toContain(summary);
  expect(page.all(".compacted")).toHaveLength(1);
});

test("each kind of entry and block can be read", async () => {
  const page = await render(await eventful());
  for (const words of [
    "2 messages imported",
    "Be careful.",
    "The broken tool.",
    "Reply discarded",
    "Started early, with no result kept: look",
    "The API redacted this reasoning.",
    "Server tool: web_search",
    "Server result: web_search_tool_result",
    "a later kind of block",
    "The disk is full.",
    "buried needle",
    "Approved by dana",
    "Resumedrestart, turn 2 ok",
    "because the system prompt, tools or pins changed.",
    "Image not shown (https://images.invalid/a.png)",
  ])
    expect(page.text).toContain(words);
  expect(page.texts(".landmarks .fold:first-child a + .badge")).toEqual(["Paused", "Done", "Failed"]);
  expect(page.all("img").map((image) => image.getAttribute("src").split(",")[0])).toEqual(["data:image/png;base64"]);
});

describe("the timeline", () => {
  const bars = (page) =>
    page.all("#bars a").map((bar) => {
      const [x, width, y] = ["x", "width", "y"].map((name) => parseFloat(bar.children[1].getAttribute(name)));
      return { title: bar.firstChild.textContent, x, width, y };
    });
  const slow = anyTool("slow", ({ ms }) => wait(ms), { readOnly: true });

  test("shows an early call for as long as it ran, and overlapping calls in lanes of their own", async () => {
    useFakeClock();
    const calls = [call("slow", { ms: 100 }), call("slow", { ms: 3000 }), call("slow", { ms: 2000 })];
    const page = await render(
      await fastForward(logOf([[{ calls, pace: { blockMs: 1000 } }, "Done."], { tools: [slow] }])),
    );
    const [reply, first, second, third] = bars(page);
    expect(reply).toMatchObject({ title: "Turn 1 · 3 s", x: 0, width: 60 });
    expect(first).toMatchObject({ title: "slow · ok · 100 ms", x: 20, width: 2 });
    expect(second).toMatchObject({ x: 40, width: 60, y: first.y });
    expect(third.y).toBeGreaterThan(second.y);
  });

  test("leaves out days between runs", async () => {
    useFakeClock();
    const run = [[{ text: "Hi.", pace: { headersMs: 500 } }], {}];
    const entries = await fastForward(logOf(run, run));
    const second = entries.findLastIndex(({ type }) => type === "run_started");
    const page = await render(
      entries.map((entry) => (entry.seq < second ? entry : { ...entry, at: entry.at + 3 * DAY })),
    );
    expect(bars(page).map(({ x, width }) => `${x}+${width}`)).toEqual(["0+50", "50+50"]);
    expect(page.texts("#bars text")).toContain("3 d idle");
    expect(page.figure("Working time")).toBe("1 s");
  });
});

describe("size", () => {
  test("a result of megabytes keeps its start and end, and says what is cut", async () => {
    const tools = [anyTool("dump", () => `first${"😀".repeat(2_500_000)}last`)];
    const page = await render(await logOf([[turn(call("dump")), "Done."], { tools }]));
    expect(page.html.length).toBeLessThan(200_000);
    expect(page.html.isWellFormed()).toBe(true);
    expect(page.texts(".call .fold .code")[0]).toMatch(/^first😀.*⋯ cut ⋯.*😀last$/u);
    expect(page.texts(".cut")).toEqual([
      "4,900,009 of 5,000,009 characters are cut from this page and its search. fuseloop show ID --json has it all.",
    ]);
  });

  test("many large results share a budget, and short texts stay whole", async () => {
    const html = await tracePage({ id: "long" }, await long(150, 100_000));
    expect(html.length).toBeLessThan(14_000_000);
    expect(html).toContain("Page 149 is next. It has the needle.");
  });
});

describe("text stays text", () => {
  test("wherever it comes from", async () => {
    const page = await render(await hostile(), { id: HOSTILE, title: HOSTILE });
    expect(page.all("img, [onerror]")).toEqual([]);
    expect(page.all("script")).toHaveLength(1);
    expect(page.html).not.toContain("<img");
    expect(page.texts(".call .code")).toContain(HOSTILE);
    expect(page.text).toContain("left\\u202eright\\u001b[2J");
  });

  test.each([
    ["image/svg+xml", "PHN2Zy8+"],
    ["image/png", 'AAAA" onerror="alert(1)'],
    ["image/png", "A".repeat(3_000_000)],
  ])("an unsafe or huge %s is a placeholder", async (type, data) => {
    const content = [{ type: "image", source: { type: "base64", media_type: type, data } }];
    const page = await render(await logOf([[{ content: [...content, { type: "text", text: "See." }] }], {}]));
    expect(page.all("img")).toEqual([]);
    expect(page.text).toContain(`Image not shown (${type})`);
  });

  test("the policy allows only the page's own script and style", async () => {
    const { html } = await render([]);
    const hash = (tag) =>
      createHash("sha256")
        .update(html.match(new RegExp(`<${tag}[^>]*>(.*)</${tag}>`, "s"))[1])
        .digest("base64");
    expect(html).toContain(
      `"default-src 'none'; script-src 'sha256-${hash("script")}'; style-src 'sha256-${hash("style")}'; img-src data:;`,
    );
  });
});

test("a subagent's call that a new prompt declined shows as withdrawn", async () => {
  const pay = { ...anyTool("pay", () => "Paid."), needsApproval: true };
  const tools = [subagent({ name: "clerk", description: "Pays.", tools: [pay] })];
  const paused = [[turn(call("clerk", { prompt: "Pay." })), turn(call("pay"))], { tools }];
  const page = await render(await logOf(paused, [["Dropped."], { tools, prompt: "Never mind." }]));
  expect(page.texts(".subagent .call .badge")).toEqual(["withdrawn"]);
});

describe("where the money went", () => {
  const CACHED = { system: "Be careful. ".repeat(1500) };

  test("a subagent's cost is wherever it is named, and in the turn that called it", async () => {
    const page = await render(await costly());
    const costs = (selector) =>
      page
        .texts(selector)
        .map((text) => /\$0\.\d/.exec(text)?.[0])
        .filter(Boolean)
        .sort();
    const five = ["$0.0", "$0.0", "$0.0", "$0.0", "$0.5"];
    for (const place of [".call > summary", ".subagent > summary", "#bars title"]) expect(costs(place)).toEqual(five);
    expect(page.texts(".landmarks li").filter((text) => /^scout.*\$0\.5/.test(text))).toHaveLength(1);
    expect(page.texts(".totals dd:has(a)")[0]).toMatch(/^turn 10 \$0\.5/);
    expect(page.target(page.all(".totals a")[0]).textContent).toMatch(/^Turn 10[^]*\$0\.5\d+ with its subagents$/);
    expect(page.texts(".marks title").filter((text) => /\$0\.5\d+ · cost so far/.test(text))).toEqual([
      expect.stringMatching(/^Turn 10/),
    ]);
  });

  test("a miss names the new setup, and turns that hit show only their writes", async () => {
    const page = await render(await costly());
    expect(page.texts(".miss")).toEqual(["Missed the cache: the system prompt or a pin changed."]);
    expect(page.texts(".turn .meta")[0]).toMatch(/0 cached · [\d.]+K written to the cache/);
    expect(page.texts(".totals")[0]).toMatch(/K written to it/);
  });

  test.each([
    ["the log does not tell why", {}, 0],
    ["the turn before used claude-sonnet-5-6, and the thinking settings changed", { model: "claude-haiku-4-5" }, 0],
    ["a pause of 2 hours outlasted the five-minute cache", {}, 7_200_000],
    ["the history was compacted", { compact: true, compactor: { compact: () => ({ messages: [] }) } }, 0],
  ])("a miss where %s", async (why, options, gap) => {
    const missing = { text: "Two.", usage: { cache_read_input_tokens: 0 } };
    const entries = await logOf([["One."], CACHED], [[missing], { ...CACHED, ...options }]);
    const second = entries.findLastIndex(({ type }) => type === "run_started");
    const later = (entry) => ({
      ...entry,
      at: entry.at + gap,
      sent: entry.sent && { ...entry.sent, at: entry.sent.at + gap },
    });
    const page = await render(entries.map((entry) => (entry.seq < second ? entry : later(entry))));
    expect(page.texts(".miss")).toEqual([`Missed the cache: ${why}.`]);
  });

  const MINUTE = 60_000;
  /** The causes shown for the second of two replies, if the first left 100,000 tokens in the cache. */
  async function missesOf(first, second, read = 0) {
    const usage = (cacheReadTokens) => ({
      inputTokens: 0,
      outputTokens: 0,
      cacheReadTokens,
      cacheWriteTokens: 100_000 - cacheReadTokens,
    });
    const changes = [
      { ...first, usage: usage(0) },
      { ...second, usage: usage(read) },
    ];
    const entries = await logOf([["One."], CACHED], [["Two."], CACHED]);
    const change = (entry) => entry.type === "reply_received" && { contextTokens: 100_000, ...changes.shift() };
    return (await render(entries.map((entry) => ({ ...entry, ...change(entry) })))).texts(".miss");
  }

  test("a pause of 7 minutes is not blamed under the one-hour cache", async () => {
    const [first, second] = [0, 7 * MINUTE].map((at) => ({ at, sent: { at, ttl: "1h" } }));
    expect(await missesOf(first, second)).toEqual(["Missed the cache: the log does not tell why."]);
  });

  test("a lost conversation shows behind a large system prompt that was read", async () => {
    expect(await missesOf({}, {}, 80_000)).toHaveLength(1);
    expect(await missesOf({}, {}, 100_000)).toEqual([]);
  });

  test("a pause counts from the start of the request before", async () => {
    const misses = await missesOf({ at: 4 * MINUTE, sent: { at: 0 } }, { at: 9 * MINUTE, sent: { at: 6 * MINUTE } });
    expect(misses).toEqual(["Missed the cache: a pause of 6 minutes outlasted the five-minute cache."]);
  });

  test("a tiny cost does not read as nothing", async () => {
    const page = await render(await logOf([[{ text: "Hi.", usage: { input_tokens: 5, output_tokens: 1 } }], {}]));
    expect(page.figure("Cost")).toBe("$0.00002");
  });
});

test("a call's row shows what ran, who decided, and that its result is an image", async () => {
  const rows = (await render(await costly())).texts(".call > summary");
  expect(rows[1]).toMatch(/^refund\{"cents":5000\}input changed by a guardapproved by danaok/);
  expect(rows[2]).toMatch(/\[image\]$/);
});

test("a compaction counts and links only the messages that left, once", async () => {
  const lastExchange = { compact: true, compactor: { compact: ({ messages }) => ({ messages: messages.slice(-3) }) } };
  const page = await render(
    await logOf(
      [["One."], { prompt: "A" }],
      [["Two."], { prompt: "B" }],
      [["Three."], { prompt: "C", ...lastExchange }],
      [["Four."], { prompt: "D", ...lastExchange }],
    ),
  );
  expect(page.texts(".compaction summary").filter((text) => text.includes("dropped"))).toEqual([
    "1 message dropped",
    "1 message dropped",
  ]);
  expect(page.all(".compaction a").map((link) => page.target(link).textContent.slice(0, 18))).toEqual([
    "Turn 1 droppedOne.",
    "Turn 2 droppedTwo.",
  ]);
});
