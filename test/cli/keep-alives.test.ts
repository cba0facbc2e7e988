// Every view gives the keep-alives of one wait one line, and counts their cost.
import { memoryStore } from "fuseloop";
import { parseHTML } from "linkedom";
import { expect, test } from "vitest";
import { Ledger } from "../../src/cli/ledger.js";
import { tracePage } from "../../src/cli/page/index.js";
import { show } from "../../src/cli/show.js";
import { ProgressPrinter } from "../../src/node/progress/printer.js";
import { calls, playFast, spyTool, wait } from "../support.js";

test("a long wait is one line in each view, and is in the bill", async () => {
  const store = memoryStore();
  const session = store.session("s");
  const tools = [spyTool("slow", {}, () => wait(21 * 60_000).then(() => "Built."))];
  const options = {
    session,
    tools,
    system: "Be careful. ".repeat(30_000),
    limits: { toolMs: Infinity, turnMs: Infinity, runMs: Infinity },
  };
  const { result, events } = await playFast([calls("slow"), "Done."], options);
  const entries = [];
  for await (const entry of session.entries(0)) entries.push(entry);
  expect(entries.filter(({ type }) => type === "cache_warmed")).toHaveLength(5);

  const ledger = new Ledger();
  for (const entry of entries) ledger.add(entry);
  expect(ledger.of("main").total.usd).toBeCloseTo(result.cost.billed, 9);

  const { document } = parseHTML(await tracePage({ id: "s" }, entries));
  expect([...document.querySelectorAll(".warmed, .miss")].map(({ textContent }) => textContent)).toEqual([
    expect.stringMatching(/5 keep-alives · \$0\.\d+/),
  ]);

  const [shown, printed] = [[], []];
  const paint = (text) => text;
  await show({ store, operands: ["s"], flags: {}, output: { paint, write: async (text) => shown.push(text) } });
  const printer = new ProgressPrinter(paint, (text) => printed.push(text));
  for (const event of events) printer.show(event);
  for (const text of [shown, printed])
    expect(text.join("").match(/Cache.*/g)).toEqual([expect.stringMatching(/^Cache: 5 keep-alives, \$0\.\d+$/)]);

  // A crash during the wait leaves no entry that ends it.
  await session.fork("cut", { at: entries.findLast(({ type }) => type === "cache_warmed").seq });
  const cut = [];
  await show({ store, operands: ["cut"], flags: {}, output: { paint, write: async (text) => cut.push(text) } });
  expect(cut.join("")).toContain("Cache: 5 keep-alives");
});
