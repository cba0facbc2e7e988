// The session's own data, which tools and hooks read and write. A write waits here for the entry that will store it.
import { messageOf, misuse } from "../util/errors.js";
import { isObject } from "../util/text.js";
import type { Fold } from "./fold.js";

export interface State {
  /** A copy of the value, or undefined if the key was never set. The type is the caller's word, and is not checked. */
  get<T = unknown>(key: string): T | undefined;
  /** Takes JSON data of up to a million characters. Anything else is misuse. */
  set(key: string, value: unknown): void;
}

const MAX_KEY_CHARS = 200;
const MAX_VALUE_CHARS = 1_000_000;

/** `callId` is that of the tool that made it. Any other write is stored with the very next entry. */
interface Write {
  value: unknown;
  callId: string | undefined;
}

const isNotBy = (callId: string | undefined) => (write: Write) => write.callId !== callId;

export class StateWrites {
  readonly #fold: Pick<Fold, "state">;
  /** By key, oldest first. Everyone reads the newest, so that calls which overlap do not undo each other's updates. */
  readonly #waiting = new Map<string, Write[]>();
  #isClosed = false;

  constructor(fold: Pick<Fold, "state">) {
    this.#fold = fold;
  }

  get hasWrites(): boolean {
    return this.#waiting.size > 0;
  }

  /** What the log holds, as an object of its own. */
  get snapshot(): Record<string, unknown> {
    return structuredClone(Object.fromEntries(this.#fold.state));
  }

  get<T>(key: string): T | undefined {
    const newest = this.#waiting.get(key)?.at(-1);
    return structuredClone(newest ? newest.value : this.#fold.state.get(key)) as T | undefined;
  }

  set(key: string, given: unknown, callId?: string): void {
    const value = checkedCopy(key, given);
    if (this.#isClosed) throw misuse(`state.set("${key}") came after the run had ended, so it cannot be stored.`);
    this.#waiting.set(key, [...(this.#waiting.get(key)?.filter(isNotBy(callId)) ?? []), { value, callId }]);
  }

  /** The writes for the next entry: those of hooks, and those of the call whose result it holds. */
  take(callId?: string): Record<string, unknown> | undefined {
    const taken: [string, unknown][] = [];
    for (const [key, writes] of this.#waiting) {
      const newest = writes.findLastIndex((write) => write.callId === undefined || write.callId === callId);
      if (newest < 0) continue;
      taken.push([key, writes[newest]!.value]);
      // An older write that was stored later would undo this one.
      this.#keep(key, writes.slice(newest + 1));
    }
    return taken.length > 0 ? Object.fromEntries(taken) : undefined;
  }

  /** For a call that will have no result. */
  drop(callId: string): void {
    for (const [key, writes] of this.#waiting) this.#keep(key, writes.filter(isNotBy(callId)));
  }

  close(): void {
    this.#isClosed = true;
  }

  #keep(key: string, writes: Write[]): void {
    if (writes.length > 0) this.#waiting.set(key, writes);
    else this.#waiting.delete(key);
  }
}

function checkedCopy(key: string, value: unknown): unknown {
  if (typeof key !== "string" || key === "" || key.length > MAX_KEY_CHARS)
    throw misuse(`A key of \`state\` must be a string of 1 to ${MAX_KEY_CHARS} characters.`);
  let json: string;
  try {
    if (value === undefined) throw new Error("it is undefined");
    json = JSON.stringify(value, refuseLossy);
  } catch (error) {
    const why = messageOf(error).replace(/^Converting circular[^]*/, "it holds itself");
    throw misuse(`state.set("${key}") takes JSON data, but ${why}.`);
  }
  if (json.length > MAX_VALUE_CHARS)
    throw misuse(`state.set("${key}") takes at most ${MAX_VALUE_CHARS} characters of JSON, and got ${json.length}.`);
  return JSON.parse(json);
}

function refuseLossy(this: Record<string, unknown>, field: string): unknown {
  const kind = lossyKind(this[field], !Array.isArray(this));
  if (kind) throw new Error(`${field ? `"${field}"` : "it"} is ${kind}`);
  return this[field];
}

/** Names a value that would read back as something else. A field that is undefined reads back the same. */
function lossyKind(value: unknown, isField: boolean): string | false {
  if (value === undefined) return !isField && "undefined";
  if (typeof value === "number") return !Number.isFinite(value) && String(value);
  if (!isObject(value)) return ["function", "symbol", "bigint"].includes(typeof value) && `a ${typeof value}`;
  // A plain object may come from another realm, as under Jest, so `Object.prototype` is not compared.
  const isPlain = Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;
  return !isPlain && `a ${value.constructor?.name}`;
}
