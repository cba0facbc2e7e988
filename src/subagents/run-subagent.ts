// Performs a subagent's call: runs or resumes a child agent, which logs into its parent's log.
import pLimit from "p-limit";
import { sanitizeError } from "../guards/sanitize.js";
import { Stop } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import { childPath } from "../log/entries.js";
import type { Log } from "../log/log.js";
import { addUserMessage } from "../loop/add-message.js";
import { withAfterRun } from "../loop/after-run.js";
import { Agent } from "../loop/agent.js";
import { failsWholeRun } from "../loop/end.js";
import { parseOutput } from "../loop/handle-reply.js";
import { Inbox } from "../loop/inbox.js";
import { runLoop } from "../loop/loop.js";
import type { Start } from "../loop/start.js";
import { textBlock } from "../messages/messages.js";
import { normalizePrompt } from "../messages/normalize.js";
import { configure, type Config } from "../options/config.js";
import { denied, type CallResult } from "../tools/call-result.js";
import { recordStart, type CheckedCall } from "../tools/check-call.js";
import type { Performer } from "../tools/host.js";
import type { PreparedTool } from "../tools/prepare.js";
import { render } from "../tools/render.js";
import { AgentError } from "../util/errors.js";
import { abortable, onAbort } from "../util/signals.js";
import { checkSubagent } from "./check-subagent.js";
import { childOptions, subagentOptionsOf, toolHooksOf } from "./subagent.js";
import { unfinishedResult } from "./unfinished.js";

const DEFAULT_CONCURRENCY = 4;

/** A subagent that writes its findings and then makes one more call would otherwise lose them. */
const REPORT_RULE = "Whoever gave you this task sees only your last message, so put all of your findings in it.";

/** Each agent that has the tool gets a performer of its own, and so its own queue of calls. */
function subagentPerformer(tool: PreparedTool): Performer | undefined {
  const options = subagentOptionsOf(tool);
  if (!options) return undefined;
  const queue = pLimit(options.concurrency ?? DEFAULT_CONCURRENCY);
  return {
    // A child may pause for approval, which needs its parent's reply in the log.
    startsEarly: false,
    // The child's own log says which of its calls have run.
    maxReruns: Infinity,
    checkSetup: ({ config, run, budget }: Agent, checked) =>
      checkSubagent(config, tool, run.log, budget.limit, checked),
    reasonToDeny: ({ config }) =>
      config.limits.depth === 0 ? "subagents may nest no deeper (limits.depth). Do the work yourself." : undefined,
    perform: (parent: Agent, call, checked, signal) => {
      let hasBegun = false;
      const running = queue(() =>
        signal.aborted ? undefined : ((hasBegun = true), runChild(parent, call, checked, signal)),
      );
      // A call that is stopped while it waits in the queue must not wait for those ahead of it.
      return abortable(signal, () => running).catch(() => (hasBegun ? running : undefined));
    },
    interruptedResult: ({ run, path }: Agent, call, why) =>
      unfinishedResult(run.log, childPath(path, call.name, call.id), why),
  };
}

/** Undefined if the child has paused. Its call then stays open, and a later run resumes it. */
async function runChild(
  parent: Agent,
  call: Call,
  checked: CheckedCall,
  signal: AbortSignal,
): Promise<CallResult | undefined> {
  const { run } = parent;
  const config = (await childConfig(parent.config, call.name, run.log))!;
  const child = new Agent(childPath(parent.path, call.name, call.id), config, run, new Inbox(), parent);
  const { conversation } = child;
  const isWaiting = (): boolean => conversation.openCalls.length + conversation.openTasks.length > 0;
  const stopWatching = onAbort(signal, () => child.stop((signal.reason as Stop).ending));
  run.agents.set(child.path, child);
  try {
    await recordStart(parent, call, checked);
    // After a crash, the child may have ended with nobody there to take its answer.
    const hasEnded = conversation.ended && conversation.ended.status !== "failed" && !isWaiting();
    const outcome = hasEnded ? undefined : await runToEnding(child, call.name, checked.value as { prompt: string });
    if (isWaiting()) return undefined;
    const result = await resultForParent(child, outcome);
    return { ...result, input: checked.value, durationMs: Math.round(performance.now() - child.startedAt) };
  } finally {
    run.agents.delete(child.path);
    child.inbox.close();
    stopWatching();
    for (const { code, message } of child.warnings.take() ?? []) parent.warnings.keep(code, message);
  }
}

/** Undefined if the tool is not a subagent. */
async function childConfig(parent: Config, toolName: string, log: Log): Promise<Config | undefined> {
  const tool = parent.tools.get(toolName);
  if (!tool || !subagentOptionsOf(tool)) return undefined;
  const config = await configure(childOptions(parent, tool), log, subagentPerformer);
  // The parent's guards go last, so that they see the input that will run.
  config.hooks.push(...parent.hooks.map(({ hooks, isPlugin }) => ({ hooks: toolHooksOf(hooks), isPlugin })));
  if (config.toolInfo.some(({ builtIn }) => !builtIn) && !config.finalTool)
    config.setup.system.push(textBlock(REPORT_RULE));
  return config;
}

/** What `startRun` needs in order to run subagents. */
export const SUBAGENTS = { performerFor: subagentPerformer, childConfig };

/** What a child that ran just now has that its log does not: the parsed output, or the error that failed it. */
interface ChildOutcome {
  output?: unknown;
  error?: AgentError;
  /** Why it ended, if that was before it wrote anything. */
  reason?: string;
}

async function runToEnding(child: Agent, name: string, { prompt }: { prompt: string }): Promise<ChildOutcome> {
  const isNew = child.conversation.promptSeq === undefined;
  const start: Start = {
    prompt: isNew ? normalizePrompt(prompt) : undefined,
    recordStart: (words) =>
      Promise.all([
        child.record({ type: "run_started", model: child.config.options.model }),
        words && addUserMessage(child, "prompt", words),
      ]),
  };
  try {
    const result = await withAfterRun(child, () =>
      child.spans.agent(name, child.conversation.ended?.span, () => runLoop(child, start)),
    );
    return result.status === "done"
      ? { output: result.output }
      : { reason: "reason" in result ? result.reason : undefined };
  } catch (error) {
    if (error instanceof Stop) return { reason: error.message };
    if (!(error instanceof AgentError) || failsWholeRun(error)) throw error;
    return { error };
  }
}

async function resultForParent(child: Agent, outcome: ChildOutcome | undefined): Promise<CallResult> {
  const { ended } = child.conversation;
  if (!ended) return denied(outcome?.reason ?? "the subagent did not start.");
  if (ended.status !== "done") {
    const why = sanitizeError(`(${ended.status}) ${"reason" in ended ? ended.reason : ""}`);
    return { ...unfinishedResult(child.run.log, child.path, why), error: outcome?.error };
  }
  if (!child.config.finalTool) return { outcome: "ok", content: ended.text };
  return { outcome: "ok", content: render(outcome ? outcome.output : await parseOutput(child, ended.answer)) };
}
