// Runs, measures and scores one task with one runner.
import { addSpend } from "../guards/budget.js";
import { sanitizeError } from "../guards/sanitize.js";
import { Deadline } from "../guards/stop.js";
import { priceTotal } from "../model/cost.js";
import { chooseModel } from "../options/config.js";
import type { AgentOptions } from "../options/options.js";
import type { Session } from "../sessions/session.js";
import { memoryStore } from "../sessions/store.js";
import { AgentError, misuse } from "../util/errors.js";
import { abortable, onAbort } from "../util/signals.js";
import { plural } from "../util/text.js";
import { noUsage } from "../util/work.js";
import { countCalls, toolsAddedBy } from "./observe.js";
import type { Runner, RunnerResult, Task, Trial } from "./types.js";

/** How long a runner gets to report its spend once it is aborted. */
const GRACE_MS = 10_000;

interface Bounds {
  /** The trial's share of the budget. */
  usd: number;
  trialMs: number;
  signal: AbortSignal;
  /** Gives the runner a session even if the task has one prompt. */
  needsLog: boolean;
}

type Outcome = Omit<Trial, "task" | "runner" | "trial">;
type Scored = Parameters<Task["score"]>[0];

interface Attempt {
  outcome: Outcome;
  log?: Session;
  /** The runner's status, also if the scorer then threw. */
  ending?: string;
}

/** Never throws: what goes wrong is this trial's outcome. */
export async function runTrial(task: Task, runner: Runner, bounds: Bounds): Promise<Attempt> {
  const outcome: Outcome = {
    status: "failed",
    score: 0,
    turns: 0,
    toolCalls: 0,
    compactions: 0,
    usage: noUsage(),
    cost: { billed: 0, raw: 0 },
    wallMs: 0,
    caveats: [],
  };
  const attempt: Attempt = { outcome };
  try {
    const options = await optionsFor(task, bounds);
    attempt.log = options.session;
    const result = await measure(runner, options, task.followUps, bounds, outcome);
    const { status, reason } = result;
    attempt.ending = status;
    const verdict =
      status !== "failed" &&
      (await withTrialDeadline(bounds, "The scorer gave no answer in time.", () => scoreOf(task, result)));
    return { ...attempt, outcome: { ...outcome, ...verdict, status, reason } };
  } catch (error) {
    return { ...attempt, outcome: { ...outcome, reason: sanitizeError(error) } };
  }
}

async function optionsFor({ agent, prompt, followUps }: Task, { usd, needsLog }: Bounds): Promise<AgentOptions> {
  const given = (typeof agent === "function" ? await agent() : agent) as AgentOptions;
  if (given.prompt ?? given.signal) throw misuse("A task's `agent` takes no `prompt` or `signal`: compare sets both.");
  const options = { ...given, prompt };
  if (needsLog || followUps?.length) options.session ??= memoryStore().session("trial");
  if (usd !== Infinity && !chooseModel(options).facts.prices) {
    throw misuse(`\`usd\` needs the prices of "${options.model}". Give them in the task's agent, as \`modelInfo\`.`);
  }
  return options;
}

