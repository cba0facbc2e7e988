// A chat's messages, built from the same chunks that a browser would have got live.
import type { RewoundRange } from "../log/fold.js";
import { rewoundBy } from "../sessions/rewind.js";
import type { Session } from "../sessions/session.js";
import type { Chat } from "./options.js";
import type { Chunk, Part, UiMessage } from "./protocol.js";
import { ReplyWriter } from "./reply-writer.js";
import { replyId, roundSplitter, userMessageId, type Round } from "./rounds.js";
import { hasDied } from "./stream-reply.js";
import { partsFrom } from "./user-parts.js";

export async function historyOf(chat: Chat): Promise<UiMessage[]> {
  const { session } = chat.agent;
  const { rounds, length } = await readRounds(session);
  // Imported `messages` are not shown: they may hold instructions that are not for the user.
  const messages: UiMessage[] = [];
  for (const round of rounds) {
    const writer = new ReplyWriter(chat);
    const chunks = round.entries.flatMap((entry) => writer.write(entry));
    const isRunning = !writer.ending && round === rounds.at(-1) && !(await hasDied(session, length));
    for await (const chunk of writer.close(0, isRunning ? "running" : "interrupted")) chunks.push(chunk);
    messages.push(
      { id: userMessageId(round), role: "user", parts: partsFrom(round.prompt.content) },
      messageFrom(replyId(round), chunks),
    );
  }
  return messages;
}

/** The log is never in memory whole. A rewind comes after what it takes back, so a pass that finds a new one is made again. */
async function readRounds(session: Session, known: RewoundRange[] = []): Promise<{ rounds: Round[]; length: number }> {
  let splitter: ReturnType<typeof roundSplitter> | undefined = roundSplitter(known);
  const rewound: RewoundRange[] = [];
  let length = 0;
  for await (const entry of session.entries(0)) {
    if (rewound.push(...rewoundBy(entry)) > known.length) splitter = undefined;
    splitter?.add(entry);
    length++;
  }
  return splitter ? { rounds: splitter.rounds, length } : readRounds(session, rewound);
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
