// Performs a call by running the tool's function, under its timeout.
import { sanitizeError } from "../guards/sanitize.js";
import { withTimeout } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import { attempt } from "../util/text.js";
import { notRun, outcomeUnknown, RUN_STOPPED, type CallResult } from "./call-result.js";
import { recordStart, type CheckedCall } from "./check-call.js";
import type { Performer, ToolHost } from "./host.js";
import { render, toJson } from "./render.js";
import { isToolError, type ToolContext, type ToolFlags } from "./tool.js";

/** A call that has died this often more is likely to be what kills the process. */
const MAX_RERUNS = 2;

export const INTERRUPTED = "the run was interrupted during the call.";

/** A call with side effects runs at most once: after a crash its outcome is unknown, unless the tool is idempotent. */
export function functionPerformer({ readOnly = false, idempotent = false }: ToolFlags): Performer {
  return {
    startsEarly: readOnly,
    maxReruns: readOnly || idempotent ? MAX_RERUNS : 0,
    perform: execute,
    interruptedResult: (_host, _call, why) => (readOnly ? notRun(why) : outcomeUnknown(INTERRUPTED)),
  };
}

/** Logs the intent, then runs the tool. It returns at once on a timeout or abort, even if the tool does not. */
async function execute(host: ToolHost, call: Call, checked: CheckedCall, runSignal: AbortSignal): Promise<CallResult> {
  const { tool, value } = checked;
  if (!runSignal.aborted) await recordStart(host, call, checked);
  if (runSignal.aborted) return notRun(RUN_STOPPED);

  const timeoutMs = tool.timeoutMs ?? host.config.limits[timeLimitOf(tool)];
  const startedAt = performance.now();
  let toolSignal = runSignal;
  let isRunning = true;
  let result: CallResult;
  try {
    const returned = await withTimeout(runSignal, timeoutMs, ({ signal }) => {
      toolSignal = signal;
      return tool.run(
        value,
        toolContext(host, call, signal, () => isRunning),
      );
    });
    result = { outcome: "ok", content: render(returned) };
  } catch (error) {
    result = toolSignal.aborted ? cutOffResult(tool, runSignal.aborted ? undefined : timeoutMs) : errorResult(error);
    result.error = error;
  }
  isRunning = false;
  return { ...result, input: value, durationMs: Math.round(performance.now() - startedAt) };
}

function toolContext(
  host: ToolHost,
  { id: callId, name }: Call,
  signal: AbortSignal,
  isRunning: () => boolean,
): ToolContext {
  const { state } = host.run;
  return {
    callId,
    ...host.runContext(signal, "tool"),
    state: {
      get: (key) => state.get(key),
      // What a cut-off call goes on to write has no result to be stored with. A callback that outlives its call is like a hook.
      set: (key, value) => void (signal.aborted || state.set(key, value, isRunning() ? callId : undefined)),
    },
    progress(data) {
      if (isRunning() && !signal.aborted)
        host.emit({ type: "tool_progress", callId, name, data: attempt(() => toJson(data)) });
    },
  };
}

export function errorResult(error: unknown): CallResult {
  if (!isToolError(error)) return { outcome: "error", content: sanitizeError(error) };
  return { outcome: error.outcome === "unknown" ? "unknown" : "error", content: render(error.content) };
}

const timeLimitOf = ({ background }: ToolFlags): "turnMs" | "toolMs" => (background ? "turnMs" : "toolMs");

function cutOffResult(tool: ToolFlags, timedOutAfterMs: number | undefined): CallResult {
  const why = timedOutAfterMs
    ? `the call timed out after ${timedOutAfterMs} ms (the tool's timeoutMs, or limits.${timeLimitOf(tool)}).`
    : "the run was stopped during the call.";
  return tool.readOnly
    ? { outcome: timedOutAfterMs ? "timeout" : "aborted", content: `No result: ${why}` }
    : outcomeUnknown(why);
}
