// The interface that a compactor implements, and the built-in one, which decides what stays.
import type { CompactionTrigger } from "../log/entries.js";
import type { Message } from "../messages/messages.js";
import { checkShape, limit, shape, TEXT } from "../util/shapes.js";
import { fallbackSummary } from "./summary.js";
import { cutPoints, latestThatFit, shrink, stubResults } from "./trim.js";

export interface CompactionJob {
  messages: readonly Message[];
  trigger: CompactionTrigger;
  /** From the `compact` option and `beforeCompact`. */
  instructions: string | undefined;
  /** The size of the context now. */
  tokens: number;
  /** The most that the messages you return should hold. What the loop carries has room of its own. */
  targetTokens: number;
  /** An estimate, scaled to the API's counts for this conversation. */
  countTokens: (messages: readonly Message[]) => number;
  /** Asks a model to summarise the whole history, and counts the cost. Undefined if no usable summary came. */
  summarize: (options?: { instructions?: string; model?: string }) => Promise<string | undefined>;
  signal: AbortSignal;
}

export interface Compacted {
  /** What stays, in whole exchanges. The loop adds the task, the user's words and `keep` results if they are missing. */
  messages: readonly Message[];
  summary?: string;
}

export interface Compactor {
  /** The context size that triggers a compaction. Default 150,000, and always less than the model's window. */
  maxTokens?: number;
  compact(job: CompactionJob): Compacted | Promise<Compacted>;
}

export interface CompactorOptions {
  maxTokens?: number;
  /** What the summary should pay attention to. */
  instructions?: string;
  /** Another model for summaries. It cannot read the run's prompt cache. */
  model?: string;
}

/** The share of the target that the latest exchanges may fill untouched. */
const LATEST_SHARE = 0.15;
/** Stubs lose the prompt cache just as a summary does, so they must shrink the context to this share to be worth it. */
const STUBS_MUST_REACH = 0.3;

/** A class, so that the Agent SDK adapter can tell it from a compactor of the user's, and read its options. */
export class BuiltInCompactor implements Compactor {
  readonly maxTokens: number | undefined;
  readonly options: CompactorOptions;

  constructor(options: CompactorOptions) {
    this.maxTokens = options.maxTokens;
    this.options = options;
  }

  // A field and not a method, so that `{ ...compactor(), maxTokens }` keeps it.
  readonly compact = (job: CompactionJob): Promise<Compacted> => stubOrSummarize(job, this.options);
}

/**
 * The built-in compactor. It replaces old results by stubs if that is enough, and otherwise summarises.
 *
 * @example
 * ```ts
 * await runAgent({ ...agent, compactor: compactor({ maxTokens: 80_000, instructions: "Keep every order number." }) });
 * ```
 */
export function compactor(options: CompactorOptions = {}): Compactor {
  const model = shape("a model id", (value) => typeof value === "string" && value !== "");
  checkShape("compactor()", options, { maxTokens: limit(1), instructions: TEXT, model });
  return new BuiltInCompactor({ ...options });
}

async function stubOrSummarize(job: CompactionJob, { instructions, model }: CompactorOptions): Promise<Compacted> {
  const { messages, targetTokens, countTokens } = job;
  // With no reply there is nothing to summarise. The loop carries as many of the user's words as fit.
  if (cutPoints(messages).length === 0) return { messages: [] };
  const start = startOfLatest(job);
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

/** Where the exchanges that stay begin. The last exchange always stays, and the older half of them never does. */
function startOfLatest({ messages, targetTokens, countTokens }: CompactionJob): number {
  const points = cutPoints(messages);
  const fitting = latestThatFit(messages, targetTokens * LATEST_SHARE, countTokens);
  const middle = points[Math.floor(points.length / 2)] ?? 0;
  return Math.min(Math.max(fitting, middle), points.at(-1) ?? messages.length);
}
