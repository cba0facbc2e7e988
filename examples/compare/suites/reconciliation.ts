import { reconciliationAgent, reconciliationPrompt, type Report } from "../../reconciliation/agent.js";
import type { Break } from "../../reconciliation/books.js";
import { generateCase } from "../../reconciliation/cases.js";
import { scoreBreaks } from "../../reconciliation/score.js";
import { scriptedModel } from "../../reconciliation/scripted-model.js";
import type { Suite, SuiteTask } from "../suite.js";

export const reconciliation: Suite = {
  title: "Reconciliation",
  about: "Find the breaks between a ledger and a bank statement. The score is the F1 of the reported breaks.",
  tasks: [1, 2, 3].map(taskFor),
  notes: () => [],
};

function taskFor(seed: number): SuiteTask<Break[], Report> {
  const books = generateCase(seed);
  return {
    name: `case ${seed}`,
    agent: () => reconciliationAgent(books),
    prompt: reconciliationPrompt(books),
    script: scriptedModel,
    golden: books.golden,
    score({ output }, golden) {
      const { precision, recall, missed, spurious } = scoreBreaks(output?.breaks ?? [], golden);
      return {
        score: recall > 0 ? (2 * precision * recall) / (precision + recall) : 0,
        note: `found ${golden.length - missed.length} of ${golden.length}, ${spurious.length} spurious`,
      };
    },
  };
}
