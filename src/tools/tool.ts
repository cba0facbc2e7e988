// What a user writes: `tool()`, a tool's flags, and `ToolError`.
import type {
  BetaClientToolUnion,
  BetaTool,
  BetaToolUnion,
  BetaToolUseBlock,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { State } from "../log/state.js";
import { textOf, type Block, type ResultContent } from "../messages/messages.js";
import { BOOLEAN, FUNCTION, limit, OBJECT, shape, type Shapes } from "../util/shapes.js";
import { isObject } from "../util/text.js";
import type { Infer, Schema } from "./schema.js";

const ON_OR_OFF = ["readOnly", "parallel", "idempotent", "keep", "background", "deferred"] as const;
/** The flags that hooks are told of. */
export const INFO_FLAGS = [...ON_OR_OFF, "repeatable", "needsApproval"] as const;

/** One of the run's tools, with the flags that it has set. A flag that is a function counts as set. */
export interface ToolInfo extends Record<(typeof INFO_FLAGS)[number], boolean> {
  name: string;
  /** The loop added it: `recall`, `stop_task`, `find_tools`, or the final tool of `output`. */
  builtIn: boolean;
  /** The API runs it, so no hook sees its calls. */
  server: boolean;
  /** The names of the fields of its input, in the schema's order. */
  inputFields: readonly string[];
  metadata: ToolFlags["metadata"];
}

/** What every tool and hook is given. */
export interface RunContext<Context = unknown> {
  /** The `context` option of the run. */
  context: Context;
  signal: AbortSignal;
  /** The path of the agent: "main" for the one that you ran. */
  agent: string;
  /** Tells one `runAgent` call from another. Its subagents have the same. */
  runId: string;
  /** Fires when the whole run ends, however it does. */
  runSignal: AbortSignal;
  /** This agent's tools. */
  tools: readonly Readonly<ToolInfo>[];
  /** The session's own data. It is stored in the log, shared with subagents, and never sent to the model. */
  state: State;
  /** Raises a warning, on the result and as an event. */
  warn(code: string, message: string): void;
  /** Tells the model something before its next turn, without the user's authority. False once the run has ended. */
  notify(text: string): boolean;
}

export interface ToolContext<Context = unknown> extends RunContext<Context> {
  /** Unique in the log and the same on a rerun, so it serves as an idempotency key. */
  callId: string;
  /** Sends a `tool_progress` event. It is not logged, and the model does not see it. */
  progress(data: unknown): void;
  /** @internal The loop answers for a call that it cuts off. It adds what this gives, before any hook sees the result. */
  ifCutOff?(lastWords: () => string): void;
}

/** With no flag, a tool has side effects: it runs alone, in the model's order, and at most once. */
export interface ToolFlags<Input = unknown, Context = unknown> {
  /** Runs in parallel, starts while the reply is still streaming, and is rerun after a crash. */
  readOnly?: boolean;
  /** Has side effects, but may overlap its neighbours. */
  parallel?: boolean;
  /** Has side effects, but may be rerun after a crash. */
  idempotent?: boolean;
  /** For polling: exempt from repeat detection. A function says which calls are polling. */
  repeatable?: boolean | ((input: Input) => boolean);
  /** What of a result's text counts when repeats are compared. Use it to leave out times and ids. */
  fingerprint?: (text: string) => string;
  /** Its results survive compaction verbatim. */
  keep?: boolean;
  /** The model is told at once that the call has started, goes on working, and gets the result later. */
  background?: boolean;
  /** Its definition stays out of the context until the model finds it, with `find_tools` or a search tool of yours. */
  deferred?: boolean;
  needsApproval?: boolean | ((input: Input, context: Context) => boolean | Promise<boolean>);
  /** Has the API hold the model to the schema. */
  strict?: boolean;
  /** Overrides `limits.toolMs`. */
  timeoutMs?: number;
  /** Overrides `limits.resultChars`. */
  resultChars?: number;
  /** Your own facts about the tool. Hooks find them in `tools`. They are neither sent nor logged. */
  metadata?: Readonly<Record<string, unknown>>;
}

export interface Tool<Input = never, Context = unknown> extends ToolFlags<Input, Context> {
  name: string;
  description: string;
  /** A zod 4 or zod 3 schema, or a JSON Schema, of an object. Left out, the tool takes no arguments. */
  input?: Schema;
  /** May return text, content blocks, a `Response`, a stream, or any other value, which the model gets as JSON. */
  run: (input: Input, context: ToolContext<Context>) => unknown;
  /** Other fields of the API's tool definition, such as `input_examples`. */
  definition?: Omit<BetaTool, "name" | "description" | "input_schema" | "type">;
}

/** A tool whose result comes from outside the run, such as from a person or a browser. */
export interface AnsweredTool<Input = never, Context = unknown> extends Omit<Tool<Input, Context>, "run"> {
  /** The schema of the result. The run pauses until `answers` brings one, unless `onAnswer` gives it on the spot. */
  answer: Schema;
  run?: undefined;
}

/** What the SDK's own runner gives a tool. */
type SdkContext = { toolUse: BetaToolUseBlock; toolUseBlock: BetaToolUseBlock; signal?: AbortSignal };

/** A tool made by the Anthropic SDK, as with `betaZodTool`. */
export interface SdkTool<Input = unknown> {
  name: string;
  parse(input: unknown): Input;
  run(input: Input, context?: SdkContext): unknown;
}

/** A tool that the API defines and that you run, such as `{ type: "bash_20250124", name: "bash", run }`. */
export type ApiTool = Exclude<Extract<BetaClientToolUnion, { name: string }>, BetaTool> & {
  run(input: never, context: SdkContext): unknown;
};

/** A computer or browser toolset, as made with the SDK's `helpers/beta/toolsets`. */
export interface Toolset {
  type: `${"computer" | "browser"}_toolset_${string}`;
  run(context: SdkContext, toolUse: BetaToolUseBlock): unknown;
}

/** What hooks and approvals see as the input of a toolset's call. */
export interface ToolsetInput {
  member: string;
  input: Record<string, unknown>;
}

export type AnyTool<Context = unknown> =
  | Tool<never, Context>
  | AnsweredTool<never, Context>
  | ((SdkTool | ApiTool | Toolset) & ToolFlags<never, Context>)
  | (BetaToolUnion & { [Key in "run" | Exclude<keyof ToolFlags, "strict">]?: undefined });

type InputOf<S> = unknown extends Infer<S> ? Record<string, unknown> : Infer<S>;

/**
 * Adds flags to a computer or browser toolset.
 *
 * @example
 * ```ts
 * const desktop = tool(new Desktop(), { needsApproval: ({ member }) => member !== "screenshot" });
 * ```
 */
export function tool<Context = unknown>(
  toolset: Toolset,
  flags: ToolFlags<ToolsetInput, Context>,
): Toolset & ToolFlags<never, Context>;
/**
 * Adds flags to a tool of the Anthropic SDK.
 *
 * @example
 * ```ts
 * const search = tool(betaZodTool({ name: "search", description, inputSchema, run }), { readOnly: true });
 * ```
 */
export function tool<T extends SdkTool, Context = unknown>(
  sdkTool: T,
  flags: ToolFlags<ReturnType<T["parse"]>, Context>,
): T & ToolFlags<never, Context>;
/**
 * Defines a tool that is answered from outside the run.
 *
 * @example
 * ```ts
 * const ask = tool({ name: "ask", description: "Asks the user.", input: z.object({ question: z.string() }), answer: z.string() });
 * ```
 */
export function tool<S extends Schema, Context = unknown>(
  definition: Omit<AnsweredTool<InputOf<S>, Context>, "input"> & { input?: S },
): AnsweredTool<InputOf<S>, Context>;
/**
 * Defines a tool, and infers its input from the schema.
 *
 * @example
 * ```ts
 * const stock = tool({
 *   name: "stock",
 *   description: "Call when you need to know how many units of an item are left.",
 *   input: z.object({ item: z.string() }),
 *   readOnly: true,
 *   run: ({ item }) => warehouse.count(item),
 * });
 * ```
 */
export function tool<S extends Schema, Context = unknown>(
  definition: Omit<Tool<InputOf<S>, Context>, "input"> & { input?: S },
): Tool<InputOf<S>, Context>;
export function tool(definition: object, flags?: object): object {
  return { ...copyTool(definition), ...(flags && copyTool(flags)) };
}

const SWITCH = shape("true, false or a function", (value) => typeof value === "boolean" || typeof value === "function");

export const FLAG_SHAPES: Shapes = {
  ...Object.fromEntries(ON_OR_OFF.map((flag) => [flag, BOOLEAN])),
  strict: BOOLEAN,
  repeatable: SWITCH,
  fingerprint: FUNCTION,
  needsApproval: SWITCH,
  timeoutMs: limit(),
  resultChars: limit(1),
  metadata: OBJECT,
};
export const FLAGS = Object.keys(FLAG_SHAPES) as (keyof ToolFlags)[];
export const TOOL_KEYS = ["name", "description", "input", "run", "answer", "definition", ...FLAGS];

/** Every field of an SDK tool is sent to the API, so an object with only a `parse` must not pass for one. */
export const isSdkTool = (given: object): boolean =>
  isObject(given) && (isRunByCaller(given) || ("parse" in given && ("input_schema" in given || "type" in given)));

/** Whether the API defines this tool, but leaves it to us to run. */
export const isRunByCaller = ({ type }: { type?: unknown }): boolean =>
  /^(bash|text_editor|computer|memory|wait|(computer|browser)_toolset)_\d{8}$/.test(String(type));

export const toolsetFamily = (given: { type?: unknown }): string | undefined =>
  /^(computer|browser)_toolset_\d{8}$/.exec(String(given.type))?.[1];

/** Copies a tool. A spread alone would lose the methods and getters of a class, and with them a `needsApproval`. */
export function copyTool<T extends object>(given: T): T {
  // A toolset's other fields are its driver's state, which must not reach the request.
  const isDriver = isObject(given) && toolsetFamily(given) && typeof given.toJSON === "function";
  const copy = isDriver ? (given as unknown as { toJSON(): T }).toJSON() : { ...given };
  for (const key of isDriver ? [...FLAGS, "run"] : isSdkTool(given) ? [...TOOL_KEYS, "parse"] : TOOL_KEYS) {
    if (!(key in Object(given)) || (!isDriver && Object.hasOwn(given, key))) continue;
    const value: unknown = Reflect.get(given, key);
    const isMethod = typeof value === "function" && key !== "input" && key !== "answer";
    Reflect.set(copy, key, isMethod ? value.bind(given) : value);
  }
  return copy;
}

/**
 * Throw this to give the model an error word for word. Any other error is sanitized first.
 *
 * @example
 * ```ts
 * throw new ToolError("There is no order 4417. Ask the customer to check the number.");
 * ```
 */
export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly content: ResultContent;
  /** `unknown` says that a side effect may or may not have happened, so the later calls of the reply do not run. */
  readonly outcome: "error" | "unknown";

  constructor(content: ResultContent, options?: { cause?: unknown; outcome?: "error" | "unknown" }) {
    super(Array.isArray(content) ? textOf(content as Block[]) : content, options);
    this.content = content;
    this.outcome = options?.outcome ?? "error";
  }
}

/** The SDK's class of the same name counts too. */
export function isToolError(thrown: unknown): thrown is ToolError {
  return thrown instanceof Error && thrown.name === "ToolError" && "content" in thrown;
}
