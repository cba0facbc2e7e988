import { readFileSync } from "node:fs";
import { join } from "node:path";
import { calls, ofType } from "../../support.js";

export const call = (name, input, id) => calls({ name, input, id });
export const bash = (command, more, id) => call("bash", { command, ...more }, id);
export const results = (events) => ofType(events, "tool_finished").map(({ outcome, content }) => [outcome, content]);
export const pidsIn = (directory) => readFileSync(join(directory, "pids"), "utf8").trim().split("\n").map(Number);

/** A process that has ended, but that nobody has waited for, is not alive. */
export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
