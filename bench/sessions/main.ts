import { measure } from "./measure.js";
import { table, verdicts } from "./report.js";

const REPEATS = 7;

console.log(`Resuming scripted sessions from a file store. Medians of ${REPEATS} fresh processes.\n`);
// One turn shows the costs that do not depend on the log.
const fixed = await measure(1, REPEATS);
const small = await measure(1000, REPEATS);
const large = await measure(10_000, REPEATS);
console.log(`${table([fixed, small, large])}\n`);

const results = verdicts(small, large);
for (const { claim, met } of results) console.log(`${claim}: ${met ? "met" : "MISSED"}`);
process.exitCode = results.every(({ met }) => met) ? 0 : 1;
