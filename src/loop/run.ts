// A run from its start to its one exit. However it ends, the log is left ready to go on from.
import { sanitizeError } from "../guards/sanitize.js";
import { Clock, GracePeriod, Stop, STOPPED_ON_REQUEST } from "../guards/stop.js";
import { holdsUpReply, waitsForOutside, type Call } from "../log/calls.js";
import { blockFor, isDone, openCalls, type Conversation } from "../log/conversation.js";
import { MAIN_AGENT } from "../log/entries.js";
import { EventStream, type AgentEvent } from "../log/events.js";
import { openCallsBelow, rootCallOf } from "../log/fold.js";
import { Log } from "../log/log.js";
import { StateWrites } from "../log/state.js";
import { message, withoutThinking, type Message } from "../messages/messages.js";
import { CallIds } from "../messages/normalize.js";
import { markedAsRefused } from "../messages/refused.js";
import { openServerCalls, withoutServerCalls } from "../messages/server-work.js";
import { configureRun, copyOptions, type LoadFeatures } from "../options/config.js";
import type { AgentOptions, Prompt } from "../options/options.js";
import { Approver } from "../tools/approvals.js";
import { RUN_STOPPED } from "../tools/execute.js";
import { AgentError, messageOf } from "../util/errors.js";
import { onAbort } from "../util/signals.js";
import type { Ending, Failure, RunResult, Totals, Warning, Work } from "../util/work.js";
import { Agent, type RunState } from "./agent.js";
import { abandonServerCalls, addNotice, checkPrompt, Inbox, takeMessages } from "./inbox.js";
import { openAndPrepare, recordRunStart, warnOfUntaken, type Retrying, type Start } from "./start.js";
import { takeTurns } from "./turn.js";

/** A promise of the result that can also be iterated for events, and steered. */
export interface AgentRun<Output = undefined> extends Promise<RunResult<Output>>, AsyncIterable<AgentEvent> {
  /** Adds the user's words before the model's next turn. Returns false once the run has ended. */
  steer(words: Prompt): boolean;
  /** Tells the model something before its next turn, without the user's authority. False once the run has ended. */
  notify(text: string): boolean;
  /** Stops the agent with this path, as its events give it: by default "main". A subagent's parent goes on. False if it is not running. */
  stop(agent?: string): boolean;
}

/** How an agent's work ended, before its exit has made a result of that. */
export type Outcome = (Ending | Failure) & {
  /** Of a run that is `done`: the final tool's input as the model sent it, and as it was parsed. */
  answer?: unknown;
  output?: unknown;
  error?: AgentError;
  /** For a request that the log has answered already: what the result holds in place of this run's own work. */
  stored?: Partial<Totals> & { conversation: Conversation; warnings: Warning[]; fromLog?: true };
};

/** How long `afterRun` may hold up a run that has been stopped. */
const AFTER_RUN_GRACE_MS = 1000;

const RUN_ENDED = new Stop({ status: "aborted", reason: "The run has ended." });

export function startRun(given: AgentOptions, loadFeatures: LoadFeatures, retrying?: Retrying): AgentRun<unknown> {
  const options = copyOptions(given);
  const log = new Log();
  const inbox = new Inbox();
  const run: RunState = {
    id: crypto.randomUUID(),
    log,
    state: new StateWrites(log.fold),
    clock: new Clock(),
    events: new EventStream(),
    approver: new Approver(),
    callIds: new CallIds(log.callIds),
    stopped: new AbortController(),
    agents: new Map(),
  };
  let hasEnded = false;
  let stopWatching: (() => void) | undefined;

  async function runMainAgent(): Promise<RunResult<unknown>> {
    const agent = new Agent(MAIN_AGENT, await configureRun(options, loadFeatures), run, inbox);
    run.agents.set(agent.path, agent);
    const { signal } = options;
    const reason = (): string => (messageOf(signal?.reason) ? sanitizeError(signal?.reason) : "The run was aborted.");
    stopWatching = signal && onAbort(signal, () => agent.stop({ status: "aborted", reason: reason() }));
    return runToEnd(agent, () => openAndPrepare(agent, retrying));
  }

  const result = runMainAgent().finally(() => {
    hasEnded = true;
    stopWatching?.();
    inbox.close();
    run.agents.clear();
    run.events.close();
  });
  return Object.assign(result, {
    steer: (words: Prompt) => inbox.steer(words),
    notify: (text: string) => inbox.notify("host", text),
    stop(path: string = MAIN_AGENT) {
      // The main agent may still be waiting for its options to be checked.
      if (path === MAIN_AGENT && !hasEnded) run.stopped.abort(new Stop(STOPPED_ON_REQUEST));
      run.agents.get(path)?.stop(STOPPED_ON_REQUEST);
      return path === MAIN_AGENT ? !hasEnded : run.agents.has(path);
    },
    [Symbol.asyncIterator]() {
      // The iterator throws the error, so whoever iterates need not also await.
      result.catch(() => {});
      return run.events.read(result);
    },
  });
}

