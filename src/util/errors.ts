// The one class of error that the library throws, and the checks that every function with options shares.
import { isObject } from "./text.js";
import { noTotals, type Failure, type Work } from "./work.js";

export type AgentErrorCode =
  /** An option, tool or schema is wrong. */
  | "misuse"
  /** The key is missing, wrong or lacks a permission. */
  | "auth"
  /** A spend limit or billing problem that waiting will not cure. */
  | "quota"
  /** The API refused the request. */
  | "rejected"
  /** The API stayed overloaded, rate limited or out of reach through every retry, or an MCP server did not answer. */
  | "unavailable"
  /** Another run is writing to the session. */
  | "busy"
  /** The store could not be read or written. */
  | "store"
  /** A stored log, fixture or notes file is damaged, or from a newer release. */
  | "corrupt"
  /** A hook, callback or compactor of yours threw. */
  | "hook"
  /** Anything else, such as a client that threw an error of its own. */
  | "unexpected";

/**
 * A run that failed. `result` holds the work so far, and its `messages` can be sent again.
 *
 * @example
 * ```ts
 * const result = await runAgent(options).catch((error) => {
 *   if (error instanceof AgentError && error.code === "unavailable") return error.result;
 *   throw error;
 * });
 * ```
 */
export class AgentError extends Error {
  override readonly name = "AgentError";
  readonly code: AgentErrorCode;
  result: Work & Failure;

  constructor(code: AgentErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
    this.result = { status: "failed", reason: message, text: "", messages: [], warnings: [], state: {}, ...noTotals() };
    // Logging an error should not print a whole conversation.
    Object.defineProperty(this, "result", { enumerable: false });
  }
}

export const misuse = (message: string, cause?: unknown): AgentError =>
  new AgentError("misuse", message, cause === undefined ? undefined : { cause });

/** Gives whatever a store throws the code `store`. */
export async function withStoreErrors<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw storeFailure(error);
  }
}

export function storeFailure(error: unknown): AgentError {
  return error instanceof AgentError
    ? error
    : new AgentError("store", `The store failed: ${messageOf(error)}`, { cause: error });
}

export const corruptAt = (id: string, seq: number, problem: string, options?: { cause: unknown }): AgentError =>
  new AgentError("corrupt", `Session "${id}" cannot be read at entry ${seq}: ${problem}.`, options);

export const busy = (id: string): AgentError =>
  new AgentError("busy", `Session "${id}" is in use by another run. Try again when that has ended.`);

/** Also true of an error from another realm, such as a `vm` context. */
export const isError = (value: unknown): value is Error =>
  value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";

/** The message of anything that can be thrown. */
export const messageOf = (thrown: unknown): string => readMessage(thrown, new Set());

function readMessage(thrown: unknown, seen: Set<unknown>): string {
  try {
    if (thrown == null || seen.has(thrown)) return "";
    if (typeof thrown !== "object") return String(thrown);
    seen.add(thrown);
    const { message, errors, cause, code, status, statusText } = thrown as Record<string, unknown>;
    if (typeof message === "string" && message !== "") return message;
    if (message === "" || isError(thrown)) {
      // A refused connection to a host with two addresses is an AggregateError that has no message of its own.
      const inner = [message, ...(Array.isArray(errors) ? errors : []), cause].map((part) => readMessage(part, seen));
      return [...new Set(inner)].filter(Boolean).join("; ") || (typeof code === "string" ? code : "");
    }
    if (Object.prototype.toString.call(thrown) === "[object Response]") return `HTTP ${status} ${statusText}`.trim();
    return jsonOfThrown(thrown, seen) ?? "";
  } catch {
    return "";
  }
}

/** An error inside gives its name and message, and never its `toJSON`, which may hold a whole request. */
function jsonOfThrown(thrown: object, seen: Set<unknown>): string | undefined {
  return JSON.stringify(thrown, function (this: Record<string, unknown>, key, value: unknown) {
    const given = this[key];
    if (isError(given)) return { name: given.name, message: readMessage(given, seen) };
    return typeof value === "bigint" ? String(value) : value;
  });
}

/** Refuses a key that is not in `known`. A misspelt fuse or guard would otherwise do nothing, in silence. */
export function refuseUnknownKeys(what: string, given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown) throw misuse(`${what} has no option "${unknown}". It takes: ${known.join(", ")}.`);
}

/** Also refuses a value that is not an object: `fork(id, 3)` would otherwise pass for a fork with no options. */
export function checkOptions(what: string, given: unknown, known: readonly string[]): void {
  if (!isObject(given)) throw misuse(`${what} takes an object: { ${known.join(", ")} }.`);
  refuseUnknownKeys(what, given, known);
}

/** Accepts `Infinity` or any amount above zero. With `minCount`, it must be a whole number of at least that. */
export function checkLimit(name: string, value: unknown, minCount?: number, mayBeZero = false): void {
  if (value === undefined || value === Infinity || (mayBeZero && value === 0)) return;
  const isCount = minCount !== undefined;
  if (typeof value === "number" && (isCount ? Number.isInteger(value) && value >= minCount : value > 0)) return;
  const expected = isCount ? `a whole number from ${minCount}` : `a number ${mayBeZero ? "from" : "above"} 0`;
  throw misuse(`${name} must be ${expected}, or Infinity; got ${typeof value} ${String(value)}.`);
}
