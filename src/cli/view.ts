// `fuseloop view`: writes a session's trace page to a file.
import { realpath, stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { getSystemErrorMap } from "node:util";
import type { Entry } from "../log/entries.js";
import { OWNER_ONLY, replaceFile, unlessMissing } from "../node/files.js";
import { quoteIfOdd } from "../node/terminal.js";
import type { Invocation } from "./flags.js";
import { tracePage } from "./page/index.js";
import { findSession, rethrowUnlessCorrupt } from "./sessions.js";

/** Matches the name of a log, labels or lock file, so that the page overwrites none in any store. */
const STORE_FILE = /_[0-9a-f]{32}\.(jsonl|labels\.json)$|^\.(labels|tags)\.lock$/i;

export async function view({ store, operands: [id = ""], flags: { out = "" }, output }: Invocation): Promise<void> {
  const found = await findSession(store, id);
  let { damage } = found;
  const entries: Entry[] = [];
  try {
    for await (const entry of found.session.entries(0)) entries.push(entry);
  } catch (error) {
    damage = rethrowUnlessCorrupt(error);
  }
  if (damage && entries.length === 0) throw damage;

  const page = await tracePage({ id, title: found.info?.title, isDamaged: damage !== undefined }, entries);
  const path = resolve(out);
  await writePage(path, page).catch(({ errno, message }: NodeJS.ErrnoException) => {
    // The system's own message names the temporary file.
    throw new Error(`Cannot write ${path}: ${getSystemErrorMap().get(errno ?? 0)?.[1] ?? message}.`);
  });
  await output.printResult({ id, out: path }, `Wrote ${quoteIfOdd(path)}`);
  if (damage) throw damage;
}

/** The page holds all that the log does, so it is as private. */
async function writePage(path: string, page: string): Promise<void> {
  const target = (await unlessMissing(realpath(path))) ?? path;
  if ([path, target].some((name) => STORE_FILE.test(basename(name)))) throw new Error("it is a file of a store");
  // Renaming over a device or a pipe would replace it.
  if ((await unlessMissing(stat(path)))?.isFile() === false) throw new Error("it is not a regular file");
  await replaceFile(target, page, OWNER_ONLY);
}
