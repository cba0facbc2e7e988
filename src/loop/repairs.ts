// What to do when the API rejects a history. A flaw that the API names is repaired at once. For any other, smaller
// histories are tried. query.ts loads this file, and asks it, only when a turn's own request has failed.
import {
  smallerHistories,
  withoutNamedMedia,
  withoutOldMedia,
  withoutResultMedia,
  withoutSuspectMedia,
  type LessMedia,
  type SmallerHistory,
} from "../compactor/smaller-histories.js";
import { windowLimitReached } from "../guards/fuses.js";
import { Stop } from "../guards/stop.js";
import { blocksOf, isThinking } from "../messages/messages.js";
import type { Fault } from "../model/call.js";
import { mayBlameHistory, rejectionCause, type RejectionCause } from "../model/rejections.js";
import { messageOf } from "../util/errors.js";
import type { Agent } from "./agent.js";
import type { TurnAttempt } from "./query.js";
import { dropDanglingReferences } from "./remedies.js";

export type Repair =
  "thinking" | "references" | "namedMedia" | "suspectMedia" | "oldMedia" | "resultMedia" | "maxTokens" | "compaction";

/** What to try for each kind of rejection, least loss first. */
const REPAIRS: Record<RejectionCause["cause"], Repair[]> = {
  signature: ["thinking"],
  toolReference: ["references"],
  media: ["namedMedia", "suspectMedia"],
  tooManyBytes: ["oldMedia", "namedMedia", "suspectMedia", "compaction"],
  tooManyTokens: ["maxTokens", "compaction", "resultMedia"],
};

/** These take away a part at a time, so they may be used again. Any other is used once a turn. */
const GRADUAL: Repair[] = ["namedMedia", "oldMedia", "maxTokens"];
const MAX_REPAIRS = 12;
/** Bedrock and Vertex may give no figures, but their words rule out a shorter reply as the cure. */
const BLAMES_INPUT_ALONE = /(prompt|input) is too long(?!: \d)/i;

export async function repairNamedFlaw({ error }: Fault, attempt: TurnAttempt, agent: Agent): Promise<boolean> {
  const { repairs: used, smaller } = attempt;
  const rejection = !smaller?.histories && used.length < MAX_REPAIRS && rejectionCause(error);
  if (!rejection) return false;
  for (const repair of REPAIRS[rejection.cause]) {
    if (used.includes(repair) && !GRADUAL.includes(repair)) continue;
    // The API has said which blocks it means, so there is no call for a guess.
    if (repair === "suspectMedia" && used.includes("namedMedia")) continue;
    if (repair === "maxTokens" && BLAMES_INPUT_ALONE.test(messageOf(error))) continue;
    if (await applyRepair(repair, agent, attempt, rejection)) return Boolean(used.push(repair));
  }
  return false;
}

/** Returns whether there was anything to change. */
async function applyRepair(
  repair: Repair,
  agent: Agent,
  attempt: TurnAttempt,
  rejection: RejectionCause,
): Promise<boolean> {
  const { conversation, config, compaction } = agent;
  const { messages } = conversation;
  const [choice] = attempt.plans;
  async function dropMedia(less: LessMedia | undefined, why: string): Promise<boolean> {
    const warning = `Images or documents left the context (${less?.dropped}), because ${why}.`;
    if (less) await agent.rewrite({ cause: "media", messages: less.messages }, ["media_dropped", warning]);
    return less !== undefined;
  }
  switch (repair) {
    case "thinking": {
      if (!messages.flatMap(blocksOf).some(isThinking)) return false;
      const warning = "The API rejected the signature of earlier thinking, so all of it was dropped.";
      await agent.rewrite({ cause: "signature" }, ["thinking_dropped", warning]);
      return true;
    }
    case "references":
      return dropDanglingReferences(agent, { wasRejected: true });
    case "namedMedia":
      return dropMedia(
        withoutNamedMedia(messages, "paths" in rejection ? rejection.paths : []),
        "the API rejected them",
      );
    case "suspectMedia":
      return dropMedia(withoutSuspectMedia(messages), "the API rejected the request that held them");
    case "oldMedia":
      return dropMedia(withoutOldMedia(messages, conversation.prompt, config.canRecall), "newer ones needed the room");
    case "resultMedia":
      return dropMedia(withoutResultMedia(messages), "they do not fit the window");
    case "maxTokens":
      return rejection.cause === "tooManyTokens" && compaction.fitsWithShorterReply(choice, rejection);
    case "compaction":
      return (attempt.measures = compaction.noteOverflow({ model: choice.model, ...rejection }));
  }
}

/** Tries the next smaller history, or adopts the one that was accepted if the whole has now been rejected again. */
export async function trySmallerHistory(fault: Fault, attempt: TurnAttempt, agent: Agent): Promise<boolean> {
  const { smaller, trial } = attempt;
  if (!smaller || !mayBlameHistory(fault.error)) return false;
  if (trial?.reply) {
    const warning = `The API rejected the history, and accepted it ${trial.loss}. The log still holds all of it.`;
    await agent.rewrite({ cause: "rejection", messages: trial.messages }, ["history_reduced", warning]);
    return (trial.isAdopted = true);
  }
  smaller.histories ??= smallerHistories(agent.conversation, agent.config.tools);
  attempt.trial = smaller.histories.next().value as SmallerHistory | undefined;
  // If none is accepted, it is the rejection of the whole that fails the run.
  fault.error = smaller.rejection ??= fault.error;
  return attempt.trial !== undefined;
}

/** The last resort. It has no answer, and only turns a failure into the ending that names its limit. */
export function endIfTooLarge(fault: Fault): boolean {
  const flaw = rejectionCause(fault.error)?.cause;
  if (flaw === "tooManyTokens" || flaw === "tooManyBytes")
    fault.error = new Stop(windowLimitReached("The conversation does not fit the model's window."));
  return false;
}
