// Moves each call through its phases to exactly one result, and keeps side effects in the model's order.
import { callKey, excessCalls } from "../guards/repeats.js";
import { controllerBelow, Stop, STOPPED_ON_REQUEST } from "../guards/stop.js";
import { holdsUpReply, type Call } from "../log/calls.js";
import { openCalls, type Exchange } from "../log/conversation.js";
import type { Agent } from "../loop/agent.js";
import { isHeldUp, mayOverlap, requestApproval } from "./approvals.js";
import { checkCall, type CheckedCall } from "./check.js";
import { execute, notRun, outcomeUnknown, recordStart, SKIPPED_FOR_NEW_PROMPT, type CallResult } from "./execute.js";
import type { PreparedTool } from "./prepare.js";
import { recordResult } from "./record-result.js";

/** A call that has died this often is likely to be what kills the process. */
const MAX_CRASHES_OF_CALL = 3;

const EXCESS =
  "this reply already made the same call several times. If you meant it, send it again in a reply of its own.";
const AFTER_EXCESS = "an earlier call in this reply was not run. Send again those that you still need, in order.";

interface Way {
  signal: AbortSignal;
  /** For an early start, which may only check and run until its reply is logged: gives its record when its turn has come. */
  whenDue?: Promise<Call>;
  /** For a call that has just been checked and detached. */
  checked?: CheckedCall;
  /** For a call that is to go no further. */
  reasonToEnd?: string;
}

export class Dispatcher {
  readonly #agent: Agent;
  readonly #tools: ReadonlyMap<string, PreparedTool>;
  /** The calls that started while their reply was streaming, by id. Each function lets one go on to its end. */
  readonly #early = new Map<string, (call: Call) => Promise<void>>();
  #earlyController: AbortController | undefined;
  /** The detached calls that are at work beside the loop, by id. */
  readonly #tasks = new Map<string, { controller: AbortController; ended: Promise<void> }>();
  /** The detached calls that this run has taken up. */
  readonly #takenUp = new WeakSet<Call>();
  /** The calls of the current reply that repeat earlier ones of it too often. */
  #excess = new Set<Call>();
  /** The ids of the calls that ran without some of their arguments. */
  readonly #narrowed = new Set<string>();

  constructor(agent: Agent) {
    this.#agent = agent;
    this.#tools = agent.config.tools;
  }

  /**
   * The only function that moves a call, however it runs: early, in order, in the background, after a pause or after a
   * crash. It takes the call from the phase in the log as far as it can go. The call stays open only if it waits for a
   * later run, or if this one was stopped.
   */
  async #advance(call: Call, way: Way): Promise<void> {
    const agent = this.#agent;
    const { signal, whenDue } = way;
    const end = async (result: CallResult): Promise<void> => recordResult(agent, (await whenDue) ?? call, result);

    const reasonToEnd = way.reasonToEnd ?? (!way.checked && !whenDue && this.#reasonToEnd(call));
    if (reasonToEnd) return end(this.unfinishedResult(call, reasonToEnd));
    if (call.waitsFor === "approval" && !(await agent.run.approver.decide(agent, call, signal))) return;

    // After an approval or a crash the guards run again, because time has passed.
    const checked = way.checked ?? (await checkCall(agent, call, signal));
    if (!checked) return;
    if ("outcome" in checked)
      return end(
        call.phase === "running" ? this.unfinishedResult(call, "it was interrupted, and may not run again.") : checked,
      );
    if (this.#isExcess(call, checked)) return end(notRun(EXCESS));
    if (checked.needsApproval) {
      call = (await whenDue) ?? call;
      await requestApproval(agent, call, checked);
      return this.#advance(call, { signal: agent.signal });
    }

    if (checked.tool.background && call.standIn === undefined) return this.#detach(call, checked);
    const result = await agent.around({ call, checked }, () =>
      (checked.tool.performer?.perform ?? execute)(agent, call, checked, signal),
    );
    if (checked.ignored) this.#narrowed.add(call.id);
    if (result) await end({ ...result, ignored: checked.ignored });
  }

  /**
   * Logs the intent, gives the reply a stand-in for the result, and lets the work go on beside the loop. That logs the real
   * result, which the loop's "hear" step then tells the model, once.
   */
  async #detach(call: Call, checked: CheckedCall): Promise<void> {
    const agent = this.#agent;
    if (agent.signal.aborted) return;
    const { id: callId, name } = call;
    const content = `Started in the background as task ${callId}. You will be told its result. To wait for it, end your turn.`;
    // The stand-in is "ok" whatever becomes of the call. The two are awaited together, so that they reach the store in one write.
    await Promise.all([
      recordStart(agent, call, checked),
      agent.record({ type: "tool_finished", callId, name, outcome: "ok", content, durationMs: 0, background: true }),
    ]);
    this.#startTask(call, { checked });
  }

