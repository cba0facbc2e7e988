import { stringify } from "safe-stable-stringify";
import { Stop } from "../guards/abort.js";
import { windowFuse } from "../guards/limits.js";
import { mapBlocks, notice, blocksOf, isThinking, textBlock, type Block, type Message } from "../log/messages.js";
import { diagnose, type Curable } from "../model/faults.js";
import type { ModelChoice } from "../model/request.js";
import type { Agent } from "./agent.js";

const MEDIA_REMOVED = "An image or document was left out because the API refused it.";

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

/** Some rejections would come back with every later request. Each kind gets one rewrite and one retry. */
export async function withCures(agent: Agent, choice: ModelChoice, request: () => Promise<void>): Promise<void> {
  const tried = new Set<Curable["cause"]>();
  for (;;) {
    try {
      return await request();
    } catch (error) {
      const fault = diagnose(error);
      if (!fault) throw error;
      const cured = !tried.has(fault.cause) && (await cure(agent, choice, fault));
      if (!cured)
        throw fault.cause === "size"
          ? new Stop(windowFuse("The conversation does not fit the model's window."))
          : error;
      tried.add(fault.cause);
    }
  }
}

async function cure(agent: Agent, choice: ModelChoice, fault: Curable): Promise<boolean> {
  const { messages } = agent.conversation;
  if (fault.cause === "signature") {
    if (!messages.some((message) => blocksOf(message).some(isThinking))) return false;
    await agent.record({ type: "context_rewritten", cause: "signature" });
    return true;
  }
  // A 413 counts bytes, not tokens, and the bytes are in the media.
  const lighter = fault.cause === "size" && fault.window ? undefined : withoutMedia(messages);
  if (lighter) await agent.record({ type: "context_rewritten", cause: "media", messages: lighter });
  else if (fault.cause === "size" && agent.room.overflowed({ model: choice.model, ...fault }))
    await agent.room.make(choice);
  else return false;
  return true;
}

/** Media from before the last reply were accepted once, so newer ones are blamed if there are any. */
function withoutMedia(messages: Message[]): Message[] | undefined {
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  const from = [lastReply + 1, 0].find((start) => messages.slice(start).flatMap(blocksOf).some(holdsMedia));
  if (from === undefined) return undefined;
  const replace = (block: Block): Block => {
    if (block.type !== "tool_result" || !Array.isArray(block.content))
      return isMedia(block) ? notice(MEDIA_REMOVED) : block;
    return {
      ...block,
      content: block.content.map((part) => (isMedia(part as Block) ? textBlock(MEDIA_REMOVED) : part)),
    };
  };
  return [...messages.slice(0, from), ...mapBlocks(messages.slice(from), replace)];
}

const isMedia = (block: Block): boolean =>
  block.type === "image" || (block.type === "document" && block.source.type !== "text");

const holdsMedia = (block: Block): boolean =>
  isMedia(block) ||
  (block.type === "tool_result" && Array.isArray(block.content) && (block.content as Block[]).some(isMedia));
