// What an agent is set up with: a compactor, and the `recall` tool. Their work loads when it is first needed.
import type { CompactionTrigger } from "../log/entries.js";
import type { Message } from "../messages/messages.js";
import type { PreparedTool } from "../tools/prepare.js";
import { checkShape, limit, shape, TEXT } from "../util/shapes.js";
import type { Query } from "./recall.js";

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

/** A class, so that the Agent SDK adapter can tell it from a compactor of the user's, and read its options. */
export class BuiltInCompactor implements Compactor {
  readonly maxTokens: number | undefined;
  readonly options: CompactorOptions;

  constructor(options: CompactorOptions) {
    this.maxTokens = options.maxTokens;
    this.options = options;
  }

  // A field and not a method, so that `{ ...compactor(), maxTokens }` keeps it.
  readonly compact = async (job: CompactionJob): Promise<Compacted> =>
    (await import("./compact.js")).stubOrSummarize(job, this.options);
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

const MAX_QUERY_CHARS = 200;

/** Whatever leaves the context stays in the log. An agent can recall only its own entries. */
export function recallTool(resultChars: number): PreparedTool {
  return {
    name: "recall",
    definition: {
      name: "recall",
      description:
        "Reads earlier tool results that were clipped or compacted away. Give `id` to read one, `query` to search one or all of them, or neither to list them.",
      input_schema: {
        type: "object",
        properties: {
          id: { type: "string", description: "The id of the tool call." },
          query: { type: "string", description: "Plain text to find, in any letter case." },
          offset: { type: "integer", description: "Where to go on, as given by the previous page." },
        },
      },
    },
    readOnly: true,
    resultChars: Infinity,
    parse: async (input) => checkQuery(input as Query),
    run: async (input, { agent }, host) =>
      (await import("./recall.js")).recall(host!.run.log, agent, input as Query, resultChars),
  };
}

// Checked by hand so that an agent without a JSON Schema of its own never loads the validator.
function checkQuery({ id, query, offset }: Query): { value: Query } | { problem: string } {
  if (id != null && typeof id !== "string") return { problem: "id: must be a string" };
  if (query != null && (typeof query !== "string" || query.length > MAX_QUERY_CHARS)) {
    return { problem: `query: must be a string of at most ${MAX_QUERY_CHARS} characters` };
  }
  if (offset != null && !(Number.isInteger(offset) && offset >= 0))
    return { problem: "offset: must be a whole number from 0" };
  return { value: { id, query, offset: offset ?? 0 } };
}