/** Writes the figures into `outcome` also when the runner fails, because that spend is real. */
async function measure(
  runner: Runner,
  first: AgentOptions,
  followUps: Task["followUps"],
  bounds: Bounds,
  outcome: Outcome,
): Promise<Scored> {
  const counter = countCalls(first);
  const startedAt = performance.now();
  let hasEnded = false;
  const usdLeft = (): number => bounds.usd - (outcome.cost?.billed ?? 0);
  const add = ({ turns, compactions = 0, usage, cost, ownEstimateUsd, caveats = [] }: RunnerResult): void => {
    cost ??= priceTotal(usage, chooseModel(first).facts);
    Object.assign(outcome, addSpend({ usage: outcome.usage, cost: outcome.cost }, { usage, cost }));
    outcome.turns += turns;
    outcome.compactions += compactions;
    if (ownEstimateUsd !== undefined) outcome.ownEstimateUsd = (outcome.ownEstimateUsd ?? 0) + ownEstimateUsd;
    outcome.caveats = [...new Set([...outcome.caveats, ...caveats])];
  };
  const send = async (options: AgentOptions): Promise<RunnerResult> => {
    const run = runner(withBudget(options, usdLeft()));
    const [reported, added] = await Promise.all([run, toolsAddedBy(run, first)]);
    // A runner that was given up may still answer, after its trial has been reported.
    if (hasEnded) return reported;
    outcome.caveats.push(...added.map((name) => `It also offers the model its own ${name} tool.`));
    add(checkResult(reported));
    return reported;
  };
  const converse = async (signal: AbortSignal): Promise<Scored> => {
    let last = await send({ ...counter.options, signal });
    // These options say how a conversation begins, so they go with its first prompt only.
    const { messages, promptId, approvals, answers, compact, ...later } = counter.options;
    const earlier: RunnerResult[] = [];
    for (const prompt of followUps ?? []) {
      if (hasEnded || last.status !== "done") break;
      const ending = await endingBetweenPrompts(later.session!, signal, usdLeft());
      earlier.push(last);
      last = ending ? { ...ending, turns: 0, usage: noUsage() } : await send({ ...later, prompt, signal });
    }
    if (!followUps) return last;
    const unsent = followUps.length - earlier.length;
    // A pause has no reason of its own, and the report must not pass a part of the conversation off as the whole.
    const stopped = unsent > 0 && !last.reason && { reason: `It ended with ${plural(unsent, "follow-up")} not sent.` };
    return { ...last, ...stopped, earlier };
  };
  try {
    return await withTrialDeadline(bounds, "The runner ignored its signal.", converse);
  } catch (error) {
    if (error instanceof AgentError) add(error.result);
    else outcome.caveats.push("It failed without reporting its spend, which is counted as nothing.");
    throw error;
  } finally {
    hasEnded = true;
    outcome.toolCalls = counter.calls;
    outcome.wallMs = Math.round(performance.now() - startedAt);
  }
}

function withBudget(options: AgentOptions, usd: number): AgentOptions {
  if (usd === Infinity) return options;
  return { ...options, limits: { ...options.limits, usd: Math.min(usd, options.limits?.usd ?? Infinity) } };
}

/** Why the next prompt cannot be sent, if it cannot. */
async function endingBetweenPrompts(
  session: Session,
  signal: AbortSignal,
  usdLeft: number,
): Promise<{ status: string; reason: string } | undefined> {
  if (signal.aborted) return { status: "aborted", reason: sanitizeError(signal.reason) };
  if (usdLeft <= 0) return { status: "limit", reason: "The budget ran out before the next prompt." };
  if (await session.info()) return undefined;
  return { status: "failed", reason: "A task with `followUps` needs a runner that uses the `session` it is given." };
}

/** Asks the work to stop when time is up, and stops waiting for it a little later. */
async function withTrialDeadline<T>(
  { trialMs, signal }: Bounds,
  ifAbandoned: string,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const [asked, abandoned] = [new AbortController(), new AbortController()];
  const deadline = new Deadline(trialMs, () => asked.abort(new Error(`The trial passed its ${trialMs} ms.`))).start();
  const grace = new Deadline(GRACE_MS, () => abandoned.abort(new Error(ifAbandoned)));
  onAbort(asked.signal, () => grace.start());
  const stopWatching = onAbort(signal, () => asked.abort(signal.reason));
  try {
    return await abortable(abandoned.signal, () => work(asked.signal));
  } finally {
    stopWatching();
    deadline.stop();
    grace.stop();
  }
}

function checkResult(result: RunnerResult): RunnerResult {
  const kinds = Object.keys(noUsage()) as (keyof RunnerResult["usage"])[];
  const costs = result?.cost ? [result.cost.billed, result.cost.raw] : [];
  const counts = [result?.turns, ...kinds.map((kind) => result?.usage?.[kind]), ...costs];
  if (typeof result?.status === "string" && counts.every((count) => Number.isFinite(count) && count >= 0))
    return result;
  throw new Error(`A runner must return { status, turns, usage: { ${kinds.join(", ")} } }, with numbers from 0.`);
}

async function scoreOf(task: Task, result: Scored): Promise<{ score: number; note?: string }> {
  const verdict = await task.score(result, task.golden);
  const { score, note } = typeof verdict === "object" && verdict ? verdict : { score: verdict, note: undefined };
  if (typeof score === "number" && score >= 0 && score <= 1) return { score, note };
  throw new Error(`The scorer must give a number from 0 to 1, not ${String(score)}.`);
}
