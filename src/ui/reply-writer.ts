// Turns the events of a round into the chunks of its assistant message. History and live streams both go through it.
import type { Call } from "../log/calls.js";
import { MAIN_AGENT, rootCallId, type RunEnded } from "../log/entries.js";
import type { AgentEvent } from "../log/events.js";
import { applyEntry, newFold } from "../log/fold.js";
import { textBlock, type Block } from "../messages/messages.js";
import { finalTool } from "../tools/output.js";
import { toJson } from "../tools/render.js";
import { CallParts, type Question } from "./call-parts.js";
import { Draft } from "./draft.js";
import type { Chat } from "./options.js";
import type { ChatMetadata, Chunk } from "./protocol.js";
import { isFromUser, type Round } from "./rounds.js";
import { partsFrom } from "./user-parts.js";

const FINISH_REASONS: Partial<Record<ChatMetadata["status"], string>> = {
  done: "stop",
  paused: "tool-calls",
  limit: "length",
  refused: "content-filter",
  failed: "error",
  interrupted: "error",
};

export const startChunk = (messageId: string): Chunk => ({
  type: "start",
  messageId,
  messageMetadata: { status: "running", waitingForOthers: [], seq: null },
});

export const finishChunk = (messageMetadata: ChatMetadata): Chunk & { type: "finish" } => ({
  type: "finish",
  finishReason: FINISH_REASONS[messageMetadata.status] ?? "other",
  messageMetadata,
});

/** The reasons for other endings speak of budgets, hosts and errors, and stay on the server. */
export function describeEnding(ending: { status: ChatMetadata["status"] } & Partial<ChatMetadata>): ChatMetadata {
  const { status, limit, reason } = ending;
  return { status, waitingForOthers: [], ...(limit && { limit }), ...(status === "refused" && { reason }) };
}

/** The calls of a round that wait, and how it ended. */
export function stateOf(chat: Chat, round: Round): Pick<ReplyWriter, "questions" | "ending"> {
  const writer = new ReplyWriter(chat, round);
  for (const entry of round.entries) writer.write(entry);
  return writer;
}

export class ReplyWriter {
  /** Undefined while a run is at work on the round, or after it has died. */
  ending: RunEnded | undefined;
  readonly #chat: Chat;
  readonly #draft: Draft;
  readonly #fold = newFold();
  readonly #calls = new CallParts(this.#fold);
  readonly #sources = new Set<string>();
  /** The reasoning about a notification may quote it. */
  readonly #showsReasoning: boolean;
  #nextSeq = 0;

  constructor(chat: Chat, round: Round) {
    this.#showsReasoning = isFromUser(round);
    this.#chat = chat;
    this.#draft = new Draft(chat.settings.aiSdk >= 7);
  }

  get questions(): Question[] {
    return this.#calls.questions;
  }

  /** The chunks of a round's stored entries, without the first `seen` of the log. */
  async catchUp({ entries }: Round, seen = 0): Promise<Chunk[]> {
    const chunks = entries.flatMap((entry) => this.write(entry).filter(() => entry.seq >= seen));
    // The reply may have gone on past the question of a background subagent, whose part a later chunk cannot change.
    for (const { call } of this.questions) {
      const part = chunks.findLast((chunk) => "input" in chunk && chunk.toolCallId === call.callId);
      if (part && call.agent !== MAIN_AGENT && (await this.#chat.maySettle(call)))
        Object.assign(part, { input: call.input });
    }
    return chunks;
  }

  write(event: AgentEvent): Chunk[] {
    const chunks: Chunk[] = [];
    // A subagent that an earlier round started is shown there.
    const root = rootCallId(event.agent);
    if (root !== undefined && !this.#fold.conversations.get(MAIN_AGENT)!.calls.has(root)) return chunks;
    for (const chunk of this.#chunksOf(event, ("seq" in event && applyEntry(this.#fold, event)) || [])) {
      if (chunk.type === "start-step") this.#calls.startStep();
      if (this.#showsReasoning || !chunk.type.startsWith("reasoning")) chunks.push(chunk);
    }
    if (!("seq" in event)) return chunks;
    this.#nextSeq = event.seq + 1;
    // A warning's message is written for the developer.
    for (const { code } of event.warnings ?? []) chunks.push({ type: "data-warning", data: { code } });
    return chunks;
  }

  /**
   * Questions are put only here, so that a replay does not ask again what has been answered. `seen` is how much of the log
   * the browser's message holds, and `otherwise` the status if the log has no ending.
   */
  async *close(seen: number, otherwise: ChatMetadata["status"]): AsyncGenerator<Chunk, ChatMetadata> {
    const { ending } = this;
    const metadata = { ...describeEnding(ending ?? { status: otherwise }), seq: this.#nextSeq };
    // A run also pauses for the calls of other rounds.
    if (metadata.status === "paused" && this.questions.length === 0) metadata.status = "done";
    if (this.#calls.withdrawn.length > 0) metadata.withdrawn = this.#calls.withdrawn;
    yield* this.#draft.discard();
    if (ending) yield* this.#calls.showQuestions();
    for (const question of ending ? this.questions : []) {
      if (!(await this.#chat.maySettle(question.call))) metadata.waitingForOthers.push(question.call.callId);
      else if (question.seq >= seen) yield* this.#calls.ask(question);
    }
    if (ending?.answer !== undefined && this.#nextSeq > seen)
      yield { type: "data-output", data: await this.#outputOf(ending.answer) };
    yield finishChunk(metadata);
    return metadata;
  }

  *#chunksOf(event: AgentEvent, calls: Call[]): Generator<Chunk> {
    if ("callId" in event && event.type !== "tool_input_streamed") return yield* this.#calls.apply(event, calls[0]);
    if (event.agent !== MAIN_AGENT) return;
    switch (event.type) {
      case "text_streamed":
        return yield* this.#draft.write("text", event.text);
      case "thinking_streamed":
        return yield* this.#draft.write("reasoning", event.text);
      case "tool_input_streamed":
        return yield* this.#draft.writeInput(event.callId, event.name, event.json);
      case "reply_received":
        yield* this.#draft.confirm(event.content, (block) => this.#calls.showBlock(block, calls));
        return yield* this.#sourcesOf(event.content);
      case "reply_discarded":
        if (event.trial) return;
        this.#calls.forgetEarlyProgress();
        // What the user was reading when the run was stopped stays on the screen.
        return yield* event.text ? this.#draft.confirm([textBlock(event.text)], () => []) : this.#draft.discard();
      case "message_added":
        if (event.source === "steer") yield { type: "data-steering", data: { parts: partsFrom(event) } };
        return;
      case "run_started":
        this.ending = undefined;
        return yield* this.#draft.discard();
      case "run_ended":
        this.ending = event;
        yield* this.#draft.discard();
        return yield* this.#calls.showQuestions();
    }
  }

  *#sourcesOf(content: readonly Block[]): Generator<Chunk> {
    for (const citation of content.flatMap((block) => (block.type === "text" && block.citations) || [])) {
      if (!("url" in citation) || this.#sources.has(citation.url)) continue;
      const { url, title } = citation;
      this.#sources.add(url);
      yield { type: "source-url", sourceId: url, url, ...(title && { title }) };
    }
  }

  /** The log has the answer as the model sent it. One that today's schema no longer accepts is shown that way. */
  async #outputOf(answer: unknown): Promise<unknown> {
    const { output } = this.#chat.agent;
    const parsed = output && (await (await finalTool(output)).parse(answer));
    return parsed && parsed.problem === undefined ? toJson(parsed.value) : answer;
  }
}
