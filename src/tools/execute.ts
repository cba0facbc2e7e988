import { withTimeout } from "../guards/deadlines.js";
import { sanitizeError } from "../guards/sanitize.js";
import type { Call } from "../log/conversation.js";
import { notRun, outcomeUnknown, RUN_STOPPED, type Answer, type ToolHost } from "./host.js";
import { render } from "./render.js";
import { isToolError } from "./tool.js";
import type { Vetted } from "./vet.js";

/** Logs the intent, then runs the tool. It returns at once on a timeout or abort, even if the tool does not. */
export async function execute(host: ToolHost, call: Call, vetted: Vetted, runSignal: AbortSignal): Promise<Answer> {
  const { tool, value, logged } = vetted;
  if (!runSignal.aborted) await host.record({ type: "tool_started", callId: call.id, name: call.name, ...logged });
  if (runSignal.aborted) return notRun(RUN_STOPPED);

  const timeoutMs = tool.timeoutMs ?? host.limits.toolMs;
  const startedAt = performance.now();
  let toolSignal = runSignal;
  let answer: Answer;
  try {
    const returned = await withTimeout(runSignal, timeoutMs, ({ signal }) => {
      toolSignal = signal;
      return tool.run(value, { callId: call.id, context: host.context, agent: host.path, signal });
    });
    answer = { outcome: "ok", content: render(returned) };
  } catch (error) {
    answer = toolSignal.aborted
      ? cutOff(tool.readOnly === true, runSignal.aborted ? undefined : timeoutMs)
      : threw(error);
    answer.error = error;
  }
  return { ...answer, input: value, durationMs: Math.round(performance.now() - startedAt) };
}

function threw(error: unknown): Answer {
  if (!isToolError(error)) return { outcome: "error", content: sanitizeError(error) };
  return { outcome: error.outcome === "unknown" ? "unknown" : "error", content: render(error.content) };
}

function cutOff(readOnly: boolean, timedOutAfterMs: number | undefined): Answer {
  const why = timedOutAfterMs
    ? `the call timed out after ${timedOutAfterMs} ms (the tool's timeoutMs, or limits.toolMs).`
    : "the run was stopped during the call.";
  return readOnly
    ? { outcome: timedOutAfterMs ? "timeout" : "aborted", content: `No result: ${why}` }
    : outcomeUnknown(why);
}
