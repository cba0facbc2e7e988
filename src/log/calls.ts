// The one record of a call. The loop, the compactor, a rewind and every view read here what became of it.
import type { callIn, ResultContent } from "../messages/messages.js";
import { hashText } from "../util/text.js";
import type { ApprovalDecided, Entry, Stamp, ToolFinished, ToolOutcome } from "./entries.js";

/**
 * new ──► waiting ──► ready ──► running ──► done
 *
 * A call may skip any of the three in the middle. It is `waiting` for an approval, and `ready` once that is decided,
 * either way. A tool that is answered from outside is `waiting` for its answer where any other is `running`. A call that
 * is `running` when a run begins was cut off by a crash, or is that of a subagent which has paused.
 */
export type Phase = "new" | "waiting" | "ready" | "running" | "done";

export interface Call {
  id: string;
  name: string;
  /** The path of the agent that made it. */
  agent: string;
  phase: Phase;
  waitsFor?: "approval" | "answer";
  /** The input as the model sent it. */
  sent: unknown;
  /** The input that ran, or is to run: validated, and as guards and an approval left it. It is `sent` while the call is new. */
  input: unknown;
  /** What a guard or an approval put in place of `sent`, before validation. */
  replacement?: unknown;
  /** What a guard had put there when a person was asked. */
  guarded?: unknown;
  /** The seq of the reply that made it, and its index among that reply's calls. */
  place?: [reply: number, index: number];
  /** A call before it in its reply has ended so. The model wrote this one for a world in which that one had worked. */
  follows?: "unknown" | "not_run";
  /** The family of its toolset, which its result must name too. */
  toolset?: string;
  /** The model's code made it, and gets its result. */
  byCode?: boolean;
  malformed?: boolean;
  /** Its tool was not among the `activeTools` of its turn. */
  inactive?: boolean;
  /** Why a guard asked for approval, if it said. */
  reason?: string;
  decision?: Stamp & ApprovalDecided;
  /** Its intent is logged, so it may have done its work. */
  hasStarted?: boolean;
  readOnly?: boolean;
  polling?: boolean;
  /** How many runs have died while it was running. */
  crashes: number;
  /** A new prompt came while it was open: the seq at which that prompt's run started. */
  supersededAt?: number;
  /**
   * Set once the call is detached from its reply, as a background call is: the words that the model got in place of a
   * result. The call goes through its phases all the same, and its result reaches the model in a notice.
   */
  standIn?: ResultContent;
  /** It was detached while it waited, or while its subagent did, so that the conversation could go on. */
  isKept?: true;
  /** The real result, and never the stand-in. */
  result?: Pick<ToolFinished, "outcome" | "content" | "fingerprint">;
}

export function newCall(agent: string, { id, name, input, toolset }: ReturnType<typeof callIn>): Call {
  return { id, name, agent, phase: "new", sent: input, input, toolset, crashes: 0 };
}

/** Gives a call the phase that an entry about it leads to. */
export function applyToCall(call: Call, entry: Extract<Entry, { callId: string }>): void {
  if (call.phase === "done") return;
  if (entry.type === "tool_finished" && entry.background)
    return void Object.assign(call, { standIn: entry.content, isKept: entry.kept });
  call.waitsFor = undefined;
  if (entry.type === "approval_decided") {
    Object.assign(call, { phase: "ready", decision: entry });
  } else if (entry.type === "approval_requested") {
    const { input, replacement, reason } = entry;
    Object.assign(call, { phase: "waiting", waitsFor: "approval", input, replacement, guarded: replacement, reason });
  } else if (entry.type === "tool_started" || entry.type === "answer_requested") {
    const { input, replacement, readOnly, repeatable: polling } = entry;
    Object.assign(call, { phase: "running", hasStarted: true, input, replacement, readOnly, polling });
    // It has got past any earlier prompt.
    call.supersededAt = undefined;
    if (entry.type === "answer_requested") Object.assign(call, { phase: "waiting", waitsFor: "answer" });
  } else {
    // A clipped result names its own call, so only its whole text can be compared with another.
    const { outcome, content, full, fingerprint = full === undefined ? undefined : hashText(full) } = entry;
    Object.assign(call, { phase: "done", result: { outcome, content, fingerprint } });
  }
}

/** For a call whose ending has no entry: one that the API runs, or one of a subagent that was ended from above. */
export function closeWithoutEntry(call: Call, outcome: ToolOutcome): void {
  Object.assign(call, { phase: "done", waitsFor: undefined, result: { outcome, content: "" } });
}

export const comesBefore = ({ place: a }: Call, { place: b }: Call): boolean => !!a && a[0] === b?.[0] && a[1] < b[1];

/** What its ending means for the calls behind it. They were not to wait for a background call, or a toolset's failed action. */
export function holdsBack({ result, hasStarted, standIn, isKept, supersededAt, toolset }: Call): Call["follows"] {
  if (result?.outcome === "unknown") return standIn === undefined || isKept ? "unknown" : undefined;
  return result?.outcome === "not_run" && !(hasStarted || supersededAt || toolset) ? "not_run" : undefined;
}

/** Whether its reply still waits for it. */
export const holdsUpReply = ({ phase, standIn }: Call): boolean => phase !== "done" && standIn === undefined;

/** Whether it is in the hands of a person or of another process, or has only just come back from there. */
export const waitsForOutside = ({ phase }: Call): boolean => phase === "waiting" || phase === "ready";

/** A call with one of these outcomes did no work. */
export const NEVER_RAN: readonly ToolOutcome[] = ["invalid", "denied", "not_run"];

/** The one answer to "did this call act on the world?". It errs toward yes, as for a call that was cut off. */
export const mayHaveActed = ({ hasStarted, readOnly, result }: Call): boolean =>
  Boolean(hasStarted && !readOnly && !(result && NEVER_RAN.includes(result.outcome)));
