// A timed session holds the sizes and pauses of a conversation, and none of its text.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { seededRandom } from "../../../examples/shared/random.js";

/** The gap counts from the start of the request before, and the growth includes that request's reply. */
export type TimedRequest = [gapSeconds: number, fromUser: 0 | 1, promptGrowthTokens: number, outputTokens: number];

export interface TimedSession {
  setupTokens: number;
  requests: TimedRequest[];
}

/** The recorded sessions, if the data folder has them. */
export function recordedSessions(folder: string | undefined): TimedSession[] | undefined {
  const file = folder && join(folder, "timed-sessions.json");
  if (!file || !existsSync(file)) return undefined;
  const { runs } = JSON.parse(readFileSync(file, "utf8")) as { runs?: TimedSession[] };
  if (!runs?.length) throw new Error(`${file} holds no session.`);
  return runs;
}

/** Like coding sessions: mostly small results and short gaps, with a large result or a long pause now and then. */
export function generatedSessions(lengths = [5, 20, 40, 70, 120, 200, 320]): TimedSession[] {
  const { int, pick } = seededRandom(1);
  function request(_: unknown, index: number): TimedRequest {
    const fromUser = index === 0 || int(1, 7) === 1;
    const gap = int(1, fromUser ? 6 : 35) === 1 ? int(300, pick([900, 3000, 9000])) : int(3, 60);
    const growth = int(1, 50) === 1 ? int(10_000, 30_000) : int(400, pick([600, 1500, 5000]));
    return [index === 0 ? 0 : gap, fromUser ? 1 : 0, growth, int(60, pick([200, 400, 1600]))];
  }
  return lengths.map((length) => ({ setupTokens: 15_000, requests: Array.from({ length }, request) }));
}

export const withoutPauses = ({ setupTokens, requests }: TimedSession): TimedSession => ({
  setupTokens,
  requests: requests.map(([, ...sizes]) => [0, ...sizes]),
});
