// Tells the file tools which paths to pass over.
import { readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { attempt } from "../../util/text.js";
import { isStoreFile } from "../store/own-files.js";

const MAX_LINKS = 40;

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
