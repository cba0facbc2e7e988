// Command lines for the user to copy into a POSIX shell.
import { join } from "node:path";

export const quote = (word: string): string => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Writes a session's trace page into the store's directory. */
export function viewCommand(store: string, id: string): string {
  const flags = `--store=${quote(store)} --out=${quote(join(store, "trace.html"))}`;
  return `npm run fuseloop -- view ${flags} ${id.startsWith("-") ? "-- " : ""}${quote(id)}`;
}
