// Performs a call by running the tool's function under its timeout, and words the results that no tool gave itself.
import type { BetaTool } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { sanitizeError } from "../guards/sanitize.js";
import { withTimeout } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import { openCalls } from "../log/conversation.js";
import type { ToolOutcome } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import type { ResultContent } from "../messages/messages.js";
import type { Config } from "../options/config.js";
import { attempt, isObject, shorten } from "../util/text.js";
import type { CheckedCall } from "./check.js";
import type { PreparedTool } from "./prepare.js";
import { render, toJson } from "./render.js";
import { isToolError, ToolError, type ToolContext } from "./tool.js";

/** What became of a call, before `afterTool` and the log have seen it. */
export interface CallResult {
  outcome: ToolOutcome;
  content: ResultContent;
  input?: unknown;
  error?: unknown;
  durationMs?: number;
  /** The arguments that the call ran without. */
  ignored?: string[];
}

/** For a tool whose calls are not carried out by a function: a subagent, or one that is answered from outside. */
export interface Performer {
  /** Logs the start and does the work. Undefined leaves the call open, for a later run to go on with. */
  perform(agent: Agent, call: Call, checked: CheckedCall, signal: AbortSignal): Promise<CallResult | undefined>;
  /** Its work is in the log, so after a crash it goes on where it was, and repeats nothing. */
  resumes?: boolean;
  /** What the model is told of a call that started and will not go on. */
  unfinishedResult?(agent: Agent, call: Call, why: string): CallResult;
  /** The config of the agent that its calls start. */
  childConfig?(parent: Config): Promise<Config>;
}

export const SKIPPED_FOR_NEW_PROMPT = "the user sent a new message first.";
export const RUN_STOPPED = "the run was stopped.";

export const invalid = (content: string): CallResult => ({ outcome: "invalid", content });
export const denied = (why: string): CallResult => ({ outcome: "denied", content: `Denied: ${why}` });
export const notRun = (why: string): CallResult => ({ outcome: "not_run", content: `Not run: ${why}` });
export const outcomeUnknown = (why: string): CallResult => ({
  outcome: "unknown",
  content: `Outcome unknown: ${why} It may or may not have taken effect. Check before you repeat it.`,
});

/** It says what there is, without listing hundreds of deferred tools. */
export function noSuchTool(name: string, tools: ReadonlyMap<string, PreparedTool>): CallResult {
  const listed = [...tools.values()].filter(({ deferred }) => !deferred).map((tool) => tool.name);
  const more = tools.size > listed.length ? ` A search finds ${tools.size - listed.length} more.` : "";
  return invalid(`There is no tool named "${name}". The tools are: ${listed.join(", ") || "(none)"}.${more}`);
}

const MAX_PROBLEM_CHARS = 2000;

export const schemaOf = ({ definition }: PreparedTool): BetaTool.InputSchema | undefined =>
  "input_schema" in definition ? definition.input_schema : undefined;

export function invalidInput(tool: PreparedTool, input: unknown, problem: string): CallResult {
  const { properties, required } = schemaOf(tool) ?? {};
  const expected = Object.keys(properties ?? {}).map((key) => (required?.includes(key) ? key : `${key} (optional)`));
  const advice = `Expected arguments: ${expected.join(", ") || "none"}. Received: ${Object.keys(input ?? {}).join(", ") || "none"}.`;
  const lines = [problem, advice].map((text) => shorten(text, MAX_PROBLEM_CHARS));
  return invalid(`Invalid input for ${tool.name}:\n${lines.join("\n")}`);
}

export function errorResult(error: unknown): CallResult {
  if (!isToolError(error)) return { outcome: "error", content: sanitizeError(error) };
  return { outcome: error.outcome === "unknown" ? "unknown" : "error", content: render(error.content) };
}

