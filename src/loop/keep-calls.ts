// Keeps waiting calls open across a new message. A kept call is detached from its reply, as a background call is.
import { runUserCode } from "../guards/stop.js";
import { holdsUpReply, waitsForOutside, type Call } from "../log/calls.js";
import { openCalls } from "../log/conversation.js";
import { askedBelow, asPending, openCallsBelow, rootCallOf } from "../log/fold.js";
import { SKIPPED_FOR_NEW_PROMPT, STOP_TASK } from "../tools/execute.js";
import { describeTools } from "../tools/prepare.js";
import type { Agent } from "./agent.js";

const isDecidedNow = ({ options: { approvals, answers } }: Agent["config"], { id }: Call): boolean =>
  Object.hasOwn({ ...approvals, ...answers }, id);

/** The waiting calls that the run's message leaves open, and the main agent's calls above those of subagents. */
export async function callsToKeep({ config, run, signal }: Agent): Promise<Set<Call>> {
  const { notification, whenPaused } = config.options;
  const kept = new Set<Call>();
  for (const call of openCallsBelow(run.log.fold).filter(waitsForOutside)) {
    const root = rootCallOf(run.log.fold, call);
    // One that is decided along with the message runs in its own reply.
    if (call === root && call.waitsFor && isDecidedNow(config, call)) continue;
    const isKept =
      notification !== undefined ||
      whenPaused === "keep" ||
      (typeof whenPaused === "function" &&
        (await runUserCode("whenPaused", signal, () => whenPaused(asPending(call)))));
    if (isKept) kept.add(call).add(root);
  }
  return kept;
}

/** What has to be logged ahead of the message, if anything. It is worked out before the run's decisions are logged. */
export function planKeeping(agent: Agent, kept: ReadonlySet<Call>): (() => Promise<void>) | undefined {
  const isDeclined = (call: Call): boolean => !kept.has(call) && !isDecidedNow(agent.config, call);
  const ended = openCalls(agent.conversation).filter((call) => {
    if (!call.isKept) return false;
    // An approval from an earlier run lapses with the prompt, as that of any call does.
    if (call.phase === "ready") return call.decision!.allowed && isDeclined(call);
    // A kept subagent ends with its questions, as a paused one does. It would otherwise act on a request that has lapsed.
    const waiting = askedBelow(agent.run.log.fold, call);
    return waiting.length > 0 && waiting.every(isDeclined);
  });
  if (kept.size + ended.length === 0) return undefined;
  return async () => {
    await agent.dispatcher.decline(ended, SKIPPED_FOR_NEW_PROMPT);
    await keepCalls(agent, kept);
  };
}

/** Gives the latest reply a stand-in for each of these that it waits for. */
async function keepCalls(agent: Agent, kept: ReadonlySet<Call>): Promise<void> {
  const open = agent.conversation.exchange?.calls.filter(holdsUpReply) ?? [];
  const first = open.findIndex((call) => kept.has(call));
  if (first < 0) return;
  // The model may have meant these to follow from the kept one, as a mail that tells of a refund does.
  const behind = open.slice(first).filter(({ phase }) => phase === "new");
  await agent.dispatcher.decline(behind, "an earlier call in this reply still waits. Send it again if it is needed.");
  const withdrawal = agent.config.tools.get(STOP_TASK.name)?.builtIn ? " To withdraw it, call stop_task." : "";
  // One that was approved along with the message must still not overtake them.
  const writes = open
    .filter(
      (call, at) =>
        kept.has(call) ||
        (at > first && call.decision?.allowed && isDecidedNow(agent.config, call) && !call.hasStarted),
    )
    .map(({ id: callId, name, phase, waitsFor }) => {
      const needs = waitsFor === "answer" ? "an answer" : "a person's decision";
      const why = phase === "ready" ? "waits for an earlier one of its reply" : `needs ${needs}`;
      const content = `Still waiting${phase === "running" ? ", after it has begun" : ""}: this call ${why}, and stays open as task ${callId}. Do not make it again, and do not say that it is done. You will be told its result.${withdrawal}`;
      const standIn = { outcome: "ok", content, durationMs: 0, background: true, kept: true } as const;
      return agent.record({ type: "tool_finished", callId, name, ...standIn });
    });
  await Promise.all(writes);
}

/**
 * The model withdraws a kept call with `stop_task`. A change of tools costs the cache, so it is offered from the start
 * where `whenPaused` may come to keep a call, and once a session has had it, it stays.
 */
export function offerWithdrawal({ config, conversation }: Agent, isKeeping: boolean): void {
  const { tools, setup, hooks, options } = config;
  const mayWait =
    hooks.some(({ beforeTool }) => beforeTool) ||
    [...tools.values()].some(({ needsApproval, performer }) => needsApproval || performer);
  const mayKeep = mayWait && (options.whenPaused ?? "decline") !== "decline";
  const hadIt = conversation.setup?.tools.some((tool) => JSON.stringify(tool) === JSON.stringify(STOP_TASK.definition));
  if (tools.has(STOP_TASK.name) || !(isKeeping || mayKeep || hadIt)) return;
  tools.set(STOP_TASK.name, { ...STOP_TASK, builtIn: true });
  config.setup = { ...setup, tools: [...setup.tools, STOP_TASK.definition] };
  config.toolInfo = Object.freeze([...config.toolInfo, ...describeTools([STOP_TASK.definition], tools)]);
}
