import { onAbort } from "../guards/abort.js";
import { Clock } from "../guards/deadlines.js";
import { MAIN_AGENT } from "../log/entries.js";
import { messageOf } from "../log/errors.js";
import { Log } from "../log/log.js";
import type { RunResult } from "../log/result.js";
import { isObject } from "../log/text.js";
import type { InferOutput, OutputOption } from "../tools/output.js";
import { Agent, type Shared } from "./agent.js";
import { prepareStart } from "./begin.js";
import { checkSubagents, configure } from "./config.js";
import { delegate } from "./delegate.js";
import { EventStream, type AgentEvent } from "./events.js";
import { Inbox } from "./inbox.js";
import { runLoop } from "./loop.js";
import type { AgentOptions, Prompt } from "./options.js";
import { storedResult } from "./stored-result.js";

/** A promise of the result that can also be iterated for events, and steered. */
export interface AgentRun<Output = undefined> extends Promise<RunResult<Output>>, AsyncIterable<AgentEvent> {
  /** Adds the user's words before the model's next turn. Returns false once the run has ended. */
  steer(words: Prompt): boolean;
  /** Stops the agent with this path, as its events give it. A subagent's parent goes on. False if it is not running. */
  stop(agent: string): boolean;
}

/** Starts an agent at once. A fuse resolves the run with its reason; misuse or a failure rejects with `AgentError`. */
export function runAgent<Context = undefined, Output extends OutputOption | undefined = undefined>(
  options: AgentOptions<Context, Output>,
): AgentRun<InferOutput<Output>> {
  return startRun(options as AgentOptions) as AgentRun<InferOutput<Output>>;
}

/** For an engine that retries requests by itself. It never aborts to do so, so an abort in the log is final. */
interface Retrying {
  /** What earlier attempts used, by agent. It counts toward this run's limits. */
  spent(log: Log): Promise<Shared["spent"]>;
}

export function startRun(options: AgentOptions, retrying?: Retrying): AgentRun<unknown> {
  const events = new EventStream();
  const shared: Shared = {
    log: new Log(),
    events,
    clock: new Clock(),
    asking: Promise.resolve(),
    running: new Map(),
    spent: new Map(),
    delegate,
  };
  const inbox = new Inbox();
  const result = start(snapshot(options), shared, inbox, retrying).finally(() => {
    inbox.open = false;
    shared.running.clear();
    events.close();
  });

  return Object.assign(result, {
    steer: (words: Prompt) => inbox.add(words),
    stop(agent: string) {
      shared.running.get(agent)?.stop({ status: "aborted", reason: "It was stopped on request." });
      return shared.running.has(agent);
    },
    [Symbol.asyncIterator]() {
      // The iterator throws the error, so whoever iterates need not also await.
      result.catch(() => {});
      return events.read(result);
    },
  });
}

async function start(
  options: AgentOptions,
  shared: Shared,
  inbox: Inbox,
  retrying?: Retrying,
): Promise<RunResult<unknown>> {
  const { log } = shared;
  const config = await configure(options, log);
  await checkSubagents(config, log);
  const agent = new Agent(MAIN_AGENT, config, shared, inbox);
  shared.running.set(agent.path, agent);
  const { signal, session } = options;
  const abort = (): void =>
    agent.stop({ status: "aborted", reason: messageOf(signal?.reason) || "The run was aborted." });
  const stopWatching = signal && onAbort(signal, abort);
  try {
    if (session) await log.open(session);
    if (retrying) shared.spent = await retrying.spent(log);
    const prepared = prepareStart(agent);
    return (
      (await storedResult(agent, { abortIsFinal: retrying !== undefined })) ??
      (await agent.spans.agent(undefined, () => runLoop(agent, prepared)))
    );
  } finally {
    stopWatching?.();
    await log.close();
  }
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
