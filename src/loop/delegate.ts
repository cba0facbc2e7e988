import pLimit from "p-limit";
import { onAbort, type Stop } from "../guards/abort.js";
import { sanitizeError } from "../guards/sanitize.js";
import type { Call } from "../log/conversation.js";
import { childPath, type RunEnded } from "../log/entries.js";
import type { AgentError } from "../log/errors.js";
import { textBlock } from "../log/messages.js";
import type { Answer } from "../tools/host.js";
import { render } from "../tools/render.js";
import type { Vetted } from "../tools/vet.js";
import { Agent } from "./agent.js";
import { configure } from "./config.js";
import { failsWholeRun } from "./end.js";
import { Inbox } from "./inbox.js";
import { runLoop } from "./loop.js";
import { readOutput } from "./respond.js";
import { childOptions, type SubagentOptions } from "./subagent.js";
import { unfinished } from "./unfinished.js";

const DEFAULT_CONCURRENCY = 4;

/** Runs or resumes the subagent of a call. Undefined leaves the call open, for a later run to go on with. */
export async function delegate(parent: Agent, call: Call, vetted: Vetted): Promise<Answer | undefined> {
  const { concurrency = DEFAULT_CONCURRENCY } = vetted.tool.subagent as SubagentOptions;
  if (!parent.queues.has(call.name)) parent.queues.set(call.name, pLimit(concurrency));
  return parent.queues.get(call.name)!(() => (parent.signal.aborted ? undefined : runChild(parent, call, vetted)));
}

async function runChild(parent: Agent, call: Call, { tool, value, logged }: Vetted): Promise<Answer | undefined> {
  const { shared } = parent;
  const config = await configure(childOptions(parent.config, tool), shared.log);
  const child = new Agent(childPath(parent.path, call.name, call.id), config, shared, new Inbox(), parent);
  const { conversation } = child;
  const stopWatching = onAbort(parent.signal, () => child.stop((parent.signal.reason as Stop).ending));
  shared.running.set(child.path, child);
  try {
    await parent.record({ type: "tool_started", callId: call.id, name: call.name, ...logged });
    // After a crash, the child may have ended with nobody there to take its answer.
    const hasEnded =
      conversation.ended && conversation.ended.status !== "failed" && conversation.openCalls.length === 0;
    if (!hasEnded) await toItsEnd(child, call.name, value as { prompt: string });
    if (conversation.openCalls.length > 0) return undefined;
    const answer = await answerFrom(child, conversation.ended!);
    return { ...answer, input: value, durationMs: Math.round(performance.now() - child.startedAt) };
  } finally {
    shared.running.delete(child.path);
    stopWatching();
  }
}

async function toItsEnd(child: Agent, name: string, { prompt }: { prompt: string }): Promise<void> {
  const isNew = child.conversation.promptSeq === undefined;
  const write = (): Promise<unknown> =>
    Promise.all([
      child.record({ type: "run_started", model: child.config.options.model }),
      isNew && child.say("prompt", [textBlock(prompt.toWellFormed())]),
    ]);
  await child.spans
    .agent(name, () => runLoop(child, { isFinished: false, write }))
    .catch((error: AgentError) => {
      if (failsWholeRun(error)) throw error;
      child.failure = error;
    });
}

async function answerFrom(child: Agent, ended: RunEnded): Promise<Answer> {
  if (ended.status === "done") {
    if (!child.config.finalTool) return { outcome: "ok", content: ended.text };
    return {
      outcome: "ok",
      content: render(child.answer ? child.answer.output : await readOutput(child, ended.answer)),
    };
  }
  const why = sanitizeError(`(${ended.status}) ${"reason" in ended ? ended.reason : ""}`);
  return { ...unfinished(child.shared.log, child.path, why), error: child.failure };
}
