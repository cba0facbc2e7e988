// Gets a reply although the API rejects the history. A flaw that the API names is repaired at once. For any other, see
// try-smaller.ts.
import { windowLimitReached } from "../guards/fuses.js";
import { Stop } from "../guards/stop.js";
import { blocksOf, isThinking } from "../messages/messages.js";
import {
  withoutNamedMedia,
  withoutOldMedia,
  withoutResultMedia,
  withoutSuspectMedia,
  type LessMedia,
} from "../messages/refused.js";
import { mayBlameHistory, rejectionCause, type RejectionCause } from "../model/rejection.js";
import type { ModelChoice } from "../model/request.js";
import { messageOf } from "../util/errors.js";
import type { Agent } from "./agent.js";
import { dropDanglingReferences } from "./dangling-references.js";
import type { TurnPlan } from "./plan-turn.js";
import { queryModel } from "./query-model.js";
import { trySmallerHistories } from "./try-smaller.js";

type Repair =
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

/** Queries the model, and again after each repair that a rejection calls for. */
export async function queryWithRepair(agent: Agent, choice: TurnPlan, mayTrySmaller: boolean): Promise<void> {
  const used: Repair[] = [];
  async function repairOnce(rejection: RejectionCause, error: unknown): Promise<boolean> {
    for (const repair of used.length < MAX_REPAIRS ? REPAIRS[rejection.cause] : []) {
      if (used.includes(repair) && !GRADUAL.includes(repair)) continue;
      // The API has said which blocks it means, so there is no call for a guess.
      if (repair === "suspectMedia" && used.includes("namedMedia")) continue;
      if (repair === "maxTokens" && BLAMES_INPUT_ALONE.test(messageOf(error))) continue;
      if (await applyRepair(repair, agent, choice, rejection)) return Boolean(used.push(repair));
    }
    return false;
  }

  for (;;) {
    try {
      return await queryModel(agent, choice);
    } catch (error) {
      const rejection = rejectionCause(error);
      if (rejection && (await repairOnce(rejection, error))) continue;
      if (mayTrySmaller && mayBlameHistory(error) && (await trySmallerHistories(agent, choice))) return;
      const isTooLarge = rejection?.cause === "tooManyTokens" || rejection?.cause === "tooManyBytes";
      throw isTooLarge ? new Stop(windowLimitReached("The conversation does not fit the model's window.")) : error;
    }
  }
}

/** Returns whether there was anything to change. */
async function applyRepair(
  repair: Repair,
  agent: Agent,
  choice: ModelChoice,
  rejection: RejectionCause,
): Promise<boolean> {
  const { conversation, config, compaction } = agent;
  const { messages } = conversation;
  switch (repair) {
    case "thinking":
      if (!messages.flatMap(blocksOf).some(isThinking)) return false;
      agent.warn("thinking_dropped", "The API rejected the signature of earlier thinking, so all of it was dropped.");
      await agent.record({ type: "context_rewritten", cause: "signature" });
      return true;
    case "references":
      return dropDanglingReferences(agent, { wasRejected: true });
    case "namedMedia":
      return dropMedia(
        agent,
        withoutNamedMedia(messages, "paths" in rejection ? rejection.paths : []),
        "the API rejected them",
      );
    case "suspectMedia":
      return dropMedia(agent, withoutSuspectMedia(messages), "the API rejected the request that held them");
    case "oldMedia":
      return dropMedia(
        agent,
        withoutOldMedia(messages, conversation.prompt, config.canRecall),
        "newer ones needed the room",
      );
    case "resultMedia":
      return dropMedia(agent, withoutResultMedia(messages), "they do not fit the window");
    case "maxTokens":
      return rejection.cause === "tooManyTokens" && compaction.fitsWithShorterReply(choice, rejection);
    case "compaction":
      if (!compaction.noteOverflow({ model: choice.model, ...rejection })) return false;
      await compaction.runIfNeeded(choice);
      return true;
  }
}

async function dropMedia(agent: Agent, less: LessMedia | undefined, why: string): Promise<boolean> {
  if (!less) return false;
  agent.warn("media_dropped", `Images or documents left the context (${less.dropped}), because ${why}.`);
  await agent.record({ type: "context_rewritten", cause: "media", messages: less.messages });
  return true;
}
