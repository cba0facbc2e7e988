import { Carried } from "../compactor/carry.js";
import type { Compacted, CompactionJob, Compactor } from "../compactor/compactor.js";
import { estimateBlocks, estimateSetup } from "../compactor/estimate.js";
import { calibrate } from "../compactor/gauge.js";
import { earlierSummary } from "../compactor/summary.js";
import { clipToFit, cutPoints, shrink } from "../compactor/trim.js";
import { validateCompacted } from "../compactor/validate.js";
import { Stop } from "../guards/abort.js";
import { windowFuse } from "../guards/limits.js";
import type { CompactionTrigger, ContextCompacted } from "../log/entries.js";
import { AgentError, misuse, checkAnswer } from "../log/errors.js";
import { blocksOf, message, notice, textBlock, withMessages, type Block, type Message } from "../log/messages.js";
import { openServerCalls, withoutServerCalls } from "../log/server-calls.js";
import { cut } from "../log/text.js";
import type { ModelChoice } from "../model/request.js";
import type { Agent } from "./agent.js";
import { summarize } from "./summarize.js";

/** A compaction must land below this share of the trigger, or the next one would follow at once. */
const MUST_LAND_BELOW = 0.8;
/** How the room that the setup and the task leave below that line is shared out. */
const SHARES = { messages: 0.42, carried: 0.3, summary: 0.2 };
const MOST_SUMMARY_WORDS = 1200;

export interface Compaction {
  trigger: CompactionTrigger;
  choice: ModelChoice;
  tokens: number;
  /** The size that triggers a compaction. */
  ceiling: number;
  instructions?: string;
  /** Whether the last compaction was put off because its summary failed. */
  wasPostponed: boolean;
}

/** Has the compactor shorten the history, adds what is carried by code, and logs the outcome. */
export async function compact(agent: Agent, compactor: Compactor, compaction: Compaction): Promise<void> {
  const { conversation, config } = agent;
  const { trigger, choice, tokens, ceiling } = compaction;
  const messages = settled(conversation.messages);
  const { instructions, carry } = await consultHooks(agent, compaction, messages);

  const scale = calibrate(conversation, config.setup, tokens);
  const count = (blocks: readonly Block[]): number => Math.ceil(estimateBlocks(blocks) * scale);
  const countTokens = (some: readonly Message[]): number => count(some.flatMap(blocksOf));
  const isKeepTool = (name: string): boolean => agent.tools.get(name)?.keep === true;
  const carried = new Carried(messages, { prompt: conversation.prompt, carry, isKeepTool, count });
  const setupTokens = Math.ceil(estimateSetup(config.setup) * scale);
  const fixedTokens = setupTokens + carried.absoluteTokens;
  const room = ceiling * MUST_LAND_BELOW - fixedTokens;
  if (room <= 0)
    throw new Stop(
      windowFuse(`The system prompt, tools and task take about ${fixedTokens} of the ${ceiling} tokens allowed.`),
    );

  // The last results are in no cache yet, so a flood of them can be cut down for the summary at no loss.
  const lastReply = cutPoints(messages).at(-1) ?? messages.length;
  const clipped = clipToFit(messages.slice(lastReply), ceiling / 2, countTokens);
  const toSummarize = clipped ? [...messages.slice(0, lastReply), ...clipped] : messages;
  const summaryJob = {
    choice,
    messages: toSummarize,
    tokens: tokens - (countTokens(messages) - countTokens(toSummarize)),
    overflowed: trigger === "overflow",
    maxWords: Math.min(MOST_SUMMARY_WORDS, Math.ceil((room * SHARES.summary) / 2)),
    shrinkTo(budget: number): Message[] {
      const summary = earlierSummary(messages);
      const since = messages.slice(cutPoints(messages)[summary ? 1 : 0] ?? messages.length);
      const free = Math.max(0, budget - fixedTokens - count([textBlock(summary ?? "")]));
      return carried.complete(
        { summary, messages: shrink(since, free * (1 - SHARES.carried), countTokens) },
        free * SHARES.carried,
      );
    },
  };
  const job: CompactionJob = {
    messages: structuredClone(messages),
    trigger,
    instructions,
    tokens,
    targetTokens: Math.floor(room * SHARES.messages),
    countTokens,
    signal: agent.signal,
    summarize: (options) =>
      summarize(agent, summaryJob, options?.instructions ?? instructions, options?.model).catch((error: unknown) => {
        if (mustGoOn(compaction, error)) return undefined;
        throw error;
      }),
  };

  const output = validateCompacted(await agent.callOut("The compactor", () => compactor.compact(job)), messages);
  const summary = fitSummary(output, room * SHARES.summary, count);
  const shortened = carried.complete({ ...output, summary }, room * SHARES.carried);
  const tokensAfter = setupTokens + countTokens(shortened);
  if (tokensAfter > ceiling * MUST_LAND_BELOW && tokens >= ceiling) {
    throw new Stop(
      windowFuse(
        `Compacting would leave about ${tokensAfter} of the ${ceiling} tokens allowed, which gains too little.`,
      ),
    );
  }
  await agent.record({
    type: "context_compacted",
    trigger,
    tokensBefore: tokens,
    tokensAfter,
    dropped: whatWasDropped(messages, shortened, output),
    ...(summary && { summary }),
    messages: shortened,
  });
}

