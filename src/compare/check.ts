// Checks the options of `compare`.
import { isPrompt } from "../options/check-options.js";
import { checkLimit, checkOptions, misuse } from "../util/errors.js";
import { isObject } from "../util/text.js";
import type { CompareOptions, Task } from "./types.js";

const KEYS: (keyof CompareOptions)[] = [
  "tasks",
  "runners",
  "trials",
  "concurrency",
  "keepFailed",
  "scripted",
  "usd",
  "trialMs",
  "progress",
  "signal",
];

export function checkCompareOptions(options: CompareOptions): void {
  checkOptions("compare", options, KEYS);
  const { tasks, runners, keepFailed, scripted, usd, trialMs, progress, signal } = options;

  if (!Array.isArray(tasks) || tasks.length === 0) throw misuse("`tasks` must be a list of at least one task.");
  tasks.forEach(checkTask);
  const functions = isObject(runners) ? Object.values(runners) : [];
  if (functions.length === 0 || functions.some((runner) => typeof runner !== "function")) {
    throw misuse("`runners` must be an object of functions by name, such as { fuseloop: runAgent }.");
  }
  for (const key of ["trials", "concurrency"] as const) {
    const value = options[key];
    if (value !== undefined && !(Number.isInteger(value) && value >= 1)) {
      throw misuse(`\`${key}\` must be a whole number from 1.`);
    }
  }
  if (keepFailed !== undefined && typeof keepFailed?.session !== "function") {
    throw misuse('`keepFailed` must be a store, such as fileStore(".fuseloop").');
  }
  if (progress && typeof progress !== "function") throw misuse("`progress` must be a function, or false.");
  if (signal && typeof signal.addEventListener !== "function") throw misuse("`signal` must be an AbortSignal.");
  checkLimit("`usd`", usd);
  checkLimit("`trialMs`", trialMs);
  if (scripted !== true && usd === undefined) {
    throw misuse(
      "A live comparison needs a total budget: pass `usd`. If the model is scripted, pass `scripted: true`.",
    );
  }
}

function checkTask(task: Task, index: number, all: readonly Task[]): void {
  if (!isObject(task as unknown) || typeof task.name !== "string") throw misuse(`tasks[${index}] needs a \`name\`.`);
  const label = `Task "${task.name}"`;
  if (all.findIndex((other) => other.name === task.name) < index) throw misuse(`${label} is in \`tasks\` twice.`);
  if (!isPrompt(task.prompt)) throw misuse(`${label} needs a \`prompt\`.`);
  if (task.followUps !== undefined && !(Array.isArray(task.followUps) && [...task.followUps].every(isPrompt))) {
    throw misuse(`${label}: \`followUps\` must be a list of prompts, none of them empty.`);
  }
  if (typeof task.score !== "function") throw misuse(`${label} needs a \`score\` function.`);
  if (typeof task.agent !== "function" && typeof task.agent?.model !== "string") {
    throw misuse(`${label} needs an \`agent\`: options with a \`model\`, or a function that returns them.`);
  }
}