/** Runs an agent, main or sub. `prepare` writes nothing: it gives what there is to start, or an outcome if there is nothing. */
export async function runToEnd(agent: Agent, prepare: () => Promise<Start | Outcome>): Promise<RunResult<unknown>> {
  const endDeadline = agent.startDeadline("runMs");
  const start = await prepare().catch(outcomeOfThrow);
  const ending =
    "status" in start
      ? exit(agent, start, false)
      : agent.around(start, async () => {
          let hasStarted = false;
          async function work(given: Start): Promise<Outcome> {
            const prompt = given.prompt && (await checkPrompt(agent, given.prompt, given.source ?? "prompt"));
            if (prompt && "deny" in prompt) return { status: "refused", reason: prompt.deny };
            hasStarted = true;
            await recordRunStart(agent, { ...given, prompt });
            return takeTurns(agent, given);
          }
          const outcome = await work(start).catch(outcomeOfThrow);
          return exit(agent, agent.failure ? outcomeOfThrow(agent.failure.error) : outcome, hasStarted);
        });
  const result = await ending.catch((error: AgentError) => error).finally(endDeadline);
  await runAfterRun(agent, result instanceof AgentError ? result.result : result);
  if (result instanceof AgentError) throw result;
  return result;
}

/** A fuse or an abort unwinds the work from wherever it was waiting. That is an ending, and no failure. */
function outcomeOfThrow(thrown: unknown): Outcome {
  if (thrown instanceof Stop) return thrown.ending;
  const error =
    thrown instanceof AgentError ? thrown : new AgentError("unexpected", messageOf(thrown), { cause: thrown });
  return { status: "failed", reason: sanitizeError(error), error };
}

/** The only exit, and the only code that builds a result. A failure is thrown, with its result on it. */
async function exit(agent: Agent, outcome: Outcome, hasStarted: boolean): Promise<RunResult<unknown>> {
  const { run, config } = agent;
  const { answer, output, stored, error: thrown, ...ending } = outcome;
  const { conversation = agent.conversation, ...storedWork } = stored ?? {};
  let error = thrown;
  // If the store is what failed, the log stays as a crash would have left it.
  const keepError = (later: unknown): void => void (error ??= outcomeOfThrow(later).error);
  agent.inbox.close();
  agent.interrupt(RUN_ENDED);
  for (const feature of config.features) await feature.onEnd?.();
  if (hasStarted) await closeOpenWork(agent, outcome).catch(keepError);
  else if (!error) warnOfUntaken(agent, outcome);

  const { text } = hasStarted || stored ? conversation : { text: "" };
  const summary = { text, ...agent.budget.totals, durationMs: Math.round(performance.now() - agent.startedAt) };
  const unlogged = (): Warning[] => agent.unloggedWarnings.map((warning) => ({ ...warning, agent: agent.path }));
  const ownWarnings = hasStarted ? undefined : unlogged();
  const denial = ending.status === "refused" && !stored && run.state.hasWrites && ending.reason;
  // A denied prompt is in no log. Nothing else is written either, unless the hook has left state to be stored.
  const lastWrite = hasStarted
    ? agent.record({ type: "run_ended", ...ending, ...summary, ...(answer !== undefined && { answer }) })
    : denial && agent.record({ type: "prompt_denied", reason: denial });
  if (!agent.parent) run.state.close();
  if (lastWrite) await lastWrite.catch(keepError);
  if (!agent.parent) await run.log.close();

  const messages = sendableMessages(agent, conversation);
  const work: Work = {
    ...summary,
    messages: messages.length > 0 || error ? messages : [...(config.options.messages ?? [])],
    state: run.state.snapshot,
    ...storedWork,
    warnings: [
      ...(stored?.warnings ?? []),
      ...(ownWarnings ?? [...structuredClone(run.log.fold.warnings), ...unlogged()]),
    ],
  };
  if (error) throw Object.assign(error, { result: { status: "failed", reason: error.message, ...work } });
  return {
    ...ending,
    ...((ending.status === "done" || output !== undefined) && { output }),
    ...work,
  } as RunResult<unknown>;
}

