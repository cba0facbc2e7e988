// Turns what a tool returned into content that the model can read.
import { isHarmless, sanitizeError } from "../guards/sanitize.js";
import { HIDDEN, kindOfName } from "../guards/secrets.js";
import type { ResultContent } from "../messages/messages.js";
import { isError } from "../util/errors.js";
import { isText } from "../util/shapes.js";
import { onAbort, yieldToEventLoop } from "../util/signals.js";
import { attempt, isObject, MAX_DEPTH, plural } from "../util/text.js";
import { MAX_STORED_CHARS, resultText } from "./clip.js";
import { ToolError, type ToolContext } from "./tool.js";

const isSource = (source: unknown): boolean => isObject(source) && isText(source.type);

// Data can have a `type` too, so an array counts as content only if nothing in it is foreign to these blocks.
const BLOCKS = new Map([
  ["text", { needs: "text", fits: isText, may: ["citations"] }],
  ["image", { needs: "source", fits: isSource, may: ["transformations"] }],
  ["document", { needs: "source", fits: isSource, may: ["title", "context", "citations"] }],
  ["search_result", { needs: "content", fits: Array.isArray, may: ["source", "title", "citations"] }],
  ["browser_state", { needs: "tabs", fits: Array.isArray, may: ["state_changes"] }],
  ["tool_reference", { needs: "tool_name", fits: isText, may: [] }],
]);

const REQUEST_OR_STACK = /"(?:stack|config|options|headers|req|request|auth|env)":/i;

/** Turns whatever a tool returned into result content. It never throws. */
export function render(value: unknown): ResultContent {
  try {
    if (typeof value === "string") return value;
    if (Array.isArray(value) && value.length > 0 && value.every(isBlock)) return toJson(value) as ResultContent;
    return serialize(value, true) ?? "";
  } catch (error) {
    return `The tool finished, but its result could not be written as JSON: ${sanitizeError(error)}`;
  }
}

/** A copy of any value as plain JSON data. Inputs are compared with their copies in old logs, so it describes nothing. */
export function toJson(value: unknown): unknown {
  return JSON.parse(serialize(value, false) ?? "null");
}

// Copying first and leaving the writing to the engine is several times faster than a replacer.
const serialize = (value: unknown, describes: boolean): string | undefined =>
  JSON.stringify(plain(value, [], describes));

/** A copy that `JSON.stringify` does not throw on. If it `describes`, only what is empty comes out empty. */
function plain(given: unknown, parents: object[], describes: boolean, place: string | number = ""): unknown {
  const value = hasToJson(given) && !isError(given) ? given.toJSON(String(place)) : given;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "function") return undefined;
  if (typeof value !== "object" || value === null) return value;
  const isInstance = !Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype;
  if (isInstance && value instanceof RegExp) return String(value);
  if (isInstance && isError(value)) return plainError(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length > MAX_DEPTH) return Array.isArray(value) ? "[Array]" : "[Object]";
  const standIn = describes && isInstance ? insteadOfFields(value) : undefined;
  if (standIn !== undefined) return plain(standIn, parents, describes);

  const copy = shallowCopy(value);
  let isEmpty = !Array.isArray(copy);
  parents.push(value);
  if (Array.isArray(copy)) for (let n = 0; n < copy.length; n++) copy[n] = plain(copy[n], parents, describes, n);
  else
    for (const key of Object.keys(copy)) {
      copy[key] = plain(copy[key], parents, describes, key);
      isEmpty &&= copy[key] === undefined;
    }
  const contents = describes && isEmpty ? insteadOfEmpty(value) : undefined;
  const result = contents === undefined ? copy : plain(contents, parents, describes);
  parents.pop();
  return result;
}

/** An error's own JSON is used only if it is harmless. That of an HTTP client holds the whole request. */
function plainError(error: Error): unknown {
  const own = hasToJson(error) ? attempt(() => JSON.stringify(error)) : undefined;
  if (own && own !== "{}" && !REQUEST_OR_STACK.test(own) && isHarmless(own)) return JSON.parse(own);
  return { name: String(error.name), message: sanitizeError(error) };
}

const hasToJson = (value: unknown): value is { toJSON(key: string): unknown } =>
  typeof value === "object" && typeof (value as { toJSON?: unknown } | null)?.toJSON === "function";

function shallowCopy(value: object): unknown[] | Record<string, unknown> {
  if (value instanceof Map && [...value.keys()].every((key) => typeof key === "string"))
    return Object.fromEntries(value);
  return Array.isArray(value) || value instanceof Map || value instanceof Set ? [...value] : { ...value };
}

