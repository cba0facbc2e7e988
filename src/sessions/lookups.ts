// Answers from the end of a log what its last entry does not say: which prompts it has, and which calls wait.
import { MAIN_AGENT, opensRound, type Entry, type MessageAdded } from "../log/entries.js";
import { asPending, conversationOf, openCallsBelow, rootCallOf } from "../log/fold.js";
import { Log } from "../log/log.js";
import type { Block } from "../messages/messages.js";
import { misuse, type AgentError } from "../util/errors.js";
import { checkShape, isText, shape, wholeNumber } from "../util/shapes.js";
import type { PendingCall } from "../util/work.js";
import type { Session } from "./session.js";

export interface PromptsOptions {
  /** Default 50. */
  limit?: number;
  /** Only those before this one: its `promptId`, or its `seq`. */
  before?: string | number;
}

/** A prompt or a notification, as it was logged. */
export interface SessionPrompt {
  /** What `rewind` takes. Left out if the run was given none. */
  promptId?: string;
  seq: number;
  /** Milliseconds since 1970. */
  at: number;
  content: Block[];
  /** The words are the host's, not the user's. */
  notification?: true;
}

const BEFORE = shape("a `promptId` or a `seq`", (value) => isText(value) || Number.isSafeInteger(value));
/** A guess, which sets only how far back the first read begins. */
const ENTRIES_PER_PROMPT = 8;

const isPrompt = (entry: Entry): entry is Entry & MessageAdded =>
  entry.agent === MAIN_AGENT && entry.type === "message_added" && opensRound(entry);

export async function listPrompts(session: Session, options: PromptsOptions): Promise<SessionPrompt[]> {
  checkShape("session.prompts", options, { limit: wholeNumber(1), before: BEFORE });
  const seqs = await findPage(session, options);
  const page: SessionPrompt[] = [];
  if (seqs.length === 0) return page;
  const wanted = new Set(seqs);
  for await (const entry of session.entries(seqs[0]!)) {
    if (!wanted.delete(entry.seq) || !isPrompt(entry)) continue;
    const { promptId, seq, at, content, notification } = entry;
    page.push({ ...(promptId !== undefined && { promptId }), seq, at, content, ...(notification && { notification }) });
    if (wanted.size === 0) break;
  }
  return page.reverse();
}

/** Reads more and more of the log's end, and holds no content. A rewind follows what it takes back, so none is missed. */
async function findPage(session: Session, { limit = 50, before = Infinity }: PromptsOptions): Promise<number[]> {
  const last = (await session.lastEntry())?.seq ?? 0;
  const start = isText(before) ? last : Math.min(before, last);
  for (let back = limit * ENTRIES_PER_PROMPT; ; back *= 4) {
    const from = Math.max(0, start - back);
    const found: { seq: number; promptId?: string }[] = [];
    for await (const entry of session.entries(from)) {
      if (isPrompt(entry)) found.push({ seq: entry.seq, promptId: entry.promptId });
      while (entry.type === "session_rewound" && (found.at(-1)?.seq ?? -1) >= entry.to) found.pop();
    }
    const end = isText(before) ? found.find(({ promptId }) => promptId === before)?.seq : before;
    if (end === undefined && from === 0)
      throw misuse(`session.prompts: \`before\` is not the \`promptId\` of a prompt in session "${session.id}".`);
    const seqs = found.flatMap(({ seq }) => (seq < (end ?? 0) ? seq : [])).slice(-limit);
    if (seqs.length === limit || from === 0) return seqs;
  }
}

/** A run that has not ended may be asking `onApproval` about its reply's calls, so there only detached calls count. */
export async function waitingCalls(session: Session): Promise<PendingCall[]> {
  const log = new Log();
  try {
    await log.open({
      id: session.id,
      // Nothing is appended, so the session is not locked.
      open: async () => ({ append: async () => {}, close: async () => {} }),
      entries: (from) => session.entries(from),
      lastEntry: () => session.lastEntry(),
    });
  } catch (error) {
    // Damage is for a reader of the log to report, and must not fail a whole list.
    if ((error as AgentError).code === "corrupt") return [];
    throw error;
  }
  const { fold } = log;
  const hasEnded = conversationOf(fold, MAIN_AGENT).runSeq === undefined;
  return openCallsBelow(fold)
    .filter((call) => call.waitsFor && (hasEnded || rootCallOf(fold, call).standIn !== undefined))
    .map(asPending);
}
