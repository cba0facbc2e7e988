// One compaction: runs the compactor on the history, checks its output, adds what code carries, and logs the new history.
import { windowLimitReached } from "../guards/fuses.js";
import { runUserCode, Stop } from "../guards/stop.js";
import { noticeTest } from "../log/conversation.js";
import type { CompactionTrigger, ContextCompacted } from "../log/entries.js";
import { asTheyRan } from "../log/traces.js";
import type { Agent } from "../loop/agent.js";
import { looksLikeNotice } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  isCall,
  isMessage,
  mapBlocks,
  textBlock,
  textOf,
  withMessages,
  withoutThinking,
  type Block,
  type Message,
} from "../messages/messages.js";
import { normalizeHistory, type OnProblem } from "../messages/normalize.js";
import { openServerCalls, SERVER_CALL_CUT_OFF, withoutServerCalls } from "../messages/server-work.js";
import type { ModelChoice } from "../model/request.js";
import { AgentError, misuse } from "../util/errors.js";
import { attempt, isObject, plural, safeSlice } from "../util/text.js";
import { carriedOf } from "./carry.js";
import type { Compacted, CompactionJob, Compactor, CompactorOptions } from "./compactor.js";
import { calibrate, estimateRead, estimateSetup, MAX_SHARE_AFTER } from "./gauge.js";
import { earlierSummary, fallbackSummary, summarize } from "./summary.js";
import {
  clipToFit,
  cutPoints,
  endingOnUser,
  findGone,
  latestThatFit,
  shrink,
  stubResults,
  withServerSummariesAsText,
} from "./trim.js";

/** Shares of the token budget that is left after the system prompt, tools and task. */
const SHARES = { messages: 0.42, carried: 0.3, spare: 0.26, summary: 0.2 };
/** What a feature carries, such as the deferred tools that were loaded, gets what the others leave of that budget, up to this share. */
const MAX_SHARE_OF_FEATURE = 0.4;
const MAX_SUMMARY_WORDS = 1200;
/** The share of the target that the latest exchanges may fill untouched. */
const LATEST_SHARE = 0.15;
/** Stubs lose the prompt cache just as a summary does, so they must shrink the context to this share to be worth it. */
const STUBS_MUST_REACH = 0.3;

interface CompactionPlan {
  trigger: CompactionTrigger;
  choice: ModelChoice;
  tokens: number;
  /** The size that triggers a compaction. */
  triggerTokens: number;
  instructions?: string;
  /** Is asked when the request for a summary has failed. */
  goesOnWithoutSummary(error: unknown): boolean;
}

export async function compact(agent: Agent, compactor: Compactor, plan: CompactionPlan): Promise<void> {
  const { conversation, config } = agent;
  const { trigger, choice, tokens, triggerTokens } = plan;
  const messages = withoutOpenServerCalls(asTheyRan(conversation));
  const { instructions, carry } = await runBeforeCompact(agent, plan, messages);

  const scale = calibrate(conversation, config.setup, tokens);
  const count = (blocks: readonly Block[]): number => Math.ceil(estimateRead(blocks, config.setup) * scale);
  const countTokens = (some: readonly Message[]): number => count(some.flatMap(blocksOf));
  const windowIsFull = (what: string, size: number, why = ""): Stop =>
    new Stop(windowLimitReached(`${what} about ${size} of the ${triggerTokens} tokens allowed${why}.`));

  const setupTokens = Math.ceil(estimateSetup(config.setup) * scale);
  const maxTokens = triggerTokens * MAX_SHARE_AFTER - setupTokens;
  const carried = await carriedOf(agent, messages, carry, { budget: maxTokens, countTokens: count });
  const fixedTokens = setupTokens + carried.requiredTokens;
  const freeTokens = maxTokens - carried.requiredTokens;
  if (freeTokens <= 0) throw windowIsFull("The system prompt, tools and task take", fixedTokens);

  // The last results are in no prompt cache yet, so clipping them for the summary request costs no cache hit.
  // Clipping any earlier result would also void the thinking that follows it.
  const asSent = withoutOpenServerCalls(conversation.messages);
  const lastReply = lastReplyIn(asSent);
  const clipped = clipToFit(asSent.slice(lastReply), triggerTokens / 2, countTokens);
  const toSummarize = clipped ? [...asSent.slice(0, lastReply), ...clipped] : asSent;
  const summaryJob = {
    choice,
    messages: toSummarize,
    tokens: tokens - (countTokens(asSent) - countTokens(toSummarize)),
    overflowed: trigger === "overflow",
    maxWords: Math.min(MAX_SUMMARY_WORDS, Math.ceil((freeTokens * SHARES.summary) / 2)),
    shrinkTo(budget: number): Message[] {
      const summary = earlierSummary(messages);
      const since = messages.slice(cutPoints(messages)[summary ? 1 : 0] ?? messages.length);
      const free = Math.max(0, budget - fixedTokens - count([textBlock(summary ?? "")]));
      return carried.addTo(
        { summary, messages: shrink(withServerSummariesAsText(since), free * (1 - SHARES.carried), countTokens) },
        free * SHARES.carried,
      );
    },
  };
  // The model asked for the last results and has not read them, so they get the room that the carried parts do not need.
  const usualTokens = freeTokens * SHARES.messages;
  const carriers = config.features.filter((feature) => feature.carry);
  const spareTokens = carriers.length > 0 ? 0 : Math.max(0, freeTokens * SHARES.spare - carried.optionalTokens);
  const unreadTokens = countTokens(messages.slice(lastReplyIn(messages))) - carried.unseenTokens;
  const job: CompactionJob = {
    messages: structuredClone(carried.withoutOversized),
    trigger,
    instructions,
    tokens,
    // The newest words have room of their own, so they do not crowd out the exchange that they end.
    targetTokens:
      Math.floor(Math.max(usualTokens, Math.min(unreadTokens, usualTokens + spareTokens))) + carried.unseenTokens,
    countTokens,
    signal: agent.signal,
    async summarize(options) {
      const asked = summarize(agent, summaryJob, options?.instructions ?? instructions, options?.model);
      const summary = await asked.catch((error) =>
        plan.goesOnWithoutSummary(error) ? undefined : Promise.reject(error),
      );
      if (!summary) agent.warn("summary_failed", "No usable summary came, so the history is shortened without one.");
      return summary;
    },
  };

  const output = validateCompacted(await runCompactor(compactor, job), messages, (problem) =>
    agent.warn("invalid_content", `In the compacted history: ${problem}`),
  );
  const summary = fitSummary(output, freeTokens * SHARES.summary, count);
  const kept = withServerSummariesAsText(output.messages);
  let shortened = carried.addTo({ messages: kept, summary }, freeTokens * SHARES.carried);
  for (const feature of carriers) {
    const budget = Math.min(maxTokens - countTokens(shortened), freeTokens * MAX_SHARE_OF_FEATURE);
    const added = feature.carry!(messages, kept, { budget, countTokens: count }, agent);
    shortened = carried.addTo({ messages: added.messages, summary }, freeTokens * SHARES.carried, added.pairs);
  }
  const tokensAfter = setupTokens + countTokens(shortened);
  if (tokensAfter > triggerTokens * MAX_SHARE_AFTER && tokens >= triggerTokens)
    throw windowIsFull("Compacting would leave", tokensAfter, ", which gains too little");
  warnOfLost(agent, carried.lostIn(shortened));
  await agent.record({
    type: "context_compacted",
    trigger,
    tokensBefore: tokens,
    tokensAfter,
    dropped: whatWasDropped(messages, shortened),
    ...(summary && { summary }),
    messages: shortened,
  });
}