/** A fault in the caller's code or the store fails every agent of the run. An API error fails only the one that met it. */
export const failsWholeRun = ({ code }: AgentError): boolean =>
  ["misuse", "hook", "busy", "store", "corrupt"].includes(code);

/**
 * Gives every open call a result, and logs what the inbox still holds, so that the conversation can go on. But however a
 * whole run ends, if a call waits for an approval or an answer, its session keeps the calls open. A kept call
 * stays open by itself.
 */
async function closeOpenWork(agent: Agent, { status, error }: Outcome): Promise<void> {
  const { conversation, dispatcher, parent, config, run } = agent;
  await dispatcher.tasksSettled();
  const endsWholeRun = !parent || parent.signal.aborted || status === "paused" || (error && failsWholeRun(error));
  const waits = (call: Call) => waitsForOutside(call) && (parent || !rootCallOf(run.log.fold, call).isKept);
  const staysOpen = config.options.session && endsWholeRun && openCallsBelow(run.log.fold, agent.path).some(waits);
  if (!staysOpen) {
    await dispatcher.decline(openCalls(conversation).filter(holdsUpReply), RUN_STOPPED);
    for (const task of openCalls(conversation)) if (!task.isKept) await dispatcher.stopTask(task);
  }
  agent.compaction.warnIfStillRequested();
  // An answer is stored as its call's result, so a run that ends before it gets to that call has not kept it.
  for (const { id, waitsFor } of openCallsBelow(run.log.fold))
    if (waitsFor === "answer" && Object.hasOwn(config.options.answers ?? {}, id))
      agent.warn("late_decision", `The run ended before it took the answer to call "${id}". Send it again.`);
  await takeMessages(agent);
  if (!staysOpen) await abandonServerCalls(agent);

  const wasCutShort = status !== "done" && status !== "paused" && !conversation.exchange?.open && !isDone(conversation);
  if (wasCutShort && conversation.messages.at(-1)?.role === "assistant")
    await addNotice(agent, "The run stopped here. Go on with the task.");
}

/** A pause leaves calls open in the log. The caller's copy shows them as not run, so that it can be sent. */
function sendableMessages({ dispatcher }: Agent, { messages, exchange, waiting, isRefused }: Conversation): Message[] {
  if (isRefused) return markedAsRefused(messages);
  if (!exchange?.open) return [...messages];
  const results = exchange.calls.map((call) =>
    blockFor(call, call.result ?? dispatcher.unfinishedResult(call, "the run stopped to wait for an approval.")),
  );
  const unanswered = openServerCalls(messages);
  const history = unanswered.size > 0 ? withoutThinking(withoutServerCalls(messages, unanswered)) : messages;
  return [...history, message("user", [...results, ...waiting])];
}

/** It hears of every ending and every failure. A stored result is no new ending. */
async function runAfterRun(agent: Agent, result: RunResult<unknown> | AgentError["result"]): Promise<void> {
  if (!agent.hooks.has("afterRun") || "fromLog" in result) return;
  const known = agent.unloggedWarnings.length;
  const onError = (error: unknown): void => agent.warn("after_run_failed", `afterRun failed: ${sanitizeError(error)}`);
  await new GracePeriod(agent.run.stopped.signal, AFTER_RUN_GRACE_MS).run(async (signal) => {
    const scope = { signal, timeoutMs: agent.config.limits.toolMs, onError };
    for await (const _ of agent.hooks.run("afterRun", () => ({ result }), scope));
  });
  for (const warning of agent.unloggedWarnings.slice(known)) result.warnings.push({ ...warning, agent: agent.path });
}
