// Keeps the file tools inside the workspace, and away from the files of our stores. Nothing here opens a file.
import { existsSync, lstatSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { ToolError } from "../../tools/tool.js";
import { attempt } from "../../util/text.js";
import { wayDown } from "../files.js";
import { isStoreFile } from "../store/own-files.js";

const MAX_LINKS = 40;

export interface Target {
  /** The workspace, with no link in its path. */
  root: string;
  /** Absolute, with no link in it. */
  real: string;
  /** From the root, with forward slashes. Empty for the root itself. */
  name: string;
  /** Undefined if nothing is there. Otherwise it is a regular file or a folder. */
  stats: Stats | undefined;
}

/** Where a path from the model leads. It throws if the file tools may not go there. */
export function confine(directory: string, path: string): Target {
  if (path.includes("\0")) throw new ToolError("A path cannot contain a NUL character.");
  const root = realpathSync.native(directory);
  if (/^~(\/|$)/.test(path) && !existsSync(join(root, "~")))
    throw new ToolError("The file tools do not expand ~. Give a path in the workspace.");
  const real = followLinks(resolve(directory, path));
  const name = wayDown(root, real);
  if (name === undefined)
    throw new ToolError(`${path} leads outside the workspace, which the file tools cannot leave.`);
  if (isOffLimits(directory, path))
    throw new ToolError("That path belongs to the store of sessions or checkpoints, which the file tools leave alone.");
  let stats: Stats | undefined;
  try {
    stats = lstatSync(real, { throwIfNoEntry: false });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOTDIR") throw error;
    throw new ToolError(`${path} cannot exist: one of the folders in that path is a file.`);
  }
  if (stats && !stats.isFile() && !stats.isDirectory())
    throw new ToolError(`${path} is no regular file or folder, but a pipe, a socket, a device or a loop of links.`);
  return { root, real, name, stats };
}

/** The same for a path that must be a file. */
export function confineFile(directory: string, path: string, { mayBeNew = false } = {}): Target {
  const target = confine(directory, path);
  if (target.stats?.isDirectory()) throw new ToolError(`${path || "."} is a folder. List its files with glob.`);
  if (!target.stats && !mayBeNew) throw new ToolError(`There is no file ${path}. Look for it with glob.`);
  return target;
}

/** Whether a path, as the model gave it, is or leads to a file of one of our stores. The file need not exist. */
export function isOffLimits(directory: string, path: string): boolean {
  // ".." after a link means one thing to the system and another to `resolve`, so both readings count.
  return [resolve(directory, path), below(directory, path)].some((reading) => isStoreFile(followLinks(reading)));
}

const below = (folder: string, path: string): string => (isAbsolute(path) ? path : `${folder}/${path}`);

function followLinks(path: string, links = { left: MAX_LINKS }): string {
  const real = attempt(() => realpathSync.native(path));
  if (real !== undefined || path === dirname(path)) return real ?? path;
  const folder = followLinks(dirname(path), links);
  const target = links.left > 0 ? attempt(() => readlinkSync(join(folder, basename(path)))) : undefined;
  if (target === undefined) return join(folder, basename(path));
  links.left--;
  return followLinks(below(folder, target), links);
}
