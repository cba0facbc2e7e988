// Names and reads the two files of a session: its log, and its labels, which alone hold the id in full.
import { createHash } from "node:crypto";
import { open, readFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Entry } from "../../log/entries.js";
import { areLabels, type SessionLabels } from "../../sessions/backend.js";
import { AgentError, messageOf } from "../../util/errors.js";
import { OWNER_ONLY, replaceFile, unlessMissing } from "../files.js";
import { LogFile } from "./log-file.js";

export const LOG = ".jsonl";
export const LABELS = ".labels.json";
/** It asks the session's writer to stop, and is there until that writer closes. */
export const STOP = ".stop";
/** A session's own lock may be held by a run, so changes of labels share this one. */
export const LABELS_LOCK = ".labels.lock";
const BASE_NAME = /^[a-z0-9-]*_[0-9a-f]{32}(?=\.)/;

const ANY_SESSION = `*_${"[0-9a-f]".repeat(32)}`;
export const GIT_PATTERNS = [...[LOG, `${LABELS}*`, STOP].map((suffix) => ANY_SESSION + suffix), LABELS_LOCK];

export type Labels = SessionLabels & { id: string };

/** The start of a file's name. An id that starts with a prefix keeps doing so in this form. */
export const readablePart = (id: string): string =>
  id
    .slice(0, 60)
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-")
    .replace(/^-/, "");

/** Unique by its hash, also where the file system ignores case. UTF-8 would merge lone surrogates. */
export const fileName = (id: string): string =>
  `${readablePart(id)}_${createHash("sha256").update(id, "utf16le").digest("hex").slice(0, 32)}`;

export const isLogFile = (name: string): boolean => BASE_NAME.test(name) && name.replace(BASE_NAME, "") === LOG;

/** `base`, here and below, is the path of a session's files without their suffix. */
export async function readLast(base: string): Promise<Entry | undefined> {
  const handle = await unlessMissing(open(base + LOG));
  const last = await (handle && new LogFile(handle, base + LOG).last().finally(() => handle.close()));
  return last?.entry;
}

export async function readLabels(base: string): Promise<Labels | undefined> {
  const bytes = await unlessMissing(readFile(base + LABELS));
  if (!bytes) return undefined;
  try {
    const { id, title, tags } = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes)) as Labels;
    if (typeof id !== "string" || fileName(id) !== basename(base)) throw new Error('"id" does not fit the file name');
    if (!areLabels({ title, tags })) throw new Error('"title" must be a string, and "tags" a list of strings');
    return { id, title, tags };
  } catch (cause) {
    const remedy = "Mend it, or delete it and lose only the title and tags.";
    throw new AgentError("corrupt", `${base + LABELS} cannot be read: ${messageOf(cause)}. ${remedy}`, { cause });
  }
}

export const writeLabels = (base: string, labels: Labels): Promise<void> =>
  replaceFile(base + LABELS, `${JSON.stringify(labels)}\n`, OWNER_ONLY);
