import { stringify } from "safe-stable-stringify";
import type { Call } from "../log/conversation.js";

const LONGEST_CYCLE = 5;

export interface Repeat {
  verdict: "warn" | "stop";
  rounds: number;
  /** The tools of one round. */
  names: string[];
}

/** Finds a cycle of calls whose inputs and results come back unchanged, with nothing new between. */
export class RepeatDetector {
  readonly #warnOnRound: number;
  /** Newest first. */
  #recent: Call[] = [];
  /** At index n: how many calls in a row were the same as the call n + 1 before them. */
  #streaks: number[] = [];
  #warnedOnRound: number | undefined;

  constructor(warnOnRound: number) {
    this.#warnOnRound = warnOnRound;
  }

  reset(): void {
    this.#recent = [];
    this.#streaks = [];
    this.#warnedOnRound = undefined;
  }

  /** Takes the answered calls of one reply. Nobody is stopped who has not had the chance to read a warning. */
  check(calls: readonly Call[], isRepeatable: (name: string) => boolean): Repeat | undefined {
    for (const call of calls) {
      if (isRepeatable(call.name)) this.reset();
      else this.#add(call);
    }
    const { rounds, length } = this.#longest();
    const warnedOn = this.#warnedOnRound;
    if (rounds < this.#warnOnRound || rounds === warnedOn) return undefined;
    this.#warnedOnRound = rounds;
    const names = this.#recent.slice(0, length).map((call) => call.name);
    return { verdict: warnedOn === undefined ? "warn" : "stop", rounds, names: names.reverse() };
  }

  #add(call: Call): void {
    this.#streaks = this.#recent.map((earlier, n) => (isSame(call, earlier) ? (this.#streaks[n] ?? 0) + 1 : 0));
    this.#recent = [call, ...this.#recent.slice(0, LONGEST_CYCLE - 1)];
    if (this.#longest().rounds < this.#warnOnRound) this.#warnedOnRound = undefined;
  }

  #longest(): { rounds: number; length: number } {
    const rounds = this.#streaks.map((streak, n) => 1 + Math.floor(streak / (n + 1)));
    const most = Math.max(1, ...rounds);
    return { rounds: most, length: rounds.indexOf(most) + 1 };
  }
}

function isSame(a: Call, b: Call): boolean {
  // A clipped result names its own call id, so the whole text is compared.
  const [first, second] = [a, b].map(({ result }) => result?.full ?? result?.content);
  const sameResult = typeof first === "string" ? first === second : stringify(first) === stringify(second);
  return a.name === b.name && sameResult && stringify(a.input) === stringify(b.input);
}
