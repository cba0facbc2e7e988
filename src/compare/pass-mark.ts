// `assertPassMark()`: fails a test whose report falls short, and says where to look.
import { checkOptions, misuse } from "../util/errors.js";
import { plural, printable } from "../util/text.js";
import { reaches, scoreText } from "./figures.js";
import { summarizeTasks } from "./summarize.js";
import type { Report, TaskSummary, Trial } from "./types.js";

/**
 * Throws unless each task's mean score reaches the mark with each runner. A comparison that stopped early never passes.
 *
 * @example
 * ```ts
 * const report = await compare(options);
 * assertPassMark(report, 0.8);
 * assertPassMark(report, 1, { task: "never refunds twice" });
 * ```
 */
export function assertPassMark(report: Report, mark: number, only: { task?: string; runner?: string } = {}): void {
  if (!Array.isArray(report?.trials)) throw misuse("assertPassMark takes the report that `compare` resolves to.");
  if (typeof mark !== "number" || !(mark > 0 && mark <= 1)) {
    throw misuse("assertPassMark: the mark must be a number above 0, and 1 at most.");
  }
  checkOptions("assertPassMark", only, ["task", "runner"]);
  if (report.stoppedBy) throw new Error(printable(`The comparison did not finish. ${report.stoppedBy}`));

  const chosen = report.trials.filter(
    ({ task, runner, leftOut }) => !leftOut && task === (only.task ?? task) && runner === (only.runner ?? runner),
  );
  if (chosen.length === 0) throw misuse(`assertPassMark: no trial in the report matches ${JSON.stringify(only)}.`);
  const below = summarizeTasks(chosen).filter(({ score }) => !reaches(score.mean, mark));
  if (below.length === 0) return;

  // One cause, such as a missing key, may fail every trial, and is stated once.
  const told = new Set<string>();
  const lines = below.flatMap((summary) => describe(summary, chosen, mark, told));
  const kept = chosen.some((trial) => trial.sessionId)
    ? ["Open a session with: npx fuseloop view ID --out trace.html"]
    : [];
  const all = [`Below the pass mark of ${mark}:`, ...lines, ...kept];
  throw new Error(all.map((line) => printable(line).replace(/\s*\n\s*/g, " ")).join("\n"));
}

function describe(
  { task, runner, trials, score }: TaskSummary,
  all: Trial[],
  mark: number,
  told: Set<string>,
): string[] {
  const failed = all.filter((trial) => trial.task === task && trial.runner === runner && trial.score < 1);
  return [
    `  ${task}, ${runner}: ${Number(scoreText(score.mean, mark, 4))} over ${plural(trials, "trial")}`,
    ...failed.map(({ trial, status, score, sessionId, note, reason }) => {
      const facts = [
        status,
        `score ${scoreText(score, score < mark ? mark : 1)}`,
        ...(sessionId ? [`session ${sessionId}`] : []),
      ].join(", ");
      const why = [reason && told.has(reason) ? "The same reason." : reason, note].filter(Boolean).join(" ");
      if (reason) told.add(reason);
      return `    trial ${trial}: ${facts}${why && `. ${why}`}`;
    }),
  ];
}
