// What happened, read from the log and the disk, never from the model's own account.
import type { Entry } from "fuseloop";
import { runTests, TESTS_FAIL } from "./run-tests.js";
import { changedFiles } from "./workspace.js";

export async function describeFiles(project: string): Promise<string> {
  const { tally } = await runTests(project);
  return `tests ${tally}; changed: ${changedFiles(project).join(", ") || "nothing"}`;
}

export function describeRun(entries: Entry[]): string {
  const own = entries.filter(({ agent }) => agent === "main");
  const count = (test: (entry: Entry) => boolean): number => own.filter(test).length;
  const calls = own.filter((entry) => entry.type === "tool_finished");
  const facts = {
    Status: own.findLast((entry) => entry.type === "run_ended")?.status ?? "unfinished",
    Processes: count(({ type }) => type === "run_started"),
    "Questions to the researcher": calls.filter(({ name }) => name === "researcher").length,
    "Calls cut off": calls.filter(({ outcome }) => outcome === "unknown").length,
    "Calls denied": calls.filter(({ outcome }) => outcome === "denied").length,
    Compactions: count(({ type }) => type === "context_compacted"),
    "Sent back by the tests": count(isSentBack),
  };
  return Object.entries(facts)
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
}

const isSentBack = (entry: Entry): boolean =>
  entry.type === "message_added" && JSON.stringify(entry.content).includes(TESTS_FAIL);