/** Logs the intent, which must be durable before the call does anything. A detached call has logged it already. */
export async function recordStart(
  agent: Agent,
  call: Call,
  { tool, logged, isPolling }: CheckedCall,
  type: "tool_started" | "answer_requested" = "tool_started",
): Promise<void> {
  if (call.hasStarted && (call.standIn !== undefined || call.waitsFor)) return;
  await agent.record({
    type,
    callId: call.id,
    name: call.name,
    ...logged,
    ...((tool.readOnly || tool.builtIn) && { readOnly: true }),
    ...(isPolling && { repeatable: true }),
  });
}

/** Logs the intent, then runs the tool. It returns at once on a timeout or abort, even if the tool does not. */
export async function execute(
  agent: Agent,
  call: Call,
  checked: CheckedCall,
  stopped: AbortSignal,
): Promise<CallResult> {
  const { tool, value } = checked;
  if (!stopped.aborted) await recordStart(agent, call, checked);
  if (stopped.aborted)
    return call.crashes > 0 ? agent.dispatcher.unfinishedResult(call, RUN_STOPPED) : notRun(RUN_STOPPED);

  const limit = tool.background ? "turnMs" : "toolMs";
  const timeoutMs = tool.timeoutMs ?? agent.config.limits[limit];
  const startedAt = performance.now();
  let toolSignal = stopped;
  let isRunning = true;
  let lastWords: (() => string) | undefined;
  let result: CallResult;
  try {
    const returned = await withTimeout(stopped, timeoutMs, ({ signal }) => {
      toolSignal = signal;
      const context = toolContext(agent, call, signal, () => isRunning);
      context.ifCutOff = (say) => (lastWords = say);
      return tool.run(value, context, agent);
    });
    result = { outcome: "ok", content: render(returned) };
  } catch (error) {
    const why = stopped.aborted
      ? "the run was stopped during the call."
      : `the call timed out after ${timeoutMs} ms (the tool's timeoutMs, or limits.${limit}).`;
    if (!toolSignal.aborted) result = errorResult(error);
    else if (!tool.readOnly) result = outcomeUnknown(why);
    else result = { outcome: stopped.aborted ? "aborted" : "timeout", content: `No result: ${why}` };
    if (toolSignal.aborted && lastWords) result.content = `${String(result.content)}\n${lastWords()}`;
    result.error = error;
  }
  isRunning = false;
  return { ...result, input: value, durationMs: Math.round(performance.now() - startedAt) };
}

function toolContext(
  agent: Agent,
  { id: callId, name }: Call,
  signal: AbortSignal,
  isRunning: () => boolean,
): ToolContext {
  const { state } = agent.run;
  return {
    callId,
    ...agent.runContext(signal, "tool"),
    state: {
      get: (key) => state.get(key),
      // What a cut-off call goes on to write has no result to be stored with. A callback that outlives its call is like a hook.
      set: (key, value) => void (signal.aborted || state.set(key, value, isRunning() ? callId : undefined)),
    },
    progress(data) {
      if (isRunning() && !signal.aborted)
        agent.emit({ type: "tool_progress", callId, name, data: attempt(() => toJson(data)) });
    },
  };
}

/** An agent has it only if it has a background tool. */
export const STOP_TASK: PreparedTool = {
  name: "stop_task",
  definition: {
    name: "stop_task",
    description: "Stops a background task whose result you no longer need.",
    input_schema: {
      type: "object",
      properties: { id: { type: "string", description: "The id of the task." } },
      required: ["id"],
    },
  },
  parse: async (input) =>
    isObject(input) && typeof input.id === "string" ? { value: { id: input.id } } : { problem: "id: must be a string" },
  async run(input, _context, agent) {
    const tasks = openCalls(agent!.conversation).filter(({ standIn }) => standIn !== undefined);
    const task = tasks.find(({ id }) => id === (input as { id: string }).id);
    const open = tasks.map(({ id }) => id).join(", ") || "none";
    if (!task) throw new ToolError(`There is no open task with that id. Open tasks: ${open}.`);
    await agent!.dispatcher.stopTask(task);
    return "The task was stopped.";
  },
};
