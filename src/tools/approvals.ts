// Gets a person's decision on a call, or an answer from outside: on the spot, or from the options of a later run.
import { runUserCode, type Clock } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import type { ApprovalDecided } from "../log/entries.js";
import type { Log } from "../log/log.js";
import { misuse } from "../util/errors.js";
import { abortable } from "../util/signals.js";
import { attempt } from "../util/text.js";
import type { PendingCall } from "../util/work.js";
import { answerResult } from "./answered.js";
import type { CallResult } from "./call-result.js";
import { decisionEntry, type Decision } from "./decision.js";
import type { PreparedTool } from "./prepare.js";
import type { RunContext } from "./tool.js";

const DENIED_FOR_NEW_PROMPT = { deny: "the user sent a new message instead of approving this call." };

/**
 * The entries for the `approvals` option. The first decision on a call stands, so a second click changes nothing. A new
 * prompt declines the calls that are left.
 */
export function decisionsToLog(
  log: Log,
  approvals: Readonly<Record<string, Decision>>,
  hasNewPrompt: boolean,
): { path: string; entry: ApprovalDecided }[] {
  const pending = awaitingApproval(log);
  const isKnown = (id: string): boolean =>
    log.askedSeqs.has(id) && (log.tally.decisions.has(id) || !log.tally.answers.has(id));
  const unknown = Object.keys(approvals).find((callId) => !isKnown(callId));
  if (unknown !== undefined) {
    const waiting = pending.map(({ callId }) => callId).join(", ") || "none";
    throw misuse(`\`approvals\` names the call "${unknown}", which never asked for approval. Pending: ${waiting}.`);
  }
  return pending.flatMap(({ callId: id, name, agent: path }) => {
    if (Object.hasOwn(approvals, id)) return { path, entry: decisionEntry({ id, name }, approvals[id]!) };
    return hasNewPrompt ? { path, entry: decisionEntry({ id, name }, DENIED_FOR_NEW_PROMPT) } : [];
  });
}

const awaitingApproval = (log: Log): PendingCall[] => log.pendingCalls().filter(({ needs }) => !needs);

export function nobodyToAsk(toolName: string, needs?: "answer"): Error {
  const [what, how] = needs ? ["an answer", "`onAnswer` to give it"] : ["approval", "`onApproval` to decide"];
  return misuse(
    `Tool "${toolName}" needs ${what}, but there is nobody to ask. Pass ${how} on the spot, or a \`session\` to pause.`,
  );
}

interface AskOptions {
  onApproval?: (call: PendingCall & RunContext) => Decision | Promise<Decision>;
  onAnswer?: (call: PendingCall & RunContext) => unknown;
  session?: object;
}

/** Asks `onApproval` and `onAnswer` for all agents of a run, one call at a time, with the deadlines paused. */
export class Approver {
  /** The results that this run's `answers` give, by call id. */
  readonly answers = new Map<string, CallResult>();
  readonly #options: AskOptions;
  readonly #clock: Clock;
  #previousQuestion: Promise<unknown> = Promise.resolve();

  constructor(options: AskOptions, clock: Clock) {
    this.#options = options;
    this.#clock = clock;
  }

  /** Undefined if there is no `onApproval`. The session then keeps the call open for a later run. */
  async getDecision({ id, name, asked }: Call, about: RunContext): Promise<ApprovalDecided | undefined> {
    const { onApproval, session } = this.#options;
    if (!onApproval && session) return undefined;
    if (!onApproval) throw nobodyToAsk(name);
    const question = {
      callId: id,
      name,
      input: structuredClone(asked?.input),
      ...(asked?.reason && { reason: asked.reason }),
      ...about,
    };
    return decisionEntry({ id, name }, await this.#ask("onApproval", about.signal, () => onApproval(question)));
  }

  /** Undefined if there is none yet, and no `onAnswer`. */
  async getAnswer(
    { id, name, question }: Call,
    tool: PreparedTool,
    about: RunContext,
  ): Promise<CallResult | undefined> {
    const { onAnswer } = this.#options;
    if (this.answers.has(id) || !onAnswer) return this.answers.get(id);
    const pending = { callId: id, name, input: structuredClone(question?.input), needs: "answer", ...about } as const;
    return answerResult(id, tool, await this.#ask("onAnswer", about.signal, () => onAnswer(pending)));
  }

  #ask<T>(name: string, signal: AbortSignal, work: () => T | Promise<T>): Promise<T> {
    const reply = this.#previousQuestion.then(() => this.#clock.paused(() => runUserCode(name, signal, work)));
    this.#previousQuestion = reply.catch(() => {});
    return abortable(signal, () => reply);
  }
}

/** Says which decisions come too late to count. One that only repeats what was decided is no loss. */
export function lateDecisions(log: Log, approvals: Readonly<Record<string, Decision>>): string[] {
  const pending = new Set(awaitingApproval(log).map(({ callId }) => callId));
  return Object.entries(approvals).flatMap(([id, decision]) => {
    const earlier = log.tally.decisions.get(id);
    if (pending.has(id) || earlier === attempt(() => decisionEntry({ id, name: "" }, decision).allowed)) return [];
    return `The decision on call "${id}" came too late: the call had already been ${earlier ? "approved" : "declined"}.`;
  });
}
