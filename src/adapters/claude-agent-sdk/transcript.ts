// Rebuilds the conversation's messages from the Agent SDK's events.
import type { SDKAssistantMessage, SDKCompactBoundaryMessage, SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import {
  blocksOf,
  message,
  textOf,
  withoutThinking,
  type Block,
  type Message,
  type ResultBlock,
} from "../../messages/messages.js";
import { normalizeHistory } from "../../messages/normalize.js";
import type { Prompt } from "../../options/options.js";

/** The SDK sends each block of a reply on its own, and a tool's result may come between two of them. */
interface Piece {
  uuid?: string;
  replyId?: string;
  blocks: Block[];
}

/** The SDK reports its own errors as replies from a model named "<synthetic>". */
export const isFromModel = (reply: SDKAssistantMessage): boolean => reply.message.model !== "<synthetic>";

export const resultsIn = (event: SDKMessage): ResultBlock[] =>
  event.type === "user" ? blocksOf(event.message as Message).filter((block) => block.type === "tool_result") : [];

/** True for replies and good results. After an interrupt the SDK reports calls as "rejected" that may have run. */
export function isReplyOrGoodResult(event: SDKMessage): boolean {
  if (event.type !== "user") return event.type === "assistant";
  return blocksOf(event.message as Message).every((block) => block.type === "tool_result" && !block.is_error);
}

/** The SDK's context, rebuilt from what it reports. */
export class Transcript {
  /** The model's latest text. */
  text = "";
  #pieces: Piece[];
  /** What a compaction kept. It goes after the summary, which comes next. */
  #kept: Piece[] = [];

  constructor(prompt: Prompt) {
    this.#pieces = [{ blocks: blocksOf({ role: "user", content: prompt } as Message) }];
  }

  add(event: SDKMessage): void {
    if (event.type === "assistant" && isFromModel(event)) this.#addReply(event);
    else if (event.type === "system" && event.subtype === "compact_boundary") this.#compact(event);
    else if (event.type === "user") {
      this.#pieces.push({ uuid: event.uuid, blocks: blocksOf(event.message as Message) }, ...this.#kept.splice(0));
    }
  }

  /** Without thinking, which is signed against the SDK's system prompt and so is valid nowhere else. */
  messages(): Message[] {
    const turns = new Map<unknown, Message>();
    for (const piece of this.#pieces) {
      const earlier = turns.get(piece.replyId ?? piece);
      const blocks = [...(earlier ? blocksOf(earlier) : []), ...piece.blocks];
      turns.set(piece.replyId ?? piece, message(piece.replyId ? "assistant" : "user", blocks));
    }
    return normalizeHistory(withoutThinking([...turns.values()]));
  }

  #addReply({ uuid, message: { id, content }, supersedes }: SDKAssistantMessage): void {
    if (supersedes) this.#pieces = this.#pieces.filter((piece) => !supersedes.some((old) => old === piece.uuid));
    this.#pieces.push({ uuid, replyId: id, blocks: content as Block[] });
    const replyText = textOf(this.#pieces.flatMap((piece) => (piece.replyId === id ? piece.blocks : [])));
    if (replyText.trim()) this.text = replyText;
  }

  #compact({ compact_metadata }: SDKCompactBoundaryMessage): void {
    const kept = new Set<string | undefined>(compact_metadata.preserved_messages?.uuids);
    this.#kept = this.#pieces.splice(0).filter((piece) => kept.has(piece.uuid));
  }
}