function isBlock(item: unknown): boolean {
  if (!isObject(item)) return false;
  const block = BLOCKS.get(item.type as string);
  if (!block?.fits(item[block.needs])) return false;
  return Object.keys(item).every((key) => ["type", "cache_control", block.needs, ...block.may].includes(key));
}

const MAX_LISTED_BYTES = 256;
// Reading an iterator empties it, and a result may be rendered twice.
const readIterators = new WeakMap<object, unknown[]>();

// Unlike `instanceof`, the tag also knows objects from another realm, or from another copy of undici.
const tagOf = (value: object): string => Object.prototype.toString.call(value).slice(8, -1);

/** What to write for the platform's objects, by their tag. The first match counts. */
const STAND_INS: [RegExp, (value: never) => unknown][] = [
  [/^(?:Shared)?ArrayBuffer$/, (buffer: ArrayBuffer) => fromBytes(new Uint8Array(buffer))],
  [/^(?:Uint8Array|DataView)$/, (v: DataView) => fromBytes(new Uint8Array(v.buffer, v.byteOffset, v.byteLength))],
  [/\d(?:Clamped)?Array$/, (numbers: Float64Array) => [...numbers]],
  [/^(?:Map|Set|Array|String|RegExp String) Iterator$/, readOnce],
  [/^(?:Headers|URLSearchParams)$/, fromPairs],
  [/^Response$/, ({ status }: Response) => `[Response: status ${status}, body not read]`],
  [/^Blob$/, ({ type, size }: Blob) => `[Blob: ${type || "no type"}, ${plural(size, "byte")}, not read]`],
  [/^File$/, ({ name, size }: File) => `[File: ${name}, ${plural(size, "byte")}, not read]`],
];

/** What to write for an object whose own fields are bytes or inner workings. Undefined for any other. */
function insteadOfFields(value: object): unknown {
  if ("_readableState" in value || "_writableState" in value) return "[Stream: not read]";
  if (value instanceof String) return String(value);
  if (!(Symbol.toStringTag in value) || value instanceof Map || value instanceof Set) return undefined;
  return STAND_INS.find(([tags]) => tags.test(tagOf(value)))?.[1](value as never);
}

function readOnce(iterator: Iterable<unknown>): unknown[] {
  if (!readIterators.has(iterator)) readIterators.set(iterator, [...iterator]);
  return readIterators.get(iterator)!;
}

/** What to write for an object that has no fields to show. Undefined if it really is empty. */
function insteadOfEmpty(value: object): unknown {
  const tag = tagOf(value);
  if (/^(?:String|Number|Boolean|BigInt)$/.test(tag)) return value.valueOf();
  if (tag === "Map" || tag === "Set") return value instanceof Map ? undefined : [...(value as Set<unknown>)];
  if (typeof (value as Promise<unknown>).then === "function") return "[Promise: not awaited]";
  const name = tag === "Object" ? className(value) : tag;
  if (Symbol.iterator in value || Symbol.asyncIterator in value) return `[${name ?? "Iterable"}: not read]`;
  return name && `[${name}: contents not readable]`;
}

/** The name of a class that may keep its data private. One without methods or getters has no use for any. */
function className(value: object): string | undefined {
  const prototype: object | null = Object.getPrototypeOf(value);
  if (!prototype || !Object.getPrototypeOf(prototype) || Reflect.ownKeys(prototype).length < 2) return undefined;
  return prototype.constructor.name || "Object";
}

