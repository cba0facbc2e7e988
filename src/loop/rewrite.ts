import { stringify } from "safe-stable-stringify";
import { withoutOldMedia, withoutResultMedia, withoutSuspectMedia } from "../compactor/media.js";
import { Stop } from "../guards/abort.js";
import { windowFuse } from "../guards/limits.js";
import { blocksOf, isThinking, type Message } from "../log/messages.js";
import { diagnose, type Curable } from "../model/faults.js";
import type { ModelChoice } from "../model/request.js";
import type { Agent } from "./agent.js";

/** Today's system prompt, tools and pins win over those in the log. */
export async function applySetup(agent: Agent): Promise<void> {
  const { conversation, config } = agent;
  if (conversation.setup?.tools === config.setup.tools) return;
  if (stringify(conversation.setup) === stringify(config.setup)) {
    conversation.setup = config.setup;
    return;
  }
  // The rewrite goes first: after a crash between the two, it is merely done again.
  if (conversation.setup) await agent.record({ type: "context_rewritten", cause: "setup" });
  await agent.record({ type: "setup_changed", ...config.setup });
}

type Cure = "thinking" | "suspectMedia" | "oldMedia" | "resultMedia" | "compaction";

/** What to try for each kind of rejection, in order. */
const CURES: Record<Curable["cause"], Cure[]> = {
  signature: ["thinking"],
  media: ["suspectMedia"],
  bulk: ["oldMedia", "suspectMedia", "compaction"],
  size: ["compaction", "resultMedia"],
};

/** Some rejections would come back with every later request. Each cure gets one rewrite and one retry. */
export async function withCures(agent: Agent, choice: ModelChoice, request: () => Promise<void>): Promise<void> {
  const tried = new Set<Cure>();
  async function cureOnce(fault: Curable): Promise<boolean> {
    for (const cure of CURES[fault.cause]) {
      if (!tried.has(cure) && tried.add(cure) && (await apply(cure, agent, choice, fault))) return true;
    }
    return false;
  }

  for (;;) {
    try {
      return await request();
    } catch (error) {
      const fault = diagnose(error);
      if (!fault) throw error;
      if (await cureOnce(fault)) continue;
      const isTooLarge = fault.cause === "size" || fault.cause === "bulk";
      throw isTooLarge ? new Stop(windowFuse("The conversation does not fit the model's window.")) : error;
    }
  }
}

/** Returns whether there was anything to change. */
async function apply(cure: Cure, agent: Agent, choice: ModelChoice, fault: Curable): Promise<boolean> {
  const { messages } = agent.conversation;
  async function lighten(lighter: Message[] | undefined): Promise<boolean> {
    if (lighter) await agent.record({ type: "context_rewritten", cause: "media", messages: lighter });
    return lighter !== undefined;
  }

  switch (cure) {
    case "thinking":
      if (!messages.flatMap(blocksOf).some(isThinking)) return false;
      await agent.record({ type: "context_rewritten", cause: "signature" });
      return true;
    case "suspectMedia":
      return lighten(withoutSuspectMedia(messages));
    case "oldMedia":
      return lighten(withoutOldMedia(messages, agent.canRecall));
    case "resultMedia":
      return lighten(withoutResultMedia(messages));
    case "compaction":
      if (!agent.room.overflowed({ model: choice.model, ...fault })) return false;
      await agent.room.make(choice);
      return true;
  }
}
