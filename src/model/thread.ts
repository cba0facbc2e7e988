import type { Message } from "../log/messages.js";
import { threadFault } from "./faults.js";
import type { Reply } from "./reply.js";
import type { Request } from "./request.js";

const BETA = "message-threads-2026-08-12";
/** The server goes on from these with no new message. */
const RESUMED_BY_SERVER = ["pause_turn", "compaction"];
/** Threads lost in a row, after which each turn would only cost two requests. */
const MOST_LOSSES = 2;

/** What the server holds of one agent's history, so that only the rest is uploaded. In any doubt it holds nothing. */
export class Thread {
  #held: { reply: Pick<Reply, "id" | "stopReason">; history: readonly Message[]; length: number } | undefined;
  #sent: "create" | "continue" | undefined;
  #losses = 0;
  #isOff = false;

  /** Cuts a request down to what the server lacks. A rewrite makes `history` another array. */
  shorten(request: Request, history: readonly Message[]): Request {
    const held = this.#held;
    // However this attempt ends, the server's thread has moved on.
    this.#held = this.#sent = undefined;
    if (this.#isOff) return request;
    const betas = [...new Set([...(request.betas ?? []), BETA])];
    if (
      held?.history !== history ||
      !(history.length > held.length || RESUMED_BY_SERVER.includes(held.reply.stopReason))
    ) {
      this.#sent = "create";
      return { ...request, betas, thread: { type: "create" } };
    }
    this.#sent = "continue";
    const { system, tools, messages, ...fields } = request;
    const thread = { type: "continue", previous_message_id: held.reply.id } as const;
    return { ...fields, betas, thread, messages: messages.slice(held.length) };
  }

  /** `history` now ends with this reply. */
  advance(reply: Reply, history: readonly Message[]): void {
    if (this.#sent === "continue") this.#losses = 0;
    // The server does not keep what a fallback model wrote.
    const isFallback = reply.usage.iterations?.some(({ type }) => type === "fallback_message");
    if (!this.#sent || !reply.id || isFallback || !reply.isVerbatim) return;
    this.#held = { reply: { id: reply.id, stopReason: reply.stopReason }, history, length: history.length };
  }

  /** Whether the error was the thread's, so that sending the whole history will cure it. */
  recoversFrom(error: unknown): boolean {
    const fault = this.#sent && threadFault(error);
    if (!fault) return false;
    this.#isOff = fault === "unsupported" || this.#sent === "create" || ++this.#losses >= MOST_LOSSES;
    return true;
  }
}
