// The parts of the AI SDK's UI messages, and of their stream, that the handler uses. Versions 6 and 7 share them.
import type { LimitName, RunResult } from "../util/work.js";

/** The `metadata` of an assistant message. */
export interface ChatMetadata {
  /** `interrupted` means that the run's process died, and `paused` that a call of this message waits. */
  status: RunResult["status"] | "running" | "failed" | "interrupted";
  /** The ids of this message's calls that wait for someone other than the chat's user. */
  waitingForOthers: string[];
  /** The ids of its calls that nobody decided or answered, because a new message, a stop or the model took them back. */
  withdrawn?: string[];
  /** With the status `limit`: which one. */
  limit?: LimitName;
  /** With the status `refused`: why. */
  reason?: string;
  /** How much of the log the message holds, or null while it streams. The browser sends it back, and the stream goes on from there. */
  seq?: number | null;
}

export interface Part {
  type: string;
  [field: string]: unknown;
}

export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  parts: Part[];
  metadata?: ChatMetadata;
}

/** Marks a part that the client cannot remove. */
export const DISCARDED = { providerMetadata: { fuseloop: { discarded: true } } };

/** Unless `providerExecuted` is true, the client takes the call for one that the browser has to run. */
interface AboutCall {
  toolCallId: string;
  providerExecuted: boolean;
}

export type Chunk =
  | { type: "start"; messageId: string; messageMetadata: ChatMetadata }
  | { type: "finish"; finishReason: string; messageMetadata: ChatMetadata }
  | { type: "error"; errorText: string }
  /** Only version 7 knows `reset-step`. It is an error in version 6. */
  | { type: "start-step" | "reset-step" }
  | { type: "text-start" | "reasoning-start" | "text-end" | "reasoning-end"; id: string }
  | { type: "text-delta" | "reasoning-delta"; id: string; delta: string }
  | { type: "source-url"; sourceId: string; url: string; title?: string }
  | { type: "data-warning" | "data-output" | "data-steering"; data: unknown }
  | (AboutCall & { type: "tool-input-start"; toolName: string })
  | { type: "tool-input-delta"; toolCallId: string; inputTextDelta: string }
  | (AboutCall & { type: "tool-input-available"; toolName: string; input: unknown })
  | { type: "tool-approval-request"; toolCallId: string; approvalId: string }
  | (AboutCall & { type: "tool-output-available"; output: unknown; preliminary?: true })
  | (AboutCall & { type: "tool-output-error"; errorText: string })
  | { type: "tool-output-denied"; toolCallId: string };
