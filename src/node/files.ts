// Small file helpers that the Node parts share.
import { createHash, randomInt } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { open, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import { attempt } from "../util/text.js";

export const OWNER_ONLY = 0o600;

/** Undefined if the file or directory does not exist. */
export function unlessMissing<T>(access: Promise<T>): Promise<T | undefined> {
  return access.catch((error: NodeJS.ErrnoException) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
}

export const hashOf = (content: string | Buffer): string => createHash("sha256").update(content).digest("hex");

export const isDirectory = (path: string): boolean => !!attempt(() => statSync(path).isDirectory());

/** The path as seen from `directory`, with forward slashes, or undefined if it is outside. Links are not followed. */
export function wayDown(directory: string, path: string): string | undefined {
  const way = relative(directory, path);
  return way.split(sep)[0] === ".." || isAbsolute(way) ? undefined : way.replaceAll(sep, "/");
}

export function topOfRepository(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return folder === dirname(folder) ? undefined : topOfRepository(dirname(folder));
}

/**
 * A file that people edit, or undefined if there is none. The text has no BOM, and "\n" for every line ending. An
 * encoding other than UTF-8 throws, so that it is never misread.
 */
export async function readText(path: string): Promise<{ text: string; newline: string } | undefined> {
  const bytes = await unlessMissing(readFile(path));
  if (!bytes) return undefined;
  const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  if (text.includes("\0")) throw new Error("it is not UTF-8 text");
  return { text: text.replaceAll(/\r\n?/g, "\n"), newline: text.includes("\r\n") ? "\r\n" : "\n" };
}

/**
 * Writes all of `content` or none, through a synced file beside the target. A link is followed, and without `mode` the file
 * keeps its own. write-file-atomic does the same, but as CommonJS it stops an ESM bundle from loading.
 */
export async function replaceFile(path: string, content: string | Buffer, mode?: number): Promise<void> {
  const target = (await unlessMissing(realpath(path))) ?? path;
  const old = await unlessMissing(stat(target));
  const temporary = `${target}.${randomInt(2 ** 32)}`;
  mode ??= old?.mode;
  const handle = await open(temporary, "wx", mode);
  try {
    try {
      await handle.writeFile(content);
      if (old && mode !== undefined) {
        // Only root may give a file away, and some volumes have neither owners nor modes.
        await handle.chown(old.uid, old.gid).catch(() => {});
        await handle.chmod(mode).catch(() => {});
      }
      await handle.sync();
    } finally {
      await handle.close();
    }
    await rename(temporary, target);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
}
