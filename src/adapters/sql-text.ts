// How the SQL stores keep ids, labels and entries as text, and read them back.
import { entryProblem } from "../log/check-entry.js";
import type { Entry } from "../log/entries.js";
import type { SessionQuery, StoredSession, UnreadableSession } from "../sessions/backend.js";
import { corruptAt, messageOf } from "../util/errors.js";

/** A session, with the `body` of its last entry. */
export interface SessionRow {
  id: string;
  length: number;
  updated_at: string | number;
  title: string | null;
  tags: string[];
  body: string | null;
}

/** A database's text holds no NUL and no lone surrogate. A prefix stays a prefix when both are escaped. */
export const escape = (text: string): string =>
  // oxlint-disable-next-line no-control-regex
  text.replace(/[\\\0\ud800-\udfff]/g, (unit) => `\\${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const unescape = (text: string): string =>
  text.replace(/\\([\da-f]{4})/g, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));

export function toSession({ length, title, tags, body, ...row }: SessionRow): StoredSession {
  const id = unescape(row.id);
  const last = parseBody(id, length - 1, body);
  const problem = entryProblem(last, length - 1);
  if (problem) throw corruptAt(id, length - 1, problem);
  return { id, ...(title !== null && { title: unescape(title) }), tags: tags.map(unescape), last };
}

/** A page of sessions from the rows that `select` finds. Later rows take the places of those that cannot be read. */
export async function listSessions(
  select: (query: SessionQuery) => Promise<SessionRow[]>,
  query: SessionQuery,
  skip: (session: UnreadableSession) => void,
): Promise<StoredSession[]> {
  const rows = await select(query);
  const sessions = rows.flatMap((row) => {
    try {
      return toSession(row);
    } catch (error) {
      skip({ id: unescape(row.id), reason: messageOf(error) });
      return [];
    }
  });
  if (rows.length < query.limit || sessions.length === query.limit) return sessions;
  // A short page would pass for the last one.
  const after = { at: Number(rows.at(-1)!.updated_at), id: unescape(rows.at(-1)!.id) };
  return [
    ...sessions,
    ...(await listSessions(select, { ...query, limit: query.limit - sessions.length, after }, skip)),
  ];
}

export function parseBody(id: string, seq: number, body: string | null): Entry {
  if (body === null) throw corruptAt(id, seq, "its row is missing");
  try {
    return JSON.parse(body);
  } catch {
    throw corruptAt(id, seq, "it is not JSON");
  }
}
