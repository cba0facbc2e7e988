// Checks the options of `compare`.
import { isPrompt } from "../options/options.js";
import { misuse } from "../util/errors.js";
import { ANY, checkShape, hasMethod, isFunction, limit, shape, SIGNAL, wholeNumber } from "../util/shapes.js";
import { isObject } from "../util/text.js";
import type { CompareOptions, Task } from "./types.js";

const SHAPES = {
  tasks: ANY,
  runners: ANY,
  trials: wholeNumber(1),
  concurrency: wholeNumber(1),
  keepFailed: shape('a store, such as fileStore(".fuseloop")', (value) => hasMethod(value, "session")),
  scripted: ANY,
  usd: limit(),
  trialMs: limit(),
  progress: shape("a function, or false", (value) => !value || isFunction(value)),
  signal: SIGNAL,
} satisfies Record<keyof CompareOptions, unknown>;

export function checkCompareOptions(options: CompareOptions): void {
  checkShape("compare", options, SHAPES);
  const { tasks, runners, scripted, usd } = options;

  if (!Array.isArray(tasks) || tasks.length === 0) throw misuse("`tasks` must be a list of at least one task.");
  tasks.forEach(checkTask);
  const functions = isObject(runners) ? Object.values(runners) : [];
  if (functions.length === 0 || functions.some((runner) => typeof runner !== "function")) {
    throw misuse("`runners` must be an object of functions by name, such as { fuseloop: runAgent }.");
  }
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
