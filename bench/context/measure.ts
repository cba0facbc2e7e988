// Both loops are priced here, from the usage that the fake reported for each request.
import type { Usage } from "fuseloop";
import { Script } from "./script.js";
import type { Shape } from "./shape.js";

/** USD per million tokens: the list prices of the scripted model. */
const PRICES: Usage = { inputTokens: 2, outputTokens: 10, cacheReadTokens: 0.1, cacheWriteTokens: 2.5 };

export interface Played {
  /** One for each request, summaries included. */
  usages: Usage[];
  compactions: number;
}

export type Policy = (script: Script) => Promise<Played>;

export interface Figures {
  billed: number;
  cacheReadShare: number;
  peakTokens: number;
  compactions: number;
  /** The mean over the summaries. */
  repliesKept: number | undefined;
  userMessagesKept: number;
  userMessages: number;
}

const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0);

export const promptTokens = (usage: Usage): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

const price = (usage: Usage): number =>
  sum(Object.entries(PRICES).map(([kind, usd]) => (usage[kind as keyof Usage] * usd) / 1_000_000));

export async function measure(shape: Shape, policy: Policy): Promise<Figures> {
  const script = new Script(shape);
  const { usages, compactions } = await policy(script);
  script.assertPlayed();
  const { repliesKept } = script;
  return {
    billed: sum(usages.map(price)),
    cacheReadShare: sum(usages.map((usage) => usage.cacheReadTokens)) / sum(usages.map(promptTokens)),
    peakTokens: Math.max(...usages.map(promptTokens)),
    compactions,
    repliesKept: repliesKept.length > 0 ? sum(repliesKept) / repliesKept.length : undefined,
    userMessagesKept: script.userMessagesKept(),
    userMessages: script.userMessages.length,
  };
}
