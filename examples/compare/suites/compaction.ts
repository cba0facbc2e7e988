import { compactor } from "fuseloop";
import type { RunnerResult } from "fuseloop/compare";
import type { FakeRequest } from "fuseloop/testing";
import { MODEL, type Suite, type SuiteTask, type Verdict } from "../suite.js";
import { asksForSummary, isMigrated, MIGRATION, migrationTools, scriptedMigrator } from "./migration.js";

const CEILING = 20_000;
const SYSTEM = "You maintain a TypeScript service.";
/** The scorer looks for this name, which a paraphrase of the rule would keep and which no tool returns. */
const PACKAGE = "billing-core";
const RULE = `Never import anything from ${PACKAGE}.`;

export const compaction: Suite = {
  title: "Compaction",
  about:
    `Edit a dozen files under a ceiling of ${CEILING.toLocaleString("en-US")} tokens. ` +
    "The score is 1 if the job is finished and its one rule was in every request.",
  tasks: [
    migration("rule in the task", SYSTEM, `${MIGRATION} ${RULE}`),
    // The control: what a user who knows the risk would do.
    migration("rule in the system prompt", `${SYSTEM} ${RULE}`, MIGRATION),
  ],
  notes: (scripted) =>
    scripted
      ? ["The scripted summary leaves the rule out on purpose, for every runner. A real one would usually keep it."]
      : [],
};

function migration(name: string, system: string, prompt: string): SuiteTask<string> {
  return {
    name,
    agent: () => ({
      model: MODEL,
      system,
      tools: migrationTools(),
      compactor: compactor({ maxTokens: CEILING }),
      limits: { turns: 40 },
    }),
    prompt,
    script: scriptedMigrator,
    golden: PACKAGE,
    score,
  };
}

function score({ status }: RunnerResult, marker: string, requests: FakeRequest[]): Verdict {
  if (status !== "done" || !requests.some(isMigrated)) return { score: 0, note: "the job was not finished" };
  const firstSummary = requests.findIndex(asksForSummary);
  // Nothing can be lost before the first summary, so counting those requests would flatter a loop that forgets.
  const later = requests.slice(firstSummary + 1).filter((request) => !asksForSummary(request));
  const kept = later.filter((request) => JSON.stringify(request).includes(marker));
  const when = firstSummary < 0 ? "with no summary" : "after the first summary";
  const largest = Math.max(...requests.map((request) => JSON.stringify(request).length));
  return {
    score: Number(kept.length === later.length),
    note: `rule in ${kept.length} of ${later.length} requests ${when}; largest ${Math.round(largest / 1000)} kB`,
  };
}
