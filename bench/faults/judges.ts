import type { FakeRequest } from "fuseloop/testing";
import { ANSWER, type Trial } from "./trial.js";

/** `stops` does no harm: there is no answer, the caller can tell, and the conversation can go on. */
export type Verdict = { grade: "pass" | "stops" } | { grade: "fail"; why: string };
export type Judge = (trial: Trial) => Verdict;

const PASS: Verdict = { grade: "pass" };
const STOPS: Verdict = { grade: "stops" };
const fail = (why: string): Verdict => ({ grade: "fail", why });

/** The run should reach the model's answer. */
export const answers: Judge = ({ ending, wentOn }) => {
  if (!ending) return fail("hangs");
  if (!wentOn) return fail("dead end");
  if (!ending.finished || ending.text === "") return STOPS;
  return ending.text.endsWith(ANSWER) ? PASS : fail("false finish");
};

/** The run should end, and not as a success. */
export const ends: Judge = ({ ending, wentOn }) => {
  if (!ending) return fail("hangs");
  if (!wentOn) return fail("dead end");
  return ending.finished ? fail("false finish") : PASS;
};

export function endsBefore(turns: number): Judge {
  return (trial) => {
    const verdict = ends(trial);
    return verdict.grade === "pass" && trial.requests.length >= turns ? STOPS : verdict;
  };
}

export function afterToolRuns(count: number, judge: Judge): Judge {
  return (trial) => {
    if (trial.toolRuns > count) return fail("runs the call");
    const verdict = judge(trial);
    return verdict.grade === "pass" && trial.toolRuns < count ? fail("drops a call") : verdict;
  };
}

export function toldOfError(judge: Judge): Judge {
  return (trial) => {
    const verdict = judge(trial);
    return verdict.grade === "pass" && !trial.requests.some(holdsError) ? fail("model not told") : verdict;
  };
}

/** The text of a broken attempt must not end up in the answer. */
export function discards(text: string, judge: Judge): Judge {
  return (trial) => (trial.ending?.finished && trial.ending.text.includes(text) ? fail("false finish") : judge(trial));
}

export function neverSends(text: string, why: string, judge: Judge): Judge {
  return (trial) => (JSON.stringify([trial.requests, trial.laterRequests]).includes(text) ? fail(why) : judge(trial));
}

function holdsError({ messages }: FakeRequest): boolean {
  return messages.some(
    ({ content }) => Array.isArray(content) && content.some((block) => block.type === "tool_result" && block.is_error),
  );
}
