// Prints what deferred tools save, and how often `find_tools` finds the right one.
import { grouped } from "../../shared/figures.js";
import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { table } from "../../shared/table.js";
import { measureBill, type Bill } from "./cost.js";
import { queries, realTools } from "./data.js";
import { scoreSearch } from "./search.js";

const flags = readFlags();

const loaded = await measureBill("loaded");
const billRow = (label: string, { firstRequestTokens, requests, usd }: Bill): string[] => [
  label,
  String(requests),
  grouped(firstRequestTokens),
  (firstRequestTokens / loaded.firstRequestTokens).toFixed(3),
  `$${usd.toFixed(3)}`,
  (usd / loaded.usd).toFixed(3),
];
const cost = table([
  ["Scripted run", "Requests", "First request, tokens", "Share", "Bill", "Share"],
  billRow("All loaded", loaded),
  billRow("Deferred, each found by a query", await measureBill("query")),
  billRow("Deferred, each loaded by its name", await measureBill("name")),
]);

const rows = [["Queries", "Names", "Right tool first", "Among five", "Missed"]];
for (const [label, set] of Object.entries({ "Held out": queries.heldOut, Tuning: queries.tuning })) {
  for (const prefixed of [false, true]) {
    const { queries: count, first, inFive, misses } = await scoreSearch(realTools({ prefixed }), set);
    const missed = misses.map((query) => `"${query}"`).join(", ") || "none";
    rows.push([label, prefixed ? "prefixed" : "as listed", `${first} of ${count}`, `${inFive} of ${count}`, missed]);
  }
}
const search = table(rows, 5);

console.log(`${cost}\n\n${search}`);
if (flags.write) await writePage("cost/README.md", { cost, search });
