// Records which snapshot belongs to which call, in one file for each run. A fork shares the runs that it copied.
import { appendFile, mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join, relative } from "node:path";
import { MAIN_AGENT, type Entry } from "../../log/entries.js";
import type { Session } from "../../sessions/session.js";
import type { AgentError } from "../../util/errors.js";
import { attempt } from "../../util/text.js";
import { hashOf, OWNER_ONLY, replaceFile, unlessMissing } from "../files.js";
import { JOURNALS } from "../store/own-files.js";
import type { ShadowGit } from "./shadow-git.js";

export interface Mark {
  snapshot: string;
  session: string;
  /** Left out for a prompt or steering. */
  callId?: string;
  phase: "prompt" | "before" | "after";
  /** The `seq` of the prompt. For a call, that of the log's last entry when the snapshot was asked for. */
  seen: number;
}

/** A rewind that changed files: the log's last entry at that time, and the prompt that it went back to. */
export interface FilesRewound {
  session: string;
  last: Pick<Entry, "seq" | "at">;
  before?: string;
}

const CHANGES = "changes.jsonl";

export const startsRun = ({ type, agent }: Entry): boolean => type === "run_started" && agent === MAIN_AGENT;

export class Journal {
  /** Where the runs that work in the directory announce themselves. */
  readonly runs: string;
  readonly #folder: string;

  constructor({ directory, gitDir }: ShadowGit) {
    // One git directory may serve several directories. The name holds if a project is moved with its git directory.
    const name = hashOf(relative(gitDir, directory)).slice(0, 16);
    this.#folder = join(gitDir, JOURNALS, name);
    this.runs = join(gitDir, "runs", name);
  }

  add(run: Entry, mark: Mark): Promise<void> {
    return this.#append(fileOf(run), mark);
  }

  /** Saves the id that undoes a rewind, for a person to find if the process dies before `rewind` returns it. */
  addRewind(session: string, saved: string): Promise<void> {
    return this.#append("rewinds.jsonl", { time: new Date().toISOString(), session, saved });
  }

  addChange(change: FilesRewound): Promise<void> {
    return this.#append(CHANGES, change);
  }

  async lastChange(session: string): Promise<FilesRewound | undefined> {
    return (await read<FilesRewound>(join(this.#folder, CHANGES))).findLast((change) => change.session === session);
  }

  /** The snapshots of one run, in the order that they were taken. */
  async marks(run: Entry, session: string): Promise<Mark[]> {
    const marks = await read<Mark>(join(this.#folder, fileOf(run)));
    // Two sessions can start in the same millisecond. A fork has no marks of its own for a run that it copied.
    const owner = marks.some((mark) => mark.session === session) ? session : marks[0]?.session;
    return marks.filter((mark) => mark.session === owner);
  }

  /** Removes a session's records. Any of the `others` that is a fork of it first gets those of the entries that it copied. */
  async remove(session: string, others: readonly Session[]): Promise<void> {
    const names = ((await unlessMissing(readdir(this.#folder))) ?? []).filter((name) => name.endsWith(".jsonl"));
    const seqOf = (name: string): number => Number(/^\d+-(\d+)/.exec(name)?.[1] ?? -1);
    // A session that lacks one run lacks the later ones too, until the log is deleted and begun again.
    let [forks, lastSeq] = [new Set(others), -1];
    for (const name of names.sort((a, b) => (parseInt(a) || 0) - (parseInt(b) || 0) || seqOf(a) - seqOf(b))) {
      const path = join(this.#folder, name);
      const records = await read<Mark>(path);
      const own = records.filter((record) => record.session === session);
      if (own.length === 0) continue;
      const rest = records.filter((record) => record.session !== session);
      if (seqOf(name) <= lastSeq) forks = new Set(others);
      lastSeq = seqOf(name);
      const inherited: Mark[][] = [];
      for (const other of seqOf(name) < 0 ? [] : forks) {
        if (rest.some((mark) => mark.session === other.id)) continue;
        const end = await endOfRun(other, name, seqOf(name)).catch(unlessCorrupt);
        if (end === undefined) forks.delete(other);
        else inherited.push(marksUpTo(own, end).map((mark) => ({ ...mark, session: other.id })));
      }
      const kept = [...rest, ...inherited.sort((a, b) => b.length - a.length).flat()];
      await (kept.length > 0 ? replaceFile(path, kept.map(lineOf).join("")) : rm(path));
    }
  }

  /** The snapshots that any record names, of any directory that shares the git directory. */
  async snapshotsInUse(): Promise<Set<string>> {
    const [ids, journals] = [new Set<string>(), join(this.#folder, "..")];
    for (const name of await readdir(journals, { recursive: true }))
      if (name.endsWith(".jsonl"))
        for (const { snapshot, saved } of await read<{ snapshot?: string; saved?: string }>(join(journals, name)))
          if (snapshot ?? saved) ids.add((snapshot ?? saved)!);
    return ids;
  }

  async #append(file: string, record: object): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await appendFile(join(this.#folder, file), lineOf(record), { mode: OWNER_ONLY });
  }
}

const fileOf = ({ at, seq }: Entry): string => `${at}-${seq}.jsonl`;

/** The newline comes first, so that a line torn by a crash does not spoil the next. */
const lineOf = (record: object): string => `\n${JSON.stringify(record)}`;

async function read<T>(path: string): Promise<T[]> {
  const text = (await unlessMissing(readFile(path, "utf8"))) ?? "";
  return text.split("\n").flatMap((line) => attempt(() => JSON.parse(line) as T) ?? []);
}

/** A damaged log cannot be rewound, so it needs no snapshots. */
const unlessCorrupt = (error: AgentError): Promise<undefined> | undefined =>
  error.code === "corrupt" ? undefined : Promise.reject(error);

/** The `seq` of the last entry that a session has of the run with this file, if it has the run at all. */
async function endOfRun(session: Session, file: string, start: number): Promise<number | undefined> {
  let end: number | undefined;
  for await (const entry of session.entries(start)) {
    if (entry.seq === start ? !startsRun(entry) || fileOf(entry) !== file : startsRun(entry)) break;
    end = entry.seq;
  }
  return end;
}

/** The snapshot before the next call counts too, since it shows the directory as the last entry left it. */
const marksUpTo = (marks: readonly Mark[], end: number): Mark[] =>
  marks.filter(({ seen, phase }, index) => seen <= end || (phase === "before" && (marks[index - 1]?.seen ?? 0) <= end));
