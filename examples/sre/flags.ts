import { parseArgs } from "node:util";
import type { Decision } from "fuseloop";
import { quote } from "../shared/commands.js";
import { UsageError } from "../shared/flags.js";

const DEFAULT_DIR = ".fuseloop/sre";

export const USAGE = `Usage: npm run sre -- [options]

Investigates an incident in a simulated service, or goes on with it. By default it runs offline, with a scripted model.

  --approve ID   let the pending call run
  --deny ID      refuse it
  --by NAME      who decides; required with --approve and --deny
  --why TEXT     the reason; required too
  --status       show the service's config and metrics, and run no agent
  --dir DIR      where the service and the session live (default ${DEFAULT_DIR})
  --live         use Claude; needs ANTHROPIC_API_KEY and costs money
  --help         show this text`;

export interface Flags {
  dir: string;
  live?: boolean;
  status?: boolean;
  help?: boolean;
  answer?: { callId: string; decision: Decision };
}

export function readFlags(): Flags {
  const [text, toggle] = [{ type: "string" }, { type: "boolean" }] as const;
  const { values } = parseArgs({
    options: { approve: text, deny: text, by: text, why: text, dir: text, status: toggle, live: toggle, help: toggle },
  });
  const { approve, deny, by, why, dir = DEFAULT_DIR, ...toggles } = values;
  if (!dir) throw new UsageError("--dir needs a folder.");
  if ([approve, deny, by, why].every((value) => value === undefined)) return { dir, ...toggles };

  const callId = approve ?? deny;
  if (!callId || (approve !== undefined && deny !== undefined) || toggles.status) {
    throw new UsageError("A decision takes either --approve ID or --deny ID, and no --status.");
  }
  if (!by?.trim() || !why?.trim()) throw new UsageError("Say who decides with --by, and why with --why.");
  return { dir, ...toggles, answer: { callId, decision: { allow: Boolean(approve), reason: why, by } } };
}

/** The command that reaches the same session, quoted for a POSIX shell. */
export function sameCommand({ dir, live }: Flags): string {
  const folder = dir === DEFAULT_DIR ? "" : ` --dir=${quote(dir)}`;
  return `npm run sre --${folder}${live ? " --live" : ""}`;
}
