// Reads and edits the two files of the notes, one change at a time.
import { mkdir, rm } from "node:fs/promises";
import { dirname } from "node:path";
import pLimit from "p-limit";
import { AgentError, messageOf } from "../../util/errors.js";
import { readText, replaceFile } from "../files.js";
import { whileLockedIfAble } from "../checkpoints/locks.js";

export const PROGRESS = "progress.md";
export const FEATURES = "features.json";

// Subagents and other runs of this process would otherwise write over each other's changes.
const oneAtATime = pLimit(1);

/** Reads the file as it is now, a missing one as empty. Whatever `use` throws is a flaw of the file. */
export async function readNote<T>(path: string, use: (text: string, newline: string) => T): Promise<T> {
  try {
    const { text = "", newline = "\n" } = (await readText(path)) ?? {};
    return use(text, newline);
  } catch (cause) {
    throw new AgentError("corrupt", `${path} cannot be read: ${messageOf(cause)}. The file was not changed.`, {
      cause,
    });
  }
}

export function editNote<T extends { text: string }>(path: string, change: (text: string) => T): Promise<T> {
  return oneAtATime(async () => {
    await mkdir(dirname(path), { recursive: true });
    const lock = `${path}.lock`;
    return whileLockedIfAble(lock, async () => {
      try {
        const [changed, newline] = await readNote(path, (text, ending) => [change(text), ending] as const);
        await replaceFile(path, changed.text.replaceAll("\n", newline));
        return changed;
      } finally {
        await rm(lock, { force: true });
      }
    });
  });
}