const lastReplyIn = (messages: readonly Message[]): number => Math.max(0, afterLastReply(messages) - 1);

function warnOfLost({ conversation, warn }: Agent, lost: readonly Block[]): void {
  const notices = lost.filter(noticeTest(conversation)).length;
  if (notices > 0) warn("notifications_dropped", "A notification did not fit the context, so the model never saw it.");
  if (lost.length > notices)
    warn(
      "message_too_large",
      `The task, or a message that the model has not seen, did not fit the context (${plural(lost.length - notices, "block")}). The model can read it with recall.`,
    );
}

/** An `AgentError`, such as that of a failed `job.summarize`, keeps its code. Any other error is the compactor's own. */
function runCompactor(compactor: Compactor, job: CompactionJob): Promise<Compacted> {
  return runUserCode("The compactor", job.signal, () => compactor.compact(job)).catch((error: Error) => {
    throw error.cause instanceof AgentError ? error.cause : error;
  });
}

/** Unfinished server work does not survive a rewrite, and what is left of a paused reply would be a prefill. */
function withoutOpenServerCalls(history: readonly Message[]): Message[] {
  const unanswered = openServerCalls(history);
  if (unanswered.size === 0) return [...history];
  return endingOnUser(withoutThinking(withoutServerCalls(history, unanswered)), SERVER_CALL_CUT_OFF);
}

async function runBeforeCompact(
  agent: Agent,
  { trigger, instructions }: CompactionPlan,
  messages: Message[],
): Promise<{ instructions: string | undefined; carry: string[] }> {
  const allInstructions = [instructions];
  const carry: string[] = [];
  for await (const returned of agent.hooks.run("beforeCompact", () => withMessages({ trigger }, messages))) {
    if (![returned?.instructions, returned?.carry].every((text) => text == null || typeof text === "string")) {
      throw misuse("beforeCompact's `instructions` and `carry` must be strings.");
    }
    allInstructions.push(returned?.instructions);
    if (returned?.carry) carry.push(returned.carry);
  }
  return { instructions: allInstructions.filter(Boolean).join("\n") || undefined, carry };
}

/** Cuts the middle out of a summary that is too long, because the goal is at its start and the latest facts at its end. */
function fitSummary({ summary }: Compacted, budget: number, count: (blocks: Block[]) => number): string | undefined {
  if (!summary) return undefined;
  const half = Math.floor((summary.length * budget) / count([textBlock(summary)]) / 2);
  if (2 * half >= summary.length) return summary.toWellFormed();
  return `${safeSlice(summary, 0, half)}\n[…]\n${safeSlice(summary, summary.length - half)}`.toWellFormed();
}

