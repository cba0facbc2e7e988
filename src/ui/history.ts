// A chat's messages, built from the same chunks that a browser would have got live.
import type { RewoundRange } from "../log/fold.js";
import { rewoundBy } from "../sessions/rewind.js";
import type { Session } from "../sessions/session.js";
import { AgentError } from "../util/errors.js";
import type { Chat } from "./options.js";
import type { Chunk, Part, UiMessage } from "./protocol.js";
import type { Page } from "./read-request.js";
import { ReplyWriter } from "./reply-writer.js";
import { outOfDate } from "./responses.js";
import { isFromUser, isShown, MADE_ID, replyId, roundSplitter, userMessageId, type Round } from "./rounds.js";
import { hasDied } from "./stream-reply.js";
import { partsFrom } from "./user-parts.js";

export async function historyOf(chat: Chat, page: Page): Promise<UiMessage[]> {
  const { session } = chat.agent;
  const { shown, last, length } = await readPage(session, page);
  // Imported `messages` are not shown: they may hold instructions that are not for the user.
  const messages: UiMessage[] = [];
  for (const round of shown) {
    const writer = new ReplyWriter(chat, round);
    const chunks = await writer.catchUp(round);
    const isRunning = !writer.ending && round === last && !(await hasDied(session, length));
    for await (const chunk of writer.close(0, isRunning ? "running" : "interrupted")) chunks.push(chunk);
    if (isFromUser(round)) messages.push({ id: userMessageId(round), role: "user", parts: partsFrom(round.prompt) });
    messages.push(messageFrom(replyId(round), chunks));
  }
  return messages;
}

/** Silent rounds do not count, so the search goes further back until the page is full. */
async function readPage(
  session: Session,
  { limit, before }: Page,
): Promise<{ shown: Round[]; last?: Round; length: number }> {
  const end = before === undefined ? undefined : await seqOf(session, before);
  for (let count = limit; ; count *= 4) {
    const prompts = count === Infinity ? [] : await session.prompts({ limit: count, before: end });
    const from = prompts.length < count ? 0 : prompts.at(-1)!.seq;
    // The read goes on to the end of the log, where a call of this page may have got its result.
    const { rounds, length } = await readRounds(session, from);
    const shown = rounds.filter((round) => round.prompt.seq < (end ?? Infinity) && isShown(round)).slice(-limit);
    if (shown.length === limit || from === 0) return { shown, last: rounds.at(-1), length };
  }
}

/** A seq just past the round before the one that has this message. */
async function seqOf(session: Session, messageId: string): Promise<number> {
  const seq = MADE_ID.exec(messageId)?.[1];
  if (seq) return Number(seq);
  const [earlier] = await session.prompts({ limit: 1, before: messageId }).catch((error: unknown) => {
    throw error instanceof AgentError && error.code === "misuse" ? outOfDate() : error;
  });
  return (earlier?.seq ?? -1) + 1;
}

/** The log is never in memory whole. A rewind comes after what it takes back, so a pass that finds a new one is made again. */
async function readRounds(
  session: Session,
  from: number,
  known: RewoundRange[] = [],
): Promise<{ rounds: Round[]; length: number }> {
  let splitter: ReturnType<typeof roundSplitter> | undefined = roundSplitter(known);
  const rewound: RewoundRange[] = [];
  let length = 0;
  for await (const entry of session.entries(from)) {
    if (rewound.push(...rewoundBy(entry)) > known.length) splitter = undefined;
    splitter?.add(entry);
    length = entry.seq + 1;
  }
  return splitter ? { rounds: splitter.rounds, length } : readRounds(session, from, rewound);
}

/** Stored entries give no chunk that takes another back, so this is only the simple half of what the client does. */
function messageFrom(id: string, chunks: readonly Chunk[]): UiMessage {
  const message: UiMessage = { id, role: "assistant", parts: [] };
  const byId = new Map<string, Part>();
  function update(key: string, fields: Partial<Part>): void {
    if (!byId.has(key)) message.parts.push(byId.set(key, { type: "" }).get(key)!);
    Object.assign(byId.get(key)!, fields);
  }
  for (const chunk of chunks) {
    if (chunk.type === "start-step") message.parts.push({ type: "step-start" });
    else if (chunk.type === "finish") message.metadata = chunk.messageMetadata;
    else if (chunk.type === "source-url" || "data" in chunk) message.parts.push({ ...chunk });
    else if ("delta" in chunk) {
      const key = `words ${chunk.id}`;
      const text = `${byId.get(key)?.text ?? ""}${chunk.delta}`;
      update(key, { type: chunk.type === "text-delta" ? "text" : "reasoning", text, state: "done" });
    } else if ("toolCallId" in chunk) {
      const { type, ...fields } = chunk;
      update(chunk.toolCallId, { output: undefined, preliminary: undefined, ...toolFields(chunk, fields) });
    }
  }
  return message;
}

function toolFields(chunk: Extract<Chunk, { toolCallId: string }>, fields: object): Partial<Part> {
  const state = chunk.type.slice("tool-".length);
  if ("toolName" in chunk) return { ...fields, type: `tool-${chunk.toolName}`, toolName: undefined, state };
  if ("approvalId" in chunk) return { state: "approval-requested", approval: { id: chunk.approvalId } };
  if (chunk.type === "tool-output-denied") return { state, approval: { id: chunk.toolCallId, approved: false } };
  return { ...fields, state };
}
