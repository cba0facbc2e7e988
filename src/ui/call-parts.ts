// The chunks of a round's tool calls: input, progress, result, and what is asked of the user.
import type { Call } from "../log/calls.js";
import { MAIN_AGENT, type ToolOutcome } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import { openCallsBelow, pendingCalls, type Fold } from "../log/fold.js";
import { inputAsShown } from "../log/traces.js";
import { isCall, type Block } from "../messages/messages.js";
import { isWithdrawn } from "../sessions/rewind.js";
import { toJson } from "../tools/render.js";
import { attempt } from "../util/text.js";
import type { PendingCall } from "../util/work.js";
import type { Chunk } from "./protocol.js";

/** The model is told more. That can name hosts, paths and rules, so it stays on the server. */
const ERROR_TEXTS: Record<Exclude<ToolOutcome, "ok">, string> = {
  error: "The tool failed.",
  invalid: "The call was not valid.",
  denied: "The call was not allowed.",
  timeout: "The call took too long.",
  aborted: "The call was stopped.",
  unknown: "The call was cut off, and may have taken effect.",
  not_run: "The call was not made.",
};

export interface Question {
  call: PendingCall;
  /** Of the entry that asked. */
  seq: number;
}

/** It names the entry, so that a decision cannot count for a later question about a call with the same id. */
export const approvalId = ({ call, seq }: Question): string => `${call.callId}:${seq}`;

export class CallParts {
  /** The ids of the calls that were taken back while they waited. */
  readonly withdrawn: string[] = [];
  readonly #fold: Fold;
  /** The calls that have a part and no result. The client fails on a chunk about a call that it does not know. */
  readonly #open = new Map<string, { step: number; call?: Call }>();
  /** A read-only call can start, and report, before its reply is complete. */
  readonly #earlyProgress = new Map<string, unknown>();
  #step = 0;

  constructor(fold: Fold) {
    this.#fold = fold;
  }

  /** The calls that wait for a decision or an answer. */
  get questions(): Question[] {
    return pendingCalls(this.#fold).map((call) => ({ call, seq: this.#fold.questions.get(call.callId)!.seq }));
  }

  startStep(): void {
    this.#step++;
  }

  forgetEarlyProgress(): void {
    this.#earlyProgress.clear();
  }

  /** A call in a reply, or the result of one that the API ran itself. */
  *showBlock(block: Block, calls: readonly Call[]): Generator<Chunk> {
    if (isCall(block) || block.type === "server_tool_use" || block.type === "mcp_tool_use") {
      const early = calls.find(({ id, replacement }) => id === block.id && replacement !== undefined);
      yield this.#show(early ?? block);
      if (this.#earlyProgress.has(block.id)) yield progress(block.id, this.#earlyProgress.get(block.id));
    } else if ("tool_use_id" in block && this.#open.delete(block.tool_use_id)) {
      const hasFailed = "is_error" in block ? block.is_error : String(Object(block.content).type).endsWith("_error");
      if (hasFailed) return yield failure(block.tool_use_id, "error");
      const json = JSON.stringify(block.content ?? null, (key, value) =>
        key.startsWith("encrypted_") ? undefined : value,
      );
      yield result(block.tool_use_id, JSON.parse(json));
    }
  }

  /** `call` is the record of the call that an entry names. */
  *apply(event: Extract<AgentEvent, { callId: string }>, call: Call | undefined): Generator<Chunk> {
    const shown = this.#open.get(event.callId);
    if (event.type === "tool_progress") {
      if (shown) yield progress(event.callId, event.data);
      else if (event.agent === MAIN_AGENT) this.#earlyProgress.set(event.callId, event.data);
    }
    // A call that is kept goes on waiting, so its part stays as it is.
    if (!call || (event.type === "tool_finished" && event.kept)) return;
    if (shown && (call.result || call.decision?.allowed === false)) yield this.#end(call);
    else if (shown && event.type === "tool_finished") yield progress(call.id, null);
    // The input may have changed. This also takes the buttons away, but only in the current step.
    else if (shown?.step === this.#step && (call.phase !== "running" || call.replacement !== undefined))
      yield this.#show(call);
    // The calls that a subagent left open end with it.
    for (const { call: inner } of call.result ? this.#open.values() : []) if (inner?.result) yield this.#end(inner);
  }

  /** A subagent's calls get a part only when the run has ended with them waiting. */
  *showQuestions(): Generator<Chunk> {
    for (const call of openCallsBelow(this.#fold))
      if (call.waitsFor && !this.#open.has(call.id)) yield this.#show(call, call);
  }

  /** For a user who may settle the call, and so sees all of its input. An answer's chunk makes the client call `onToolCall`. */
  *ask(question: Question): Generator<Chunk> {
    const { callId: toolCallId, name: toolName, input, needs } = question.call;
    // For a part of an earlier step, the client would make a second one. `ReplyWriter.catchUp` has seen to that input.
    if (needs || this.#open.get(toolCallId)?.step === this.#step)
      yield { type: "tool-input-available", toolCallId, toolName, input, providerExecuted: !needs };
    if (!needs) yield { type: "tool-approval-request", toolCallId, approvalId: approvalId(question) };
  }

  /** For any user of the chat, so it leaves out what a guard added. */
  #show(shown: Call | Pick<Call, "id" | "name" | "input">, call?: Call): Chunk {
    const { id: toolCallId, name } = shown;
    const input = "phase" in shown ? inputAsShown(shown) : shown.input;
    this.#open.set(toolCallId, { call, ...this.#open.get(toolCallId), step: this.#step });
    return { type: "tool-input-available", toolCallId, toolName: name, input, providerExecuted: true };
  }

  #end(call: Call): Chunk {
    const { id, decision, result: ended } = call;
    this.#open.delete(id);
    if (isWithdrawn(call, this.#fold)) this.withdrawn.push(id);
    if (!ended || decision?.allowed === false) return { type: "tool-output-denied", toolCallId: id };
    return ended.outcome === "ok" ? result(id, outputOf(ended.content)) : failure(id, ended.outcome);
  }
}

const result = (toolCallId: string, output: unknown) =>
  ({ type: "tool-output-available", toolCallId, output, providerExecuted: true }) as const;

const failure = (toolCallId: string, outcome: keyof typeof ERROR_TEXTS): Chunk => ({
  type: "tool-output-error",
  toolCallId,
  errorText: ERROR_TEXTS[outcome] ?? ERROR_TEXTS.error,
  providerExecuted: true,
});

const progress = (toolCallId: string, data: unknown): Chunk => ({
  ...result(toolCallId, attempt(() => toJson(data)) ?? null),
  preliminary: true,
});

/** The log holds a tool's data as JSON text. Text that would not survive parsing, such as a long number, stays text. */
function outputOf(content: unknown): unknown {
  const value: unknown = typeof content === "string" ? attempt(() => JSON.parse(content)) : undefined;
  return value !== undefined && JSON.stringify(value) === content ? value : content;
}
