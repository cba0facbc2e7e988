// Gets what a waiting call waits for, an approval or an answer: on the spot from a callback, or from a later run's options.
import { callKey } from "../guards/repeats.js";
import { runUserCode } from "../guards/stop.js";
import { comesBefore, holdsUpReply, type Call } from "../log/calls.js";
import { openCalls } from "../log/conversation.js";
import { rootCallId, type ApprovalDecided } from "../log/entries.js";
import { askedBelow, asPending, openCallsBelow, rootCallOf, type Fold } from "../log/fold.js";
import type { Agent } from "../loop/agent.js";
import type { Config } from "../options/config.js";
import { messageOf, misuse } from "../util/errors.js";
import { ANY, BOOLEAN, checkShape, isText, shape, TEXT, type Shapes } from "../util/shapes.js";
import { abortable } from "../util/signals.js";
import { attempt, isObject } from "../util/text.js";
import type { PendingCall } from "../util/work.js";
import type { CheckedCall } from "./check.js";
import {
  errorResult,
  notRun,
  recordStart,
  SKIPPED_FOR_NEW_PROMPT,
  type CallResult,
  type Performer,
} from "./execute.js";
import type { PreparedTool } from "./prepare.js";
import { render, toJson } from "./render.js";
import type { RunContext } from "./tool.js";

/** Only `true` approves. The `reason` is logged, and the model is told that of a denial. `deny` may be the reason itself. */
export type Decision =
  | boolean
  | {
      allow: boolean;
      reason?: string;
      by?: string;
      /** Runs in place of the input that was asked about. It is validated and guarded again. */
      input?: unknown;
      /** The same call is not asked about again in this session. */
      remember?: boolean;
    }
  | { deny: string | true; reason?: string; by?: string };

const DENIED_FOR_NEW_PROMPT = { deny: "the user sent a new message instead of approving this call." };

export function nobodyToAsk(toolName: string, needs?: "answer"): Error {
  const [what, how] = needs ? ["an answer", "`onAnswer` to give it"] : ["approval", "`onApproval` to decide"];
  return misuse(
    `Tool "${toolName}" needs ${what}, but there is nobody to ask. Pass ${how} on the spot, or a \`session\` to pause.`,
  );
}

export function requestApproval(agent: Agent, { id, name }: Call, { logged, reason }: CheckedCall): Promise<void> {
  return agent.record({ type: "approval_requested", callId: id, name, ...logged, ...(reason && { reason }) });
}

/** Whether calls may run side by side. An unknown tool runs nothing, and so stands in nobody's way. */
export const mayOverlap = (tool: PreparedTool | undefined): boolean => Boolean(!tool || tool.readOnly || tool.parallel);

/** Whether a detached call has to be left as it is, because of someone's decision that has not come. */
export function isHeldUp(agent: Agent, call: Call): boolean {
  const { config, conversation, run } = agent;
  const { onApproval, onAnswer } = config.options;
  const isUndecided = (asked: Call): boolean =>
    asked.waitsFor === "approval"
      ? !onApproval
      : asked.waitsFor === "answer" && !onAnswer && !run.approver.hasAnswer(asked);
  const below = askedBelow(run.log.fold, call);
  if (below.length > 0) return call.supersededAt === undefined && below.every(isUndecided);
  // A denial or an answer runs nothing, so it need not wait its turn.
  if (!call.isKept || call.decision?.allowed === false || call.hasStarted || call.follows === "unknown") return false;
  const overlaps = ({ name }: Call): boolean => mayOverlap(config.tools.get(name));
  const isInTheWay = (earlier: Call): boolean =>
    !(overlaps(earlier) && overlaps(call)) && !(config.tools.get(earlier.name)?.background && !earlier.waitsFor);
  return openCalls(conversation).some((earlier) => comesBefore(earlier, call) && isInTheWay(earlier));
}

/** Serves all agents of a run. It asks about one call at a time, with the deadlines paused. */
export class Approver {
  /** The results that this run's `answers` give, by call id. */
  readonly #answers = new Map<string, CallResult>();
  #previousQuestion: Promise<unknown> = Promise.resolve();
  /** The calls that were open when the run began, if it keeps any. */
  #mayBeKept: Call[] = [];

