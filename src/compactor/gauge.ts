import type { Conversation } from "../log/conversation.js";
import type { Setup } from "../log/entries.js";
import type { ModelFacts } from "../model/facts.js";
import { countRoughly, estimateMessages, estimateSetup, type TextCounter } from "./estimate.js";
import { loadTokenizer } from "./tokenizer.js";

const DEFAULT_TRIGGER = 150_000;
/** How far off a rough count can be, with room to spare. */
const DOUBT = 3;
/** Claude's tokens for each cl100k token, on long text. */
const CLAUDE_PER_CL100K = { old: 1.1, new: 1.4 };

/** The size at which to compact: it leaves room for one reply, and for the error of the estimate. */
export function triggerTokens(window: number, replyTokens: number, wanted = DEFAULT_TRIGGER): number {
  return Math.floor(Math.min(wanted, window * 0.95 - Math.min(replyTokens, window / 4)));
}

/** The size of the next request: what the API last reported, and an estimate of only what was added since. */
export async function gauge(
  conversation: Conversation,
  setup: Setup,
  facts: ModelFacts,
  trigger: number,
): Promise<number> {
  const { measured, messages } = conversation;
  const known = measured?.tokens ?? 0;
  const added = messages.slice(measured?.length ?? 0);
  const estimate = (count: TextCounter): number =>
    estimateMessages(added, count) + (measured ? 0 : estimateSetup(setup, count));

  const rough = estimate(countRoughly);
  // The tokenizer is slow to load, so it is asked only when its answer could change the decision.
  const isClose = known + rough / DOUBT < trigger && known + rough * DOUBT >= trigger;
  const cl100k = isClose ? await loadTokenizer() : undefined;
  if (!cl100k) return Math.round(known + rough);

  const texts: string[] = [];
  const besidesText = estimate((text) => {
    texts.push(text);
    return 0;
  });
  const scale = facts.oldTokenizer ? CLAUDE_PER_CL100K.old : CLAUDE_PER_CL100K.new;
  return Math.round(known + besidesText + (await cl100k(texts)) * scale);
}

/** What to multiply rough counts by, so that they agree with the gauge, which read `tokens`. */
export function calibrate({ messages, thinkingTokens }: Conversation, setup: Setup, tokens: number): number {
  const estimate = estimateSetup(setup) + estimateMessages(messages);
  // Hidden thinking is not denser text. But some models strip it, so taking it off must not make text look light.
  const ratio = Math.max((tokens - thinkingTokens) / estimate, Math.min(tokens / estimate, 1));
  return Math.min(Math.max(ratio, 0.3), 2);
}