function fromBytes(bytes: Uint8Array): unknown {
  const text = attempt(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  if (text && !/(?![\t\n\r])\p{Cc}/u.test(text)) return text;
  return bytes.length <= MAX_LISTED_BYTES ? [...bytes] : `[Binary data: ${bytes.length} bytes]`;
}

/** Headers and queries are where credentials travel, and often reach a result only as part of something else. */
function fromPairs(pairs: Iterable<[string, unknown]>): Record<string, unknown> {
  const lists = new Map<string, unknown[]>();
  for (const [name, item] of pairs) {
    const kind = kindOfName(name);
    if (!lists.has(name)) lists.set(name, []);
    lists.get(name)!.push(kind === "password" || kind === "secret" ? HIDDEN : item);
  }
  return Object.fromEntries([...lists].map(([name, items]) => [name, items.length === 1 ? items[0] : items]));
}

const YIELD_EVERY_MS = 10;
const YIELD_EVERY_STEPS = 10_000;

/** With what Node's streams and `readline` add. */
type Stream = AsyncIterable<unknown> & { readableObjectMode?: boolean; destroy?(): void; close?(): void };

/** Reads a generator, a `Response` or a stream within the call's time limit. Any other value is returned as it is. */
export async function readToEnd(returned: unknown, context: ToolContext): Promise<unknown> {
  if (typeof returned !== "object" || returned === null) return returned;
  const kind = tagOf(returned);
  if (kind === "Generator" || kind === "AsyncGenerator") return runGenerator(returned as AsyncGenerator, context);
  if (kind === "Response") return readResponse(returned as Response, context.signal);
  if (kind === "Blob" || kind === "File")
    return readStream((returned as Blob).stream(), context.signal, (returned as Blob).type);
  // An SDK's page of a list holds its data already. Iterating it would fetch every later page.
  if ("data" in returned && Array.isArray(returned.data)) return returned;
  return Symbol.asyncIterator in returned ? readStream(returned as AsyncIterable<unknown>, context.signal) : returned;
}

/** Each yield is progress. The result is what the generator returns, or else the last thing that it yielded. */
async function runGenerator(generator: AsyncGenerator, { signal, progress }: ToolContext): Promise<unknown> {
  let last: unknown;
  const returned = await drain(generator, signal, (item) => progress((last = item)));
  return returned === undefined ? last : returned;
}

async function readResponse(response: Response, signal: AbortSignal): Promise<unknown> {
  if (response.bodyUsed) return `HTTP ${response.status}. The body of the response had already been read.`;
  const body = response.body ? await readStream(response.body, signal, response.headers.get("content-type")) : "";
  if (response.ok) return body || `HTTP ${response.status}`;
  throw new Error(`HTTP ${response.status} ${response.statusText}\n${body}`);
}

/** Bytes and pieces of text are joined, and other items make a list. Reading stops at what the log can store. */
async function readStream(stream: Stream, signal: AbortSignal, contentType?: string | null): Promise<unknown> {
  const charset = /charset="?([\w-]+)/i.exec(contentType ?? "")?.[1];
  const decoder = attempt(() => new TextDecoder(charset)) ?? new TextDecoder();
  const items: unknown[] = [];
  let hasBytes = false;
  let chars = 0;
  const collected = (): unknown => {
    if (!items.every((item) => typeof item === "string") || (!hasBytes && areEntries(items, stream))) return items;
    const text = items.join("") + decoder.decode();
    return text.includes("\0") ? "[Binary data, which cannot be shown as text.]" : text;
  };
  // A silent stream never gets to the check in the loop. A web stream that is being read can be cancelled only by a pipe.
  const source = stream instanceof ReadableStream ? stream.pipeThrough(new TransformStream(), { signal }) : stream;
  const stopWatching = onAbort(signal, () => attempt(() => (stream.destroy ?? stream.close)?.call(stream)));
  try {
    await drain(source[Symbol.asyncIterator](), signal, (chunk) => {
      hasBytes ||= chunk instanceof Uint8Array;
      items.push(chunk instanceof Uint8Array ? decoder.decode(chunk, { stream: true }) : chunk);
      chars += 1 + asText(items.at(-1)).length;
      return chars > MAX_STORED_CHARS ? "enough" : undefined;
    });
  } catch (error) {
    if (items.length === 0) throw error;
    const said = `The stream broke: ${sanitizeError(error)}\nUntil then it gave:\n${asText(collected())}`;
    throw new ToolError(said, { cause: error });
  } finally {
    stopWatching();
  }
  if (chars > MAX_STORED_CHARS) items.push("\n[The stream had more, which was not read.]");
  return collected();
}

const asText = (value: unknown): string => (typeof value === "string" ? value : resultText(render(value)));

/** The lines of `readline`, or the strings of an object stream that joining would glue together. */
const areEntries = (strings: string[], stream: Stream): boolean =>
  "terminal" in stream ||
  (stream.readableObjectMode === true &&
    strings.slice(1).some((next, at) => !/\s/.test(strings[at]!.slice(-1) + next.slice(0, 1))));

/** Gives `take` each item until it has had enough or `signal` fires. Resolves to what the source returns. */
async function drain(source: AsyncIterator<unknown>, signal: AbortSignal, take: (item: unknown) => "enough" | void) {
  for (let steps = 1, yieldedAt = performance.now(); ; steps++) {
    const { done, value } = await source.next();
    if (done) return value as unknown;
    const hasEnough = take(value) === "enough";
    // A source that never waits would otherwise keep every timer, and so every fuse, from firing.
    if (steps % YIELD_EVERY_STEPS === 0 || performance.now() - yieldedAt >= YIELD_EVERY_MS) {
      await yieldToEventLoop();
      yieldedAt = performance.now();
    }
    if (hasEnough || signal.aborted) return void (await source.return?.());
  }
}
