import { expect, test } from "vitest";
import { measureBill } from "../../bench/cost/tools/cost.js";
import { queries, realTools } from "../../bench/cost/tools/data.js";
import { scoreSearch } from "../../bench/cost/tools/search.js";

test("deferring cuts the first request to a tenth, and the bill to 0.4", async () => {
  const loaded = await measureBill("loaded");
  const deferred = await measureBill("query");
  expect(deferred.firstRequestTokens / loaded.firstRequestTokens).toBeLessThanOrEqual(0.1);
  expect(deferred.usd / loaded.usd).toBeLessThanOrEqual(0.4);
}, 60_000);

test.each([false, true])("the right tool is among five for 9 in 10 queries, prefixed: %s", async (prefixed) => {
  for (const set of Object.values(queries)) {
    const score = await scoreSearch(realTools({ prefixed }), set);
    expect(score.inFive / score.queries).toBeGreaterThanOrEqual(0.9);
  }
});
