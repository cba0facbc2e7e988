import assert from "node:assert/strict";
import type { AgentOptions } from "fuseloop";
import { callId } from "../../shared/model/reply.js";
import type { Script } from "./server.js";

/** How many large results or errors come in a row. */
const IN_A_ROW = 4;
const SECRET = "hunter2hunter2";
const MARK = "The mark of a whole result.";
const CODE = 'const total = add("a", "b"); // the sum\n';

export interface Workload {
  /** In characters, or in turns for the long run. */
  size: number;
  script(size: number): Script;
  prompt?(size: number): AgentOptions["prompt"];
  /** What the tool returns, or throws if it is an error. */
  value?(size: number, turn: number): unknown;
  /** Throws unless the work was really done. */
  check(seen: { size: number; history: string; inputChars: number; compactions: number; tokenizer: boolean }): void;
  /** It has no session, so its log is on the heap. */
  inMemory?: true;
  /** Its large values belong on disk, not on the heap. */
  mustRelease?: boolean;
  /** Ten times the size would take another path. */
  oneSize?: true;
  /** tiktoken is loaded before the clocks start. */
  preloads?: true;
}

/** The copy is one flat string, as text from a file or a socket is. */
const fill = (unit: string, chars: number): string => structuredClone("".padEnd(chars, unit));

const calls =
  (count: number): Script =>
  (turn) =>
    turn <= count ? { name: "work", input: { turn } } : undefined;

function rows(chars: number, id: (n: number) => unknown): unknown[] {
  const row = (n: number): object => ({
    id: id(n),
    name: `customer ${n}`,
    due: n * 1.25,
    tags: ["a", "b"],
    paid: true,
  });
  return Array.from({ length: chars / 80 }, (_, n) => row(n));
}

/** Large results, a call at which the heap is read, and a search for the mark, which clipping has cut out. */
const results = (make: (chars: number, turn: number) => unknown): Workload => ({
  size: 5e6,
  mustRelease: true,
  script: () => (turn) =>
    turn === IN_A_ROW + 2 ? { name: "recall", input: { id: callId(1), query: "mark of" } } : calls(IN_A_ROW + 1)(turn),
  value: (size, turn) => (turn <= IN_A_ROW ? make(size, turn) : "ok"),
  check({ history }) {
    assert.equal(history.split("[Clipped: ").length - 1, IN_A_ROW);
    assert.equal(history.split(MARK).length - 1, 1);
  },
});

const text = (chars: number, turn: number): string =>
  structuredClone(fill(CODE, chars * 0.15) + MARK + fill(`${turn} ${CODE}`, chars * 0.85));

const json =
  (id: (n: number) => unknown) =>
  (chars: number): object => ({ head: rows(chars * 0.15, id), mark: MARK, rest: rows(chars * 0.85, id) });

const errors = (unit: string): Workload => ({
  size: 5e6,
  script: () => calls(IN_A_ROW + 1),
  value: (size, turn) =>
    turn <= IN_A_ROW ? new Error(structuredClone(`Failed with token=${SECRET}\n${fill(unit, size)}`)) : "ok",
  check({ history }) {
    assert.equal(history.split("Failed with token=[redacted]").length - 1, IN_A_ROW);
    assert(!history.includes(SECRET) && !history.includes("/srv/"));
  },
});

/** A prompt so near the trigger that the gauge loads tiktoken and counts all of it. */
const counting = (unit: string, size: number): Workload => ({
  size,
  oneSize: true,
  script: () => calls(0),
  prompt: (chars) => Array.from({ length: 10 }, () => ({ type: "text", text: fill(unit, chars / 10) })),
  check: ({ tokenizer }) => assert(tokenizer),
});

export const LONG_RUN = "long run";

export const WORKLOADS: Record<string, Workload> = {
  [LONG_RUN]: {
    size: 5000,
    script: (turns) => calls(turns),
    value: (_size, turn) => fill(`src/${turn}.ts: ${CODE}`, 2000),
    check: ({ compactions }) => assert(compactions > 0),
  },
  "Tool input, 20-byte deltas": {
    size: 1e6,
    script: (size) => (turn) =>
      turn === 1 ? { name: "work", input: { content: fill("some words ", size) } } : undefined,
    check: ({ size, inputChars }) => assert.equal(inputChars, size),
  },
  "Results, text": results(text),
  "Results, text, no session": { ...results(text), inMemory: true, mustRelease: false },
  "Results, JSON rows": results(json(Number)),
  "Results, JSON rows with BigInts": results(json(BigInt)),
  "Errors, one long line": errors("x"),
  "Errors, stack lines": errors("    at load (/srv/app/src/ledger.js:10:5)\n"),
  "Errors, paths and secrets": errors(`open /srv/app/My Files/a.txt postgres://me:${SECRET}@db/x password=${SECRET} `),
  "tiktoken, counting code": { ...counting(CODE, 240_000), preloads: true },
  "tiktoken, counting Chinese": { ...counting("账目已经核对完毕没有发现任何差异", 60_000), preloads: true },
  "tiktoken, loading and counting": counting(CODE, 240_000),
};
