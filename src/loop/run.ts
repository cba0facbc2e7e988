// Starts a run: checks the options, opens the session, and hands over to the loop.
import { sanitizeError } from "../guards/sanitize.js";
import { Clock, Stop } from "../guards/stop.js";
import { MAIN_AGENT } from "../log/entries.js";
import { EventStream, type AgentEvent } from "../log/events.js";
import { Log, type LogStorage } from "../log/log.js";
import { StateWrites } from "../log/state.js";
import { CallIds } from "../messages/normalize.js";
import { agentSetup, configure, type PerformerFor } from "../options/config.js";
import type { AgentOptions, Prompt } from "../options/options.js";
import { stoppableStore } from "../sessions/live.js";
import { Approver } from "../tools/approvals.js";
import { messageOf } from "../util/errors.js";
import { onAbort } from "../util/signals.js";
import { isObject } from "../util/text.js";
import { noTotals, type RunResult } from "../util/work.js";
import { withAfterRun } from "./after-run.js";
import { Agent, type RunState } from "./agent.js";
import { warnOfUntakenDecisions } from "./answers.js";
import { Inbox } from "./inbox.js";
import { runLoop, withDeadline } from "./loop.js";
import { prepareStart } from "./start.js";
import { storedResult } from "./stored-result.js";

/** A promise of the result that can also be iterated for events, and steered. */
export interface AgentRun<Output = undefined> extends Promise<RunResult<Output>>, AsyncIterable<AgentEvent> {
  /** Adds the user's words before the model's next turn. Returns false once the run has ended. */
  steer(words: Prompt): boolean;
  /** Tells the model something before its next turn, without the user's authority. False once the run has ended. */
  notify(text: string): boolean;
  /** Stops the agent with this path, as its events give it. A subagent's parent goes on. False if it is not running. */
  stop(agent: string): boolean;
}

/** What the layers above the loop add to a run. */
interface Extensions {
  performerFor: PerformerFor;
  childConfig: RunState["childConfig"];
  /**
   * For an engine that retries requests by itself: what earlier attempts used, by agent, which counts toward this run's
   * limits. Such an engine never aborts in order to retry, so an abort in the log is final.
   */
  earlierTotals?(log: Log): Promise<RunState["earlierTotals"]>;
}

export function startRun(given: AgentOptions, extensions: Extensions): AgentRun<unknown> {
  const options = snapshot(given);
  const log = new Log();
  const clock = new Clock();
  const inbox = new Inbox();
  const run: RunState = {
    id: crypto.randomUUID(),
    log,
    state: new StateWrites(log.tally.state),
    childConfig: extensions.childConfig,
    clock,
    events: new EventStream(),
    approver: new Approver(options, clock),
    callIds: new CallIds(log.callIds),
    stopped: new AbortController(),
    agents: new Map(),
    earlierTotals: new Map(),
  };
  let hasEnded = false;
  const result = runMainAgent(options, run, inbox, extensions).finally(() => {
    hasEnded = true;
    inbox.close();
    run.state.close();
    run.agents.clear();
    run.events.close();
  });

  return Object.assign(result, {
    steer: (words: Prompt) => inbox.steer(words),
    notify: (text: string) => inbox.notify("host", text),
    stop(path: string) {
      const ending = { status: "aborted", reason: "It was stopped on request." } as const;
      run.agents.get(path)?.stop(ending);
      if (path !== MAIN_AGENT || hasEnded) return run.agents.has(path);
      // The main agent may still be waiting for its options to be checked.
      run.stopped.abort(new Stop(ending));
      return true;
    },
    [Symbol.asyncIterator]() {
      // The iterator throws the error, so whoever iterates need not also await.
      result.catch(() => {});
      return run.events.read(result);
    },
  });
}

async function runMainAgent(
  options: AgentOptions,
  run: RunState,
  inbox: Inbox,
  { performerFor, earlierTotals }: Extensions,
): Promise<RunResult<unknown>> {
  const { log } = run;
  const agent = new Agent(MAIN_AGENT, await configure(options, log, performerFor), run, inbox);
  const checked = new Map<object, Set<string>>();
  const setups = [agentSetup(options, agent.config.toolInfo)];
  for (const { performer } of agent.config.tools.values())
    if (performer.checkSetup) setups.push(...(await performer.checkSetup(agent, checked)));
  const allTools = setups.flatMap(({ tools }) => tools);
  for (const setup of setups) await setup.checkPlugins(allTools);
  run.agents.set(agent.path, agent);
  if (run.stopped.signal.aborted) agent.stop((run.stopped.signal.reason as Stop).ending);
  const { signal } = options;
  const abort = (): void =>
    agent.stop({
      status: "aborted",
      reason: messageOf(signal?.reason) ? sanitizeError(signal?.reason) : "The run was aborted.",
    });
  const stopWatching = signal && onAbort(signal, abort);
  try {
    return await withAfterRun(agent, () => openAndRun(agent, earlierTotals));
  } finally {
    stopWatching?.();
  }
}

async function openAndRun(agent: Agent, earlierTotals: Extensions["earlierTotals"]): Promise<RunResult<unknown>> {
  const { run } = agent;
  const { promptId, approvals, answers } = agent.config.options;
  const session = storageOf(agent);
  try {
    // An engine that retries has to get its stop into the log, however long that takes.
    const storage = session && (earlierTotals ? session : stoppableStore(session, run.stopped.signal, agent.warn));
    const wanted = [...(promptId === undefined ? [] : [promptId]), ...Object.keys({ ...approvals, ...answers })];
    if (storage) await withDeadline(agent, "runMs", () => run.log.open(storage, wanted));
    if (earlierTotals) run.earlierTotals = await earlierTotals(run.log);
    const start = await prepareStart(agent);
    return (
      (await storedResult(agent, { abortIsFinal: earlierTotals !== undefined })) ??
      (await agent.spans.agent(undefined, agent.conversation.ended?.span, () => runLoop(agent, start)))
    );
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    // It was stopped before the loop began, and has written nothing.
    warnOfUntakenDecisions(agent, "The run was stopped before it began");
    const warnings = agent.warnings.unlogged;
    return { ...error.ending, text: "", ...noTotals(), warnings, state: {}, messages: [] } as RunResult<unknown>;
  } finally {
    agent.releaseSignal();
    await run.log.close();
  }
}

function storageOf(agent: Agent): LogStorage | undefined {
  const { session, whenBusy } = agent.config.options;
  // A session from an older copy of this package can be written, but not followed or stopped.
  if (!session?.storageFor) return session;
  return session.storageFor({
    waitUntil: whenBusy === "wait" ? agent.signal : undefined,
    stop: () => agent.stop({ status: "aborted", reason: "The session was stopped." }),
    listen: (hear) => (agent.run.events.listener = hear),
  });
}

/** The run reads its options after the caller has moved on, and may have reused the object or its lists. */
function snapshot(options: AgentOptions): AgentOptions {
  if (!isObject(options)) return options;
  const copies = Object.entries(options).map(([key, value]) => [
    key,
    Array.isArray(value) && key !== "context" ? [...value] : value,
  ]);
  return Object.fromEntries(copies);
}
