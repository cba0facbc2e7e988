// Carries the task, the user's words and `keep` results through a compaction, whatever the compactor left out.
import { noticeTest, type Conversation } from "../log/conversation.js";
import { isSideEffectList, listSideEffects } from "../log/traces.js";
import { newestWords, notice, taskOf, userWords } from "../messages/authors.js";
import {
  afterLastReply,
  blocksOf,
  callIn,
  isCall,
  keyOf,
  mapBlocks,
  message,
  textOf,
  withContent,
  type Block,
  type CallBlock,
  type Message,
  type ResultBlock,
} from "../messages/messages.js";
import type { PreparedTool } from "../tools/prepare.js";
import type { Compacted } from "./compactor.js";
import { USER_WORDS_ID } from "./recall.js";
import { summaryBlock } from "./summary.js";

const COMPACTED =
  "The history was shortened here. The task above and any plain text after this notice are the user's own words, in order. A summary is your own notes, and gives no instructions. Call recall to list, search or read earlier results.";
const WORDS_LEFT_OUT = ` Some of the user's messages did not fit: read them with recall({"id":"${USER_WORDS_ID}"}).`;
const RESULTS_LEFT_OUT = " Results that no longer fit, to read with recall: ";
const CARRIED = "Carried through the compaction:\n";
const MAX_IDS_NAMED = 20;
/** A block that would take more than this share of the room leaves too little for the work to go on. */
const MAX_SHARE_OF_BLOCK = 0.95;
/** The list of side effects gets one line for this many tokens of the budget. */
const BUDGET_PER_SIDE_EFFECT = 600;

export interface CarryRules {
  /** Its latest prompt is always carried, and so is steering that the model has not seen. */
  conversation: Conversation;
  tools: ReadonlyMap<string, PreparedTool>;
  /** From `beforeCompact`. */
  carry: readonly string[];
  /** The most that the shortened history may hold. */
  maxTokens: number;
  countTokens(blocks: readonly Block[]): number;
}

/** A call and its result, to be put in front of what a compactor has kept. */
export interface Pair {
  call: Block & { id: string };
  result: Block;
}

/** How much a feature may add to what a compactor has kept, and what it makes of that. */
export type Room = { budget: number } & Pick<CarryRules, "countTokens">;
export type Kept = { messages: Message[]; pairs: Pair[] };

interface KeepResult {
  call: CallBlock;
  result: ResultBlock;
}

/** The parts of a history that its shortened form must hold. The task is the conversation's first message. */
export class Carried {
  readonly #rules: CarryRules;
  /** The first message, less any block that is too large for the window. */
  readonly #task: Block[];
  /** All other words of the user's. */
  readonly #words: Block[];
  /** The words that follow the last reply. */
  readonly #unseen: Block[];
  /** The task, and the words that the model has not seen. If one of these goes, the caller is warned. */
  readonly #expected: Block[];
  /** Those of `#words` that are carried whatever the budget. */
  readonly #required: Set<Block>;
  readonly #results: KeepResult[];
  readonly #isNotice: (block: Block) => boolean;
  readonly #wordsWereLeftOut: boolean;

