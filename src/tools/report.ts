import { onAbort } from "../guards/abort.js";
import { Deadline, withTimeout } from "../guards/deadlines.js";
import { admitResult } from "../log/admit.js";
import type { Call } from "../log/conversation.js";
import { misuse, checkAnswer } from "../log/errors.js";
import { clip } from "./clip.js";
import type { Answer, ToolHost } from "./host.js";
import { render } from "./render.js";

/** How long `afterTool` may hold up a run that has been stopped. */
const GRACE_MS = 100;
const stoppedAt = new WeakMap<ToolHost, number>();

/** Passes an answer through `afterTool`, clips it and logs it. */
export async function report(host: ToolHost, call: Call, answer: Answer): Promise<void> {
  const tool = host.tools.get(call.name);
  const reviewed =
    !tool?.final && host.hooks.some((hooks) => hooks.afterTool) ? await review(host, call, answer) : answer;
  const { outcome, error, durationMs = 0 } = reviewed;
  const admitted = admitResult(reviewed.content, outcome !== "ok");
  const clipped = clip(admitted, tool?.resultChars ?? host.limits.resultChars, host.canRecall ? call.id : undefined);
  await host.record(
    { type: "tool_finished", callId: call.id, name: call.name, outcome, ...clipped, durationMs },
    error,
  );
}

async function review(host: ToolHost, call: Call, answer: Answer): Promise<Answer> {
  const { outcome, error } = answer;
  const about = { name: call.name, callId: call.id, outcome, error, context: host.context, agent: host.path };
  const { decision } = call;
  const approval = decision && { approval: { allowed: decision.allowed, by: decision.by, reason: decision.reason } };
  const input = answer.input ?? structuredClone(call.asked?.input ?? call.input);

  // An audit hook must also hear of the calls that a stop cut off, so it gets a moment longer than they did.
  const grace = new AbortController();
  let deadline: Deadline | undefined;
  const stopWatching = onAbort(host.signal, () => {
    if (!stoppedAt.has(host)) stoppedAt.set(host, performance.now());
    deadline = new Deadline(stoppedAt.get(host)! + GRACE_MS - performance.now(), () =>
      grace.abort(host.signal.reason),
    ).start();
  });
  try {
    let { content } = answer;
    for (const hooks of host.hooks) {
      const change = await withTimeout(grace.signal, host.limits.toolMs, ({ signal }) =>
        hooks.afterTool?.({ ...about, ...approval, input, content, signal }),
      );
      if (typeof change === "string") throw misuse("afterTool must return { content }, not the content alone.");
      checkAnswer("afterTool", change, ["content"]);
      if (change?.content !== undefined) content = render(change.content);
    }
    return { ...answer, content };
  } catch (hookError) {
    // The hook may have been the redactor. The outcome stays, so that the model does not repeat a side effect.
    const content = `The call ended with outcome "${outcome}", but its content was withheld because a check of it failed.`;
    return { ...answer, content, error: hookError };
  } finally {
    deadline?.stop();
    stopWatching();
  }
}
