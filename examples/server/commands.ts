// The requests that start a run. Each is answered from the log, so every instance gives a repeat the same answer.
import { setTimeout as sleep } from "node:timers/promises";
import type { Decision, Entry, Session } from "fuseloop";
import type { Context } from "./agent.js";
import { Refusal } from "./errors.js";
import type { Runs, Work } from "./runs.js";
import { endOf, textOf } from "./view.js";

const BUSY = { tries: 5, waitMs: 100 };

export interface Target {
  runs: Runs;
  session: Session;
  context: Context;
}

export interface Receipt<Found extends Entry = Entry> {
  entry: Found;
  /** False for a repeat. */
  isNew: boolean;
}

export async function postMessage(target: Target, prompt: string, promptId: string): Promise<Receipt> {
  const receipt = await once(target, await target.session.read(), { prompt, promptId }, (entries) =>
    entries.filter((entry) => entry.type === "message_added").find((entry) => entry.promptId === promptId),
  );
  if (textOf(receipt.entry) === prompt) return receipt;
  throw new Refusal(422, "key_reused", "This Idempotency-Key was used for another message.");
}

export async function decide(
  target: Target,
  callId: string,
  { allow, reason, by }: { allow: boolean; reason?: string; by: string },
): Promise<Receipt> {
  const log = await target.session.read();
  if (!log.some((entry) => entry.type === "approval_requested" && entry.callId === callId)) {
    throw new Refusal(404, "not_found", "No call with this id has asked for approval in this session.");
  }
  const decision: Decision = { allow, reason, by };
  const receipt = await once(target, log, { approvals: { [callId]: decision } }, (entries) =>
    entries.filter((entry) => entry.type === "approval_decided").find((entry) => entry.callId === callId),
  );
  if (receipt.entry.allowed === allow) return receipt;
  throw new Refusal(409, "decided", `This call was already ${allow ? "denied" : "approved"}, and that stands.`);
}

export async function answer(target: Target, callId: string, text: string): Promise<Receipt> {
  const log = await target.session.read();
  if (!log.some((entry) => entry.type === "answer_requested" && entry.callId === callId)) {
    throw new Refusal(404, "not_found", "No call with this id has asked for an answer in this session.");
  }
  const receipt = await once(target, log, { answers: { [callId]: text } }, (entries) =>
    entries.filter((entry) => entry.type === "tool_finished").find((entry) => entry.callId === callId),
  );
  if (receipt.isNew || receipt.entry.content === text) return receipt;
  throw new Refusal(409, "answered", "This call was already answered or declined, and that stands.");
}

export async function resume(target: Target): Promise<Receipt> {
  const log = await target.session.read();
  const status = endOf(log)?.status;
  if (status === "done" || status === "paused") {
    throw new Refusal(409, "nothing_to_resume", `This session is ${status}.`);
  }
  return once(target, log, {}, (entries) => entries.slice(log.length).find(({ type }) => type === "run_started"));
}

/** Starts the work unless `find` sees it in the log. Left to runAgent, a repeat would restart a stopped run. */
async function once<Found extends Entry>(
  { runs, session, context }: Target,
  log: Entry[],
  work: Work,
  find: (log: Entry[]) => Found | undefined,
): Promise<Receipt<Found>> {
  for (let tries = 0, isNew = false; ; tries++) {
    const entry = find(log);
    if (entry) return { entry, isNew };
    if (isNew) throw new Error(`A run of ${session.id} did not log what it was given.`);
    // A run holds the lock a moment before its first entry and after its last. That is worth waiting out.
    if (tries === BUSY.tries || (tries > 0 && log.length > 0 && !endOf(log))) {
      throw new Refusal(409, "busy", "A run holds this session. Try again when it has ended.");
    }
    isNew = await runs.start(session, { ...work, context });
    if (!isNew) await sleep(BUSY.waitMs);
    log = log.concat(await session.read({ from: log.length }));
  }
}