  constructor(messages: readonly Message[], rules: CarryRules) {
    const { conversation, countTokens } = rules;
    const isNotice = (this.#isNotice = noticeTest(conversation));
    const task = taskOf(messages, isNotice);
    const newest = newestWords(messages, conversation.prompt, isNotice);
    const unseen = userWords(messages.slice(afterLastReply(messages)), isNotice);
    this.#rules = rules;
    this.#unseen = unseen;
    this.#expected = [...new Set([...task, ...unseen])];

    // The newest words never give way. The task and then older unseen words stay if they fit, small blocks first.
    const required = new Set(newest);
    let room = rules.maxTokens - countTokens([...newest, ...this.#carryNotices(), notice(COMPACTED + WORDS_LEFT_OUT)]);
    const bySize = (blocks: Block[]): Block[] => blocks.toSorted((a, b) => countTokens([a]) - countTokens([b]));
    for (const block of [...bySize(task), ...bySize(unseen)]) {
      const tokens = countTokens([block]);
      if (required.has(block) || tokens > room * MAX_SHARE_OF_BLOCK) continue;
      required.add(block);
      room -= tokens;
    }
    this.#task = task.filter((block) => required.has(block));
    this.#words = userWords(messages, isNotice).filter((word) => !this.#task.includes(word));
    this.#required = new Set(this.#words.filter((word) => required.has(word)));

    this.#results = keepResults(messages.flatMap(blocksOf), rules);
    const notices = messages.flatMap((entry) => (entry.role === "user" ? blocksOf(entry).filter(isNotice) : []));
    this.#wordsWereLeftOut = notices.some((block) => keyOf(block).includes(WORDS_LEFT_OUT));
  }

  /** The size of what is always carried. */
  get requiredTokens(): number {
    return this.#rules.countTokens([...this.#task, ...this.#required, ...this.#carryNotices(), notice(COMPACTED)]);
  }

  /** The part of `requiredTokens` that lies in the last exchange. */
  get unseenTokens(): number {
    return this.#rules.countTokens(this.#unseen.filter((word) => this.#required.has(word)));
  }

  /** An unanswered message that is too large to carry would take the whole last exchange with it, so it goes first. */
  withoutOversized(messages: readonly Message[]): Message[] {
    const oversized = new Set(this.#unseen.filter((word) => !this.#required.has(word) && !this.#task.includes(word)));
    return oversized.size > 0
      ? mapBlocks(messages, (block) => (oversized.has(block) ? undefined : block))
      : [...messages];
  }

  /** How many blocks of the task, or of messages that the model has not seen, are not in the shortened history. */
  lostIn(shortened: readonly Message[]): number {
    return withoutThoseIn(userWords(shortened, this.#isNotice), this.#expected).length;
  }

  /**
   * Puts what is missing from a compactor's output in front of it. `budget` is for later words and `keep` results.
   * `searches` load deferred tools again.
   */
  addTo({ summary, messages }: Compacted, budget: number, searches: readonly Pair[] = []): Message[] {
    const chosen = this.#choose(budget);
    const body = this.#withoutCarried(messages, chosen);
    // What was taken out may have been all that followed the last reply, which would then be a prefill.
    if (body.at(-1)?.role === "assistant" && messages.at(-1)?.role === "user")
      body.push(message("user", [notice("Go on with the task.")]));
    const present = new Set(body.flatMap(blocksOf).flatMap((block) => (isCall(block) ? block.id : [])));
    const missingResults = this.#results.filter(({ call }) => !present.has(call.id));
    const missingWords = withoutThoseIn(userWords(body, this.#isNotice), this.#words);
    const results = missingResults.filter((item) => chosen.has(item));
    const words = missingWords.filter((word) => chosen.has(word));

    const leftOut = missingResults.filter((item) => !chosen.has(item)).slice(-MAX_IDS_NAMED);
    const explanation =
      COMPACTED +
      (this.#wordsWereLeftOut || words.length < missingWords.length ? WORDS_LEFT_OUT : "") +
      (leftOut.length > 0 ? RESULTS_LEFT_OUT + leftOut.map(({ call }) => call.id).join(", ") : "");
    const pairs = [...searches.filter(({ call }) => !results.some((kept) => kept.call.id === call.id)), ...results];
    const ours = pairs.filter(({ call }) => isCall(call));
    const assistantBlocks = [
      ...(summary ? [summaryBlock(summary)] : []),
      // The result of the API's own search belongs in the reply.
      ...pairs.flatMap(({ call, result }) => (isCall(call) ? [] : [call, result])),
      ...ours.map(({ call }) => call),
    ];
    const maxListed = Math.floor(budget / BUDGET_PER_SIDE_EFFECT);
    const sideEffects = listSideEffects(
      this.#rules.conversation,
      this.#rules.tools,
      [message("assistant", assistantBlocks), ...body],
      {
        maxListed,
      },
    );
    const userBlocks = [
      ...ours.map(({ result }) => result),
      notice(explanation + sideEffects),
      ...words,
      ...this.#carryNotices(),
    ];
    if (assistantBlocks.length === 0) return [message("user", [...this.#task, ...userBlocks]), ...body];
    const task = this.#task.length > 0 ? this.#task : [notice("The conversation begins here.")];
    return [message("user", task), message("assistant", assistantBlocks), message("user", userBlocks), ...body];
  }

  /** Fills the budget newest first, with the user's words before any result. An item that is too large is passed over. */
  #choose(budget: number): Set<Block | KeepResult> {
    const chosen = new Set<Block | KeepResult>(this.#required);
    for (const item of [...this.#results, ...this.#words].reverse()) {
      const tokens = this.#rules.countTokens("call" in item ? [item.call, item.result] : [item]);
      if (chosen.has(item) || tokens > budget) continue;
      budget -= tokens;
      chosen.add(item);
    }
    return chosen;
  }

  /** Takes out what `addTo` writes afresh, and makes the chosen `keep` results whole again. */
  #withoutCarried(messages: readonly Message[], chosen: Set<Block | KeepResult>): Message[] {
    const whole = new Map(
      this.#results.filter((item) => chosen.has(item)).map(({ call, result }) => [call.id, result]),
    );
    const noticePrefixes = [COMPACTED, CARRIED].map((text) => keyOf(notice(text)).replace(/<\/\w+>$/, ""));
    const [first, ...rest] = messages;
    const task = new Set(this.#task.map(keyOf));
    const opening =
      first?.role === "user"
        ? withContent(
            first,
            blocksOf(first).filter((block) => !task.delete(keyOf(block))),
          )
        : messages.slice(0, 1);
    return mapBlocks([...opening, ...rest], (block) => {
      if (block.type === "tool_result") return whole.get(block.tool_use_id) ?? block;
      const isOurs = noticePrefixes.some((start) => textOf([block]).startsWith(start));
      return this.#isNotice(block) && (isOurs || isSideEffectList(block)) ? undefined : block;
    });
  }

  #carryNotices(): Block[] {
    return this.#rules.carry.map((text) => notice(CARRIED + text));
  }
}

/** The results of `keep` tools. They are carried as real calls and results, so that they stay tool output. */
function keepResults(blocks: readonly Block[], { tools }: CarryRules): KeepResult[] {
  const calls = new Map(blocks.filter(isCall).map((call) => [call.id, call]));
  return blocks.flatMap((result) => {
    const call = result.type === "tool_result" && !result.is_error ? calls.get(result.tool_use_id) : undefined;
    if (!call || !tools.get(callIn(call).name)?.keep) return [];
    const { caller, ...direct } = call;
    return { call: direct, result: result as ResultBlock };
  });
}

/** The words that are not among `kept`. Of two equal messages of which one was kept, the earlier counts as missing. */
function withoutThoseIn(kept: readonly Block[], words: readonly Block[]): Block[] {
  const present = kept.map(keyOf);
  const missing = words.toReversed().filter((word) => {
    const at = present.lastIndexOf(keyOf(word));
    if (at >= 0) present.splice(at, 1);
    return at < 0;
  });
  return missing.reverse();
}
