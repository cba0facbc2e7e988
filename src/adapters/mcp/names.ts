// Turns the name of a server's tool into one that the API accepts.
import { hashOf } from "../../node/files.js";

/** The loop's own tools. Memory servers often have a `recall`. */
const RESERVED = new Set(["recall", "final_answer"]);
/** The tools that the loop adds only for a flag. A server's tool keeps such a name unless that flag is used. */
const RESERVED_BY_FLAG = new Map([
  ["find_tools", "deferred"],
  ["stop_task", "background"],
]);
const STEM_CHARS = 55;
const MIN_OWN_CHARS = 19;

/**
 * Depends on nothing but its arguments. If it looked for clashes, a server that gained a tool could
 * move a guard or a stored approval onto another one.
 */
export function legalName(prefix: string, name: string, flags: readonly object[]): string {
  const wanted = prefix + name;
  const flag = RESERVED_BY_FLAG.get(wanted);
  const isReserved = RESERVED.has(wanted) || (flag !== undefined && flags.some((given) => Reflect.get(given, flag)));
  if (/^[\w-]{1,128}$/.test(wanted) && !isReserved) return wanted;
  const hash = hashOf(name).slice(0, 8);
  // A rule for a whole server goes by the prefix, so that is never cut.
  const stemChars = Math.max(STEM_CHARS, prefix.length + MIN_OWN_CHARS);
  return `${wanted.replaceAll(/[^\w-]/g, "_").slice(0, stemChars)}_${hash}`;
}