  /** Why a call is to get a result without being run, or being run again. */
  #reasonToEnd(call: Call): string | undefined {
    const { phase, waitsFor, decision, supersededAt, crashes } = call;
    if (phase === "running") {
      // An earlier run logged its start and no result. It goes on only if that can do no harm, and no new prompt came.
      if (supersededAt !== undefined) return SKIPPED_FOR_NEW_PROMPT;
      const tool = this.#tools.get(call.name);
      const isHarmless = tool?.readOnly || tool?.idempotent || tool?.builtIn;
      if (tool?.performer?.resumes || (isHarmless && crashes < MAX_CRASHES_OF_CALL)) return undefined;
      return crashes > 1
        ? `the process died during it ${crashes} times, so do not try it again.`
        : "it was interrupted.";
    }
    // A new prompt declines the open calls, unless they are kept, or approved or answered along with it. So an approval
    // from an earlier run, which died before the call started, lapses.
    if (waitsFor === "answer" && (supersededAt === undefined || this.#agent.run.approver.hasAnswer(call)))
      return undefined;
    const decisionStands = decision && (!decision.allowed || decision.seq > (supersededAt ?? 0));
    if (supersededAt !== undefined && !decisionStands) return SKIPPED_FOR_NEW_PROMPT;
    if (call.follows === "unknown") return "the outcome of an earlier call in this reply is unknown.";
    if (call.follows && phase === "new") return this.#excess.has(call) ? EXCESS : AFTER_EXCESS;
    return call.standIn === undefined ? this.#reasonInReply(call) : undefined;
  }

  /** What the model is told of an open call that goes no further. One that may have acted has an unknown outcome. */
  unfinishedResult(call: Call, why: string): CallResult {
    if (call.phase !== "running") return notRun(why);
    const tool = this.#tools.get(call.name);
    if (tool?.performer?.unfinishedResult) return tool.performer.unfinishedResult(this.#agent, call, why);
    if (tool?.readOnly) return notRun(why);
    return outcomeUnknown(call.crashes < MAX_CRASHES_OF_CALL ? "the run was interrupted during the call." : why);
  }

  /** Why a toolset's action or an answer should not start, in view of the other calls in its reply. */
  #reasonInReply(call: Call): string | undefined {
    const isFinal = this.#tools.get(call.name)?.final;
    if (!isFinal && !call.toolset) return undefined;
    const { calls } = this.#agent.conversation.exchange!;
    // The model knew of no task's result when it wrote this reply.
    const failed = (isFinal ? calls : calls.slice(0, calls.indexOf(call))).filter(
      ({ result, standIn }) => result && result.outcome !== "ok" && standIn === undefined,
    );
    // The model planned a toolset's actions as a sequence.
    if (failed.some(({ name }) => name === call.toolset))
      return `an earlier ${call.toolset} action in this reply failed.`;
    if (!isFinal) return undefined;
    if (calls.some(({ name, sent }) => name === call.name && callKey(name, sent) !== callKey(name, call.sent)))
      return "this reply gave more than one answer. Give one, with all that belongs in it.";
    if (failed.some(({ name }) => name !== call.name) || calls.some(({ id }) => this.#narrowed.has(id)))
      return "an earlier call in this reply failed. Read its result before you give your answer.";
    return undefined;
  }

  #isExcess(call: Call, { tool, isPolling }: CheckedCall): boolean {
    return this.#excess.has(call) && call.phase === "new" && !tool.readOnly && !tool.final && !isPolling;
  }

  /** Moves the calls that a reply waits for, in order. */
  async runCalls({ calls }: Exchange): Promise<void> {
    const agent = this.#agent;
    const advance = (call: Call): Promise<void> =>
      this.#early.get(call.id)?.(call) ?? this.#advance(call, { signal: agent.signal }).catch(agent.fail);
    // The calls that a crash has ended come first, because an unknown outcome keeps later calls from running.
    for (const call of calls)
      if (call.phase === "running" && holdsUpReply(call) && this.#reasonToEnd(call)) await advance(call);
    const chosen = calls.filter(({ byCode }) => !byCode);
    this.#excess = excessCalls(agent.conversation.repeats, chosen, agent.config.limits.repeats);
    let isBlocked = false;
    for (const group of this.#groups(calls)) {
      const open = group.filter(holdsUpReply);
      if (!isBlocked) await Promise.all(open.map(advance));
      else if (agent.signal.aborted || (await this.#askAhead(open))) break;
      isBlocked ||= open.some(holdsUpReply);
    }
    this.#early.clear();
  }

  /** Neighbours that may overlap form one group. The answer comes last, so that it is not taken beside a call that then fails. */
  #groups(calls: readonly Call[]): Call[][] {
    const isFinal = (call: Call): number => Number(this.#tools.get(call.name)?.final === true);
    const groups: Call[][] = [];
    let shared: Call[] | undefined;
    for (const call of calls.toSorted((a, b) => isFinal(a) - isFinal(b))) {
      const overlaps = mayOverlap(this.#tools.get(call.name));
      if (overlaps && shared) shared.push(call);
      else groups.push([call]);
      shared = overlaps ? (shared ?? groups.at(-1)) : undefined;
    }
    return groups;
  }

  /** Calls behind a waiting one cannot run yet, but a person can decide on all of them at once. True if the rest will be skipped. */
  async #askAhead(calls: readonly Call[]): Promise<boolean> {
    for (const call of calls) {
      const checked = call.phase === "new" && !call.follows && (await checkCall(this.#agent, call, this.#agent.signal));
      if (!checked) continue;
      if ("outcome" in checked) {
        // By the time that its turn comes, the kept call that it repeats may have ended.
        if (checked.outcome === "not_run") await recordResult(this.#agent, call, checked);
      } else if (this.#isExcess(call, checked)) return true;
      else if (checked.needsApproval) await requestApproval(this.#agent, call, checked);
    }
    return false;
  }

  /** Gives calls a result without running them. */
  async decline(calls: readonly Call[], why: string): Promise<void> {
    this.cancelEarlyStarts();
    await Promise.all(calls.map((call) => recordResult(this.#agent, call, this.unfinishedResult(call, why))));
  }

  /** Starts a read-only call while its reply is still streaming. Returns false if no later call may, as after a side effect. */
  startEarly(call: Call): boolean {
    const tool = this.#tools.get(call.name);
    if (!tool?.readOnly) return !tool;
    if (tool.performer || tool.background || call.malformed || call.inactive) return true;
    const { signal } = (this.#earlyController ??= controllerBelow(this.#agent.signal));
    let release: (call: Call) => void;
    const whenDue = new Promise<Call>((resolve) => (release = resolve));
    const ended = this.#advance(call, { signal, whenDue }).catch(this.#agent.fail);
    this.#early.set(call.id, (logged) => (release(logged), ended));
    return true;
  }

  /** For a reply whose calls will not be run. Their turn then never comes. */
  cancelEarlyStarts(): void {
    if (this.#early.size === 0) return;
    this.#earlyController!.abort();
    this.#earlyController = undefined;
    for (const id of this.#early.keys()) this.#agent.run.state.drop(id);
    this.#early.clear();
  }

  /** Whether it is a detached call that an earlier run left open, and that can now go on. */
  readonly isDue = (call: Call): boolean =>
    call.standIn !== undefined && !call.result && !this.#takenUp.has(call) && !isHeldUp(this.#agent, call);

  /** Kept calls run before the model is asked. `isHeldUp` holds them to their reply's order. */
  async resumeTasks(): Promise<void> {
    for (const call of openCalls(this.#agent.conversation)) {
      if (!this.isDue(call)) continue;
      this.#startTask(call);
      if (call.isKept && !this.#tools.get(call.name)?.background) await this.#tasks.get(call.id)?.ended;
    }
  }

  #startTask(call: Call, way?: Omit<Way, "signal">): void {
    const controller = controllerBelow(this.#agent.signal);
    const { signal } = controller;
    const ended = this.#advance(call, { ...way, signal })
      .catch((error: unknown) => void (error === signal.reason || this.#agent.fail(error)))
      .finally(() => (this.#tasks.delete(call.id), controller.release()));
    this.#tasks.set(call.id, { controller, ended });
    this.#takenUp.add(call);
  }

  get hasRunningTasks(): boolean {
    return this.#tasks.size > 0;
  }

  /** Resolves once every task has a result, or waits for a later run. */
  async tasksSettled(): Promise<void> {
    while (this.hasRunningTasks) await Promise.all([...this.#tasks.values()].map(({ ended }) => ended));
  }

  async stopTask(call: Call): Promise<void> {
    const running = this.#tasks.get(call.id);
    running?.controller.abort(new Stop(STOPPED_ON_REQUEST));
    await running?.ended;
    // Its result is logged as a task too, so that a run which ends meanwhile waits for that.
    if (!call.result && !this.#tasks.has(call.id)) this.#startTask(call, { reasonToEnd: "the task was stopped." });
    await this.#tasks.get(call.id)?.ended;
  }
}