/** An outage should not cost the history. But if other requests get through, it is only the summary that fails. */
function mustGoOn({ trigger, wasPostponed }: Compaction, error: unknown): boolean {
  if (trigger === "overflow") return error instanceof AgentError && error.code === "rejected";
  return trigger === "auto" && wasPostponed && isOutage(error);
}

/** A rejection that names no flaw of the history, such as a spend limit, may be as temporary as an outage. */
export const isOutage = (error: unknown): boolean =>
  error instanceof Stop
    ? "limit" in error.ending && error.ending.limit === "stallMs"
    : error instanceof AgentError && (error.code === "unavailable" || error.code === "rejected");

/** Unfinished server work does not survive a rewrite, and what is left of a paused reply would be a prefill. */
function settled(history: readonly Message[]): Message[] {
  const unanswered = openServerCalls(history);
  if (unanswered.size === 0) return [...history];
  const messages = withoutServerCalls(history, unanswered);
  if (messages.at(-1)?.role !== "assistant") return messages;
  return [...messages, message("user", [notice("Your server tool call was cut off. Go on with the task.")])];
}

async function consultHooks(
  agent: Agent,
  { trigger, instructions }: Compaction,
  messages: Message[],
): Promise<{ instructions: string | undefined; carry: string[] }> {
  const wishes = [instructions];
  const carry: string[] = [];
  for (const hooks of agent.hooks) {
    if (!hooks.beforeCompact) continue;
    const answer = await agent.callOut("beforeCompact", (about) =>
      hooks.beforeCompact?.(withMessages({ ...about, trigger }, messages)),
    );
    checkAnswer("beforeCompact", answer, ["instructions", "carry"]);
    if (![answer?.instructions, answer?.carry].every((text) => text == null || typeof text === "string")) {
      throw misuse("beforeCompact's `instructions` and `carry` must be strings.");
    }
    wishes.push(answer?.instructions);
    if (answer?.carry) carry.push(answer.carry);
  }
  return { instructions: wishes.filter(Boolean).join("\n") || undefined, carry };
}

/** Of a summary that is too long, the middle goes: the goal is at its start and the latest facts at its end. */
function fitSummary({ summary }: Compacted, budget: number, count: (blocks: Block[]) => number): string | undefined {
  if (!summary) return undefined;
  const half = Math.floor((summary.length * budget) / count([textBlock(summary)]) / 2);
  return (
    2 * half >= summary.length ? summary : `${cut(summary, 0, half)}\n[…]\n${cut(summary, summary.length - half)}`
  ).toWellFormed();
}

function whatWasDropped(before: Message[], after: Message[], output: Compacted): ContextCompacted["dropped"] {
  const resultsOf = (messages: Message[]): [string, string][] =>
    messages
      .flatMap(blocksOf)
      .flatMap((block) => (block.type === "tool_result" ? [[block.tool_use_id, JSON.stringify(block.content)]] : []));
  const left = new Map(resultsOf(after));
  return {
    messages: Math.max(0, before.length - output.messages.length),
    results: resultsOf(before).flatMap(([id, content]) => (left.get(id) === content ? [] : id)),
  };
}
