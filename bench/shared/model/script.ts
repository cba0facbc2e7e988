// What the server and the measured processes agree on. It imports nothing, so that it adds nothing to either.

export const MODEL = "claude-sonnet-5-5";
export const MAX_TOKENS = 32_000;
export const API_KEY = "scripted";
export const SYSTEM = "You review source files. Read them one at a time, then report.";
export const TOOL_NAME = "read_part";
export const ANSWER = "I have read every part, and found nothing to change.";

/** The warm-up is run 0, and has one tool call. Measured runs count from 1. */
export const WARM_UP = 0;

const RESULT_CHARS = 2000;

export interface Script {
  /** Conversations, all at once. */
  runs: number;
  /** Requests in each. The last gets the answer, and the others get tool calls. */
  turns: number;
  /** The calls of one reply, as the time that each takes to run. */
  toolMs: readonly number[];
  /** The time that each call takes to stream. */
  streamMs: number;
  /** Counts imports and first use, which are otherwise over before the clock starts. */
  cold: boolean;
}

export const promptOf = (run: number): string => `Review project ${run}.`;

/** Differs for each part, and has the quotes and line breaks that make real text slower to serialize. */
export function resultOf(part: number): string {
  const line = `  const value = lookUp("part ${part}", options.fallback); // checked by the caller\n`;
  return `${line.repeat(Math.ceil(RESULT_CHARS / line.length)).slice(0, RESULT_CHARS - 1)}.`;
}