  /** For a new call: the kept one that it would only repeat. */
  keptTwinOf(fold: Fold, call: Call, input: unknown): Call | undefined {
    const isKept = (open: Call): unknown =>
      !open.result && (open.isKept || (open.waitsFor && rootCallOf(fold, open).isKept));
    const isTwin = (kept: Call): boolean =>
      callKey(kept.name, kept.sent) === callKey(call.name, call.sent) ||
      callKey(kept.name, kept.input) === callKey(call.name, input);
    return call.phase === "new" ? this.#mayBeKept.find((open) => isKept(open) && isTwin(open)) : undefined;
  }

  /** Logs the decision of `onApproval`. Without one it returns false, and the session keeps the call open for a later run. */
  async decide(agent: Agent, call: Call, signal: AbortSignal): Promise<boolean> {
    const { onApproval, session } = agent.config.options;
    // Only a guard can have asked, since a tool's own `needsApproval` with nobody to ask is misuse at the start.
    if (!onApproval && !session) {
      agent.warn(
        "nobody_to_ask",
        `A guard asked about ${call.name}. With no \`onApproval\` or \`session\`, it is denied.`,
      );
      await agent.record(decisionEntry(call, { deny: "this call needs approval, and nobody is there to ask." }));
      return true;
    }
    if (onApproval)
      await agent.record(decisionEntry(call, await this.#ask(agent, call, signal, "onApproval", onApproval)));
    return onApproval !== undefined;
  }

  hasAnswer({ id }: Call): boolean {
    return this.#answers.has(id);
  }

  /** Undefined if there is none yet, and no `onAnswer`. */
  async answer(agent: Agent, call: Call, tool: PreparedTool, signal: AbortSignal): Promise<CallResult | undefined> {
    const { onAnswer } = agent.config.options;
    if (this.hasAnswer(call) || !onAnswer) return this.#answers.get(call.id);
    return answerResult(call.id, tool, await this.#ask(agent, call, signal, "onAnswer", onAnswer));
  }

  #ask<T>(
    agent: Agent,
    call: Call,
    signal: AbortSignal,
    name: string,
    callback: (question: PendingCall & RunContext) => T | Promise<T>,
  ): Promise<T> {
    const ask = (): T | Promise<T> => callback({ ...asPending(call), ...agent.runContext(signal) });
    const reply = this.#previousQuestion.then(() => agent.run.clock.paused(() => runUserCode(name, signal, ask)));
    this.#previousQuestion = reply.catch(() => {});
    return abortable(signal, () => reply);
  }

  /**
   * Checks the run's `approvals` and `answers` against the calls that wait, before anything is written. It keeps the
   * answers, and returns the decisions to log. The first decision on a call stands, so a second click changes nothing. A
   * new prompt declines the calls that are left, unless they are `kept`.
   */
  async takeOptions(
    main: Agent,
    hasNewPrompt: boolean,
    kept?: ReadonlySet<Call>,
  ): Promise<{ call: Call; entry: ApprovalDecided }[]> {
    const { approvals = {}, answers = {} } = main.config.options;
    const { fold } = main.run.log;
    const open = openCallsBelow(fold);
    const isDeclined = (call: Call): boolean => hasNewPrompt && !kept?.has(call);
    if (kept?.size || open.some(({ isKept }) => isKept)) this.#mayBeKept = open;
    const [undecided, unanswered] = (["approval", "answer"] as const).map(
      (what) => new Map(open.flatMap((call) => (call.waitsFor === what ? [[call.id, call]] : []))),
    ) as [Map<string, Call>, Map<string, Call>];
    const neverAsked = (option: string, id: string, what: string, waiting: Map<string, Call>): Error =>
      misuse(
        `\`${option}\` names the call "${id}", which never asked for ${what}. Pending: ${[...waiting.keys()].join(", ") || "none"}.`,
      );
    const late: string[] = [];

    for (const [id, decision] of Object.entries(approvals)) {
      const { allowed, isAnswered, seq } = fold.questions.get(id) ?? {};
      if (seq === undefined || (allowed === undefined && isAnswered !== undefined))
        throw neverAsked("approvals", id, "approval", undecided);
      // One that only repeats what was decided is no loss.
      if (!undecided.has(id) && allowed !== attempt(() => decisionEntry({ id, name: "" }, decision).allowed))
        late.push(
          `The decision on call "${id}" came too late: the call had already been ${allowed ? "approved" : "declined"}.`,
        );
    }
    for (const [id, call] of unanswered) if (isDeclined(call)) this.#answers.set(id, notRun(SKIPPED_FOR_NEW_PROMPT));
    for (const [id, value] of Object.entries(answers)) {
      const call = unanswered.get(id);
      const isAnswered = fold.questions.get(id)?.isAnswered;
      if (isAnswered === undefined) throw neverAsked("answers", id, "an answer", unanswered);
      if (call) this.#answers.set(id, await answerResult(id, await answeredToolOf(main.config, call), value));
      if (!call && !isAnswered)
        late.push(`The answer to call "${id}" came too late: the call had already been declined.`);
    }
    // A new prompt ends the subagents that the agent is waiting for. One that works in the background goes on.
    for (const { id, agent, waitsFor } of hasNewPrompt ? open : []) {
      const above = main.conversation.calls.get(rootCallId(agent) ?? "");
      if (
        waitsFor &&
        Object.hasOwn(waitsFor === "answer" ? answers : approvals, id) &&
        above &&
        holdsUpReply(above) &&
        isDeclined(above)
      )
        late.push(
          `The ${waitsFor === "answer" ? "answer to" : "decision on"} call "${id}" was not used: the new prompt ended its subagent.`,
        );
    }

    const decisions = [...undecided.values()].flatMap((call) => {
      if (Object.hasOwn(approvals, call.id)) return { call, entry: decisionEntry(call, approvals[call.id]!) };
      return isDeclined(call)
        ? { call, entry: { ...decisionEntry(call, DENIED_FOR_NEW_PROMPT), withdrawn: true as const } }
        : [];
    });
    for (const message of late) main.warn("late_decision", message);
    return decisions;
  }
}

/** The call may be a subagent's, whose path names the tools that lead to it. */
async function answeredToolOf(main: Config, { agent, name, id }: Call): Promise<PreparedTool> {
  let owner: Config | undefined = main;
  for (const step of agent.split("/").slice(1))
    owner = owner && (await owner.tools.get(step.split(":")[0]!)?.performer?.childConfig?.(owner));
  const tool = owner?.tools.get(name);
  if (tool?.parseAnswer) return tool;
  throw misuse(`Call "${id}" waits for an answer, but this run has no tool "${name}" with an \`answer\` schema.`);
}

/** Logs the question, and leaves the call open until there is an answer. */
export const ANSWER_PERFORMER: Performer = {
  async perform(agent, call, checked, signal) {
    await recordStart(agent, call, checked, "answer_requested");
    const result = await agent.run.approver.answer(agent, call, checked.tool, signal);
    return result && { ...result, input: checked.value };
  },
};

/** An `Error` is an error result. A value that misses the schema is the caller's mistake, and leaves the call open. */
async function answerResult(callId: string, tool: PreparedTool, value: unknown): Promise<CallResult> {
  if (value instanceof Error) return { ...errorResult(value), error: value };
  const parsed = await tool.parseAnswer!(value).catch((error: unknown) => ({ problem: messageOf(error) }));
  if (parsed.problem === undefined) return { outcome: "ok", content: render(parsed.value) };
  throw misuse(`The answer to call "${callId}" does not fit the \`answer\` schema of ${tool.name}: ${parsed.problem}`);
}

const DECISION: Shapes = {
  allow: shape("true or false, with any `reason` beside it", (value) => typeof value === "boolean"),
  deny: shape("true or the reason", (value) => value === true || isText(value)),
  reason: TEXT,
  by: TEXT,
  input: ANY,
  remember: BOOLEAN,
};

/** Anything that is not plainly a yes or a no is refused, so that a typo or a form's "false" never approves a call. */
export function decisionEntry(call: Pick<Call, "id" | "name">, decision: Decision): ApprovalDecided {
  const label = `The decision on call "${call.id}"`;
  const given = (typeof decision === "boolean" ? { allow: decision } : decision) as Record<string, string | undefined>;
  if (!isObject(given) || (given.allow ?? given.deny) === undefined)
    throw misuse(`${label} must be true, false, { allow: true, reason, by, input, remember } or { deny: reason, by }.`);
  checkShape(label, given, DECISION);
  const { allow, deny, by, input, remember, reason = isText(deny) ? deny : undefined } = given;
  const allowed = deny === undefined && Boolean(allow);
  return {
    type: "approval_decided",
    callId: call.id,
    name: call.name,
    allowed,
    ...(allowed && input !== undefined && { input: toJson(input) }),
    ...(allowed && remember && { remember: true }),
    ...(by && { by: by.toWellFormed() }),
    ...(reason && { reason: reason.toWellFormed() }),
  };
}