/** A compactor's output replaces the history for good, so it is checked first. Harmless flaws are mended. */
function validateCompacted(output: Compacted, before: readonly Message[], onProblem: OnProblem): Compacted {
  // A compactor is not to blame for the flaws of a stored history. If the API minds them, smaller histories are tried.
  const wasFlawed = Boolean(pairingProblem(before)) || !attempt(() => normalizeHistory(before));
  const problem = shapeProblem(output, before) ?? (wasFlawed ? undefined : pairingProblem(output.messages));
  if (problem) throw misuse(`The compactor's output was refused, and the history is unchanged: ${problem}.`);
  // Text that a compactor wrote in the user's role must not pass for the user's words. It belongs in the summary.
  const userBlocks = before.flatMap((entry) => (entry.role === "assistant" ? [] : blocksOf(entry)));
  const known = new Set(userBlocks.map((block) => textOf([block])));
  const summary = [output.summary ?? ""];
  const messages = mapBlocks(withoutThinking(output.messages), (block, role) => {
    if (role === "assistant" || block.type !== "text" || known.has(block.text) || looksLikeNotice(block)) return block;
    summary.push(textOf([block]));
    return undefined;
  });
  const mended = wasFlawed ? messages : normalizeHistory(messages, undefined, onProblem);
  return { summary: summary.join("\n").trim(), messages: mended };
}

function shapeProblem(output: Compacted, before: readonly Message[]): string | undefined {
  if (!isObject(output) || !Array.isArray(output.messages) || !output.messages.every(isMessage)) {
    return "it must be { messages, summary }, with a list of { role, content } messages";
  }
  const { messages, summary } = output as Compacted;
  if (summary !== undefined && typeof summary !== "string") return "its summary must be a string";
  const wouldPrefill = withoutThinking(messages).at(-1)?.role === "assistant" && before.at(-1)?.role !== "assistant";
  return wouldPrefill ? "it must end on the user" : undefined;
}

function pairingProblem(messages: readonly Message[]): string | undefined {
  const seen = new Set<string>();
  const open = new Set<string>();
  for (const [index, entry] of messages.entries()) {
    if (entry.role === "assistant" && messages[index - 1]?.role !== "assistant" && open.size > 0) break;
    for (const block of blocksOf(entry)) {
      if (isCall(block)) open.add(block.id);
      if ("id" in block && seen.has(block.id)) return `call "${block.id}" is in it twice`;
      if ("id" in block) seen.add(block.id);
      if (!("tool_use_id" in block)) continue;
      const hasCall = block.type === "tool_result" ? open.delete(block.tool_use_id) : seen.has(block.tool_use_id);
      if (!hasCall) return `the result of call "${block.tool_use_id}" is cut off from its call`;
    }
  }
  return open.size > 0 ? `call "${[...open][0]}" is cut off from its result` : undefined;
}

function whatWasDropped(before: readonly Message[], after: readonly Message[]): ContextCompacted["dropped"] {
  const left = new Map(resultsOf(after));
  return {
    messages: findGone(before, blocksOf, after).length,
    results: resultsOf(before).flatMap(([id, content]) => (left.get(id) === content ? [] : id)),
  };
}

const resultsOf = (messages: readonly Message[]): [id: string, content: string][] =>
  messages
    .flatMap(blocksOf)
    .flatMap((block) => (block.type === "tool_result" ? [[block.tool_use_id, JSON.stringify(block.content)]] : []));

/** The built-in compactor. */
export async function stubOrSummarize(
  job: CompactionJob,
  { instructions, model }: CompactorOptions,
): Promise<Compacted> {
  const { messages, targetTokens, countTokens } = job;
  const points = cutPoints(messages);
  // With no reply there is nothing to summarise. The loop carries as many of the user's words as fit.
  if (points.length === 0) return { messages: [] };
  // The last exchange always stays, and the older half of them never does.
  const fitting = latestThatFit(messages, targetTokens * LATEST_SHARE, countTokens);
  const start = Math.min(Math.max(fitting, points[Math.floor(points.length / 2)]!), points.at(-1)!);
  const old = messages.slice(0, start);
  const latest = shrink(messages.slice(start), targetTokens, countTokens);

  const stubbed = [...stubResults(old), ...latest];
  const left = job.tokens - (countTokens(messages) - countTokens(stubbed));
  const stubsSuffice = left <= job.tokens * STUBS_MUST_REACH && countTokens(stubbed) <= targetTokens;
  // Results can be recalled, but what the latest replies lose is gone unless a summary tells of it.
  const replies = (some: readonly Message[]): Message[] => some.filter(({ role }) => role === "assistant");
  const repliesAreWhole = countTokens(replies(latest)) === countTokens(replies(messages.slice(start)));
  if (stubsSuffice && repliesAreWhole && job.trigger !== "manual") return { messages: stubbed };

  const all = [instructions, job.instructions].filter(Boolean).join("\n");
  const summary = await job.summarize({ instructions: all, model });
  return { messages: latest, summary: summary ?? fallbackSummary(repliesAreWhole ? old : messages) };
}
