// Fills a timed session with text, plays it as the model, and keeps the bill. Every policy gets the same replies.
import type { Client } from "fuseloop";
import { CHARS_PER_TOKEN, HOUR_MS, PromptCache, textOf, type Request } from "./cache.js";
import type { TimedSession } from "./sessions.js";

export const MODEL = "claude-sonnet-5-6";
export const TOOL = { name: "work", description: "Works.", input_schema: { type: "object" as const } };
/** USD per million tokens: the list prices of the model. */
const PRICES = { uncached: 2, output: 10, read: 0.1, written5m: 2.5, written1h: 4 };
const SUMMARY_TOKENS = 3000;
/** What the model reads again after a compaction. It comes with the next tool result. */
const REREAD_TOKENS = 15_000;

const WORDS = "then run the test and see ";
const filler = (tokens: number, label: string): string => label.padEnd(tokens * CHARS_PER_TOKEN, WORDS);

export const ITEMS = {
  output: "Replies",
  reads: "Cache reads",
  writes: "Writing new tokens",
  shortPause: "Writing again, after under an hour",
  longPause: "Writing again, after an hour or more",
  compaction: "Summaries, and writing what they leave",
  keepAlive: "Keep-alives",
};
type Item = keyof typeof ITEMS;

export interface Bill {
  usd: Record<Item, number>;
  summaries: number;
  /** Summaries, and the times that old results were replaced by stubs. */
  compactions: number;
  userMessages: number;
  /** How many of them the last request held, word for word. */
  userMessagesKept: number;
}

export interface Answer {
  content: object[];
  stop_reason: string;
  usage: Record<string, unknown>;
  promptTokens: number;
}

export class Script {
  readonly system: string;
  readonly #requests: TimedSession["requests"];
  readonly #sleep: (ms: number) => Promise<unknown>;
  readonly #cache = new PromptCache();
  readonly #usd = Object.fromEntries(Object.keys(ITEMS).map((item) => [item, 0])) as Bill["usd"];
  readonly #said: string[] = [];
  #played = 0;
  #summaries = 0;
  #compactions = 0;
  #toReread = 0;
  #lastMessages: Request["messages"] = [];

  constructor({ setupTokens, requests }: TimedSession, sleep: (ms: number) => Promise<unknown>) {
    this.system = filler(setupTokens, "System: ");
    this.#requests = requests;
    this.#sleep = sleep;
  }

  get isOver(): boolean {
    return this.#played === this.#requests.length;
  }

  /** Waits out the gap before the next request, and returns what the user or the tool adds to it. */
  async next(): Promise<string> {
    const index = this.#played;
    const [gapSeconds, fromUser, growth] = this.#requests[index]!;
    await this.#sleep(gapSeconds * 1000);
    const tokens = growth - this.#keptOfReply(index - 1);
    if (fromUser || index === 0) {
      this.#said.push(filler(tokens, `U${index} `));
      return this.#said.at(-1)!;
    }
    const result = filler(tokens + this.#toReread, `T${index} `);
    this.#toReread = 0;
    return result;
  }

  readonly client = {
    beta: { messages: { create: async (request: Request) => this.#respond(request) } },
  } as unknown as Client;

  answer(request: Request): Answer {
    const { read, written5m, written1h, uncached, writtenAgain, continues } = this.#cache.use(request);
    const isKeepAlive = request.max_tokens <= 1;
    const isSummary = !isKeepAlive && textOf(request.messages.at(-1) as object).includes("<summary>");
    const { output, ...reply } = isKeepAlive
      ? { content: [], stop_reason: "max_tokens", output: request.max_tokens }
      : isSummary
        ? this.#summary()
        : this.#turn(request, continues);

    const charge = (item: Item, microUsd: number): void => {
      this.#usd[isKeepAlive ? "keepAlive" : isSummary ? "compaction" : item] += microUsd / 1e6;
    };
    const writing = written5m * PRICES.written5m + written1h * PRICES.written1h;
    const again = writtenAgain && (writing * writtenAgain) / (written5m + written1h);
    const gapSeconds = this.#requests[this.#played - 1]?.[0] ?? 0;
    charge("output", output * PRICES.output);
    charge("reads", read * PRICES.read);
    charge(gapSeconds * 1000 < HOUR_MS ? "shortPause" : "longPause", again);
    charge(continues ? "writes" : "compaction", writing - again + uncached * PRICES.uncached);

    const usage = {
      input_tokens: uncached,
      output_tokens: output,
      cache_read_input_tokens: read,
      cache_creation_input_tokens: written5m + written1h,
      cache_creation: { ephemeral_5m_input_tokens: written5m, ephemeral_1h_input_tokens: written1h },
    };
    return { ...reply, usage, promptTokens: read + written5m + written1h + uncached };
  }

  bill(): Bill {
    // A replay that stopped early would look cheap.
    if (!this.isOver) throw new Error(`Played ${this.#played} of ${this.#requests.length} replies.`);
    const sent = this.#lastMessages.map((message) => textOf(message as object)).join("");
    return {
      usd: this.#usd,
      summaries: this.#summaries,
      compactions: this.#compactions,
      userMessages: this.#said.length,
      userMessagesKept: this.#said.filter((text) => sent.includes(text)).length,
    };
  }

  #respond(request: Request): object {
    const { content, stop_reason, usage } = this.answer(request);
    return request.stream ? stream(content, stop_reason, usage) : { model: MODEL, content, stop_reason, usage };
  }

  #summary(): { content: object[]; stop_reason: string; output: number } {
    const text = `<summary>${filler(SUMMARY_TOKENS, `S${++this.#summaries} `)}</summary>`;
    return { content: [{ type: "text", text }], stop_reason: "end_turn", output: SUMMARY_TOKENS };
  }

  #turn({ messages }: Request, continues: boolean): { content: object[]; stop_reason: string; output: number } {
    if (!continues) {
      this.#compactions++;
      this.#toReread = REREAD_TOKENS;
    }
    this.#lastMessages = messages;
    const index = this.#played++;
    const output = this.#requests[index]![3];
    const text = { type: "text", text: filler(this.#keptOfReply(index), `A${index} `) };
    if (this.#requests[index + 1]?.[1] !== 0) return { content: [text], stop_reason: "end_turn", output };
    const call = { type: "tool_use", id: `toolu_${index}`, name: TOOL.name, input: {} };
    return { content: [text, call], stop_reason: "tool_use", output };
  }

  /** A reply is billed in full, but the recorded prompt sometimes grew by less, as when thinking was dropped. */
  #keptOfReply(index: number): number {
    return Math.min(this.#requests[index]?.[3] ?? 0, this.#requests[index + 1]?.[2] ?? Infinity);
  }
}

/** Only the fields that the loop reads. */
async function* stream(content: object[], stop_reason: string, usage: Answer["usage"]): AsyncGenerator<object> {
  yield { type: "message_start", message: { model: MODEL, content: [], usage } };
  for (const [index, content_block] of content.entries()) {
    yield { type: "content_block_start", index, content_block };
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: { stop_reason }, usage };
  yield { type: "message_stop" };
}
