// Fills a shape with text, and plays it as the model. Every policy gets the same replies and the same summary.
import { fakeApi, type FakeApi, type FakeCall, type FakeRequest } from "fuseloop/testing";
import type { Shape } from "./shape.js";

const WORDS = "const next = items.map((item) => item.size); // and then the result is checked again\n";
const filler = (chars: number, label = ""): string => label.padEnd(chars, WORDS);

export const MODEL = "claude-sonnet-5-6";
export const SYSTEM = filler(4000);
export const INPUT_SCHEMA = { type: "object" as const, properties: { text: { type: "string" } } };
/** About the 1,200 words that the built-in compactor asks for at most. */
const SUMMARY = `<summary>${filler(8000, "Summary: ")}</summary>`;

interface Round {
  text: string;
  calls: FakeCall[];
  /** What the user says before the next reply. */
  said: string[];
}

export class Script {
  readonly client: FakeApi["client"];
  readonly toolNames = new Set<string>();
  readonly userMessages: string[] = [];
  readonly prompt: string[] = [];
  readonly rounds: Round[] = [];
  /** How many replies were still in the context after each summary. */
  readonly repliesKept: number[] = [];
  /** Called while a reply is on its way, with each message that the user sends after it. */
  onUserMessage: (text: string) => void = () => {};
  readonly #results = new Map<string, string>();
  readonly #rejections: string[];
  #played = 0;
  #justSummarized = false;
  #lastRequest: FakeRequest | undefined;

  constructor({ steps }: Shape) {
    for (const step of steps) {
      if ("userChars" in step) this.#addUserMessage(step.userChars);
      else this.#addRound(step);
    }
    const api = fakeApi((request) => this.#reply(request), { keepRequests: false });
    this.client = api.client;
    this.#rejections = api.rejections;
  }

  resultOf(callId: string): string {
    const result = this.#results.get(callId);
    if (result === undefined) throw new Error(`The script has no call "${callId}".`);
    return result;
  }

  /** How many of the user's messages the last request held, word for word. */
  userMessagesKept(): number {
    const sent = JSON.stringify(this.#lastRequest?.messages);
    return this.userMessages.filter((text) => sent.includes(JSON.stringify(text))).length;
  }

  /** A run that stopped early would look cheap. */
  assertPlayed(): void {
    if (this.#rejections.length > 0) throw new Error(`The fake refused a request: ${this.#rejections[0]}`);
    if (this.#played !== this.rounds.length)
      throw new Error(`Played ${this.#played} of ${this.rounds.length} replies.`);
  }

  #addUserMessage(chars: number): void {
    const text = filler(chars, `User ${this.userMessages.length}: `);
    this.userMessages.push(text);
    (this.rounds.at(-1)?.said ?? this.prompt).push(text);
  }

  #addRound(step: Extract<Shape["steps"][number], { calls: unknown }>): void {
    const calls = step.calls.map(({ name, inputChars, resultChars }) => {
      const id = `toolu_${String(this.#results.size).padStart(24, "0")}`;
      this.#results.set(id, filler(resultChars));
      this.toolNames.add(name);
      return { id, name, input: { text: filler(inputChars - '{"text":""}'.length) } };
    });
    this.rounds.push({ text: filler(step.textChars), calls, said: [] });
  }

  #reply(request: FakeRequest): string | { text?: string; calls: FakeCall[] } {
    if (JSON.stringify(request.messages.at(-1)).includes("<summary>")) {
      this.#justSummarized = true;
      return SUMMARY;
    }
    if (this.#justSummarized) {
      const replies = request.messages.filter(({ role }) => role === "assistant");
      this.repliesKept.push(replies.filter((reply) => !JSON.stringify(reply).includes("Summary: ")).length);
    }
    this.#justSummarized = false;
    this.#lastRequest = request;
    const round = this.rounds[this.#played++];
    if (!round) throw new Error("The script has ended.");
    for (const text of round.said) this.onUserMessage(text);
    return { text: round.text || undefined, calls: round.calls };
  }
}
