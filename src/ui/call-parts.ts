// The chunks of a round's tool calls: input, progress, result, and what is asked of the user.
import { MAIN_AGENT, type ToolOutcome } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import { isCall, type Block } from "../messages/messages.js";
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
  /** The calls that wait for a decision or an answer, by id. */
  readonly questions = new Map<string, Question>();
  /** The calls that have a part and no result. The client fails on a chunk about a call that it does not know. */
  readonly #open = new Map<string, { name: string; input: unknown; step: number }>();
  /** A read-only call can start, and report, before its reply is complete. */
  readonly #earlyProgress = new Map<string, unknown>();
  #step = 0;

  startStep(): void {
    this.#step++;
  }

  forgetEarlyProgress(): void {
    this.#earlyProgress.clear();
  }

  /** A call in a reply, or the result of one that the API ran itself. */
  *showBlock(block: Block): Generator<Chunk> {
    if (isCall(block) || block.type === "server_tool_use" || block.type === "mcp_tool_use") {
      yield this.#show(block.id, block.name, block.input);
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

  *apply(event: Extract<AgentEvent, { callId: string }>): Generator<Chunk> {
    const { callId, name, agent } = event;
    const shown = this.#open.get(callId);
    if (event.type === "approval_requested" || event.type === "answer_requested") {
      const more =
        event.type === "answer_requested" ? { needs: "answer" as const } : event.reason && { reason: event.reason };
      this.questions.set(callId, { call: { callId, name, input: event.input, agent, ...more }, seq: event.seq });
      // A guard may have changed the input, and the user has to see what will run.
      if (shown?.step === this.#step) yield this.#show(callId, name, event.input);
    } else if (event.type === "tool_progress") {
      if (shown) yield progress(callId, event.data);
      else if (agent === MAIN_AGENT) this.#earlyProgress.set(callId, event.data);
    } else if (event.type === "approval_decided") {
      this.questions.delete(callId);
      if (!event.allowed && this.#open.delete(callId)) yield { type: "tool-output-denied", toolCallId: callId };
      // This takes the buttons away. The client looks for the part in the current step only.
      else if (shown?.step === this.#step) yield this.#show(callId, name, event.input ?? shown.input);
    } else if (event.type === "tool_finished" || event.type === "task_finished") {
      this.questions.delete(callId);
      if (!shown) return;
      if ("background" in event && event.background) return yield progress(callId, null);
      this.#open.delete(callId);
      yield event.outcome === "ok" ? result(callId, outputOf(event.content)) : failure(callId, event.outcome);
    }
  }

  /** A subagent's calls get a part only when the run has ended with them waiting. */
  *showQuestions(): Generator<Chunk> {
    for (const { call } of this.questions.values())
      if (!this.#open.has(call.callId)) yield this.#show(call.callId, call.name, call.input);
  }

  /** For an answer, this is the chunk that makes the client call `onToolCall`. */
  ask(question: Question): Chunk {
    const { callId: toolCallId, name: toolName, input, needs } = question.call;
    return needs
      ? { type: "tool-input-available", toolCallId, toolName, input, providerExecuted: false }
      : { type: "tool-approval-request", toolCallId, approvalId: approvalId(question) };
  }

  #show(toolCallId: string, name: string, input: unknown): Chunk {
    this.#open.set(toolCallId, { name, input, step: this.#step });
    return { type: "tool-input-available", toolCallId, toolName: name, input, providerExecuted: true };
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
