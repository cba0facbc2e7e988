import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { report } from "./report.js";
import { generatedSessions, recordedSessions } from "./sessions.js";

const { smoke, write } = readFlags();
const recorded = smoke ? undefined : recordedSessions(process.env.FUSELOOP_TEST_DATA);
if (write && !recorded) throw new Error("--write needs FUSELOOP_TEST_DATA to name a folder with timed-sessions.json.");
if (!recorded && !smoke) console.log("FUSELOOP_TEST_DATA names no folder with timed-sessions.json.");
console.log(
  `A simulation: a scripted replay of ${recorded ? "recorded" : "generated"} sessions. It measures cost, not task success.`,
);

const { parts, broken, missed } = await report(recorded ?? generatedSessions());
console.log(`\n${Object.values(parts).join("\n\n")}`);
if (write) await writePage("cost/README.md", parts);

const failures = recorded ? [...broken, ...missed] : broken;
if (failures.length > 0) {
  console.error(`\nFailed: ${failures.join("; ")}.`);
  process.exitCode = 1;
}
