// What the log shows of one agent's prompt cache: what it holds, until when, and why a request missed it.
import stringify from "fast-json-stable-stringify";
import type { Spend } from "../util/work.js";
import type { Entry, Setup } from "./entries.js";

export const LIFETIME_MS = { "5m": 5 * 60_000, "1h": 60 * 60_000 };
/** A request may read a little less than was cached, since markers fall on blocks. */
const MIN_MISSED_TOKENS = 1000;

/** Of a request: when it started, and the settings that its cache depends on. */
export interface Sent {
  at: number;
  ttl?: "1h";
  effort?: string;
  thinking?: string;
  toolChoice?: string;
  /** A hook chose some of its fields, so a later run cannot make it again. */
  isShaped?: true;
}

/** What the latest request left in the cache. */
export interface Cached extends Sent {
  model: string;
  tokens: number;
  /** When a keep-alive or a summary last read it. */
  warmedAt?: number;
  /** Its entry does not tell the request's settings, so none of them can be said to have changed. */
  isBare?: true;
  /** What has changed the prompt since, other than at its end. */
  changes: Cause[];
}

/** `isChosen` says that the loop or the caller accepted the miss for something else, as for a compaction. */
type Cause = { text: string; isChosen?: true };

export interface Miss {
  tokens: number;
  /** Empty if the log does not tell why. */
  causes: string[];
  isChosen: boolean;
}

type Answered = Spend & { model: string; servedBy?: string; at: number; sent?: Sent };

const CHOSEN: Partial<Record<Entry["type"], string>> = {
  context_compacted: "the history was compacted",
  context_rewritten: "the history was rewritten",
  session_rewound: "the session was rewound",
};

export const expiryOf = ({ at, warmedAt = at, ttl }: Cached): number =>
  Math.max(at, warmedAt) + LIFETIME_MS[ttl ?? "5m"];

const wasRead = ({ tokens }: Cached, { usage }: Spend): boolean =>
  usage.cacheReadTokens > Math.max(0, tokens - MIN_MISSED_TOKENS);

/** The cache after `entry`. `setup` is the one from before it. A rewind takes nothing back here. */
export function noteCache(cached: Cached | undefined, entry: Entry, setup?: Setup): Cached | undefined {
  // A reply that was cut off has written to the cache all the same.
  if (entry.type === "reply_received" || (entry.type === "reply_discarded" && entry.sent)) {
    const { usage, contextTokens = Infinity, servedBy = entry.model } = entry as Answered & { contextTokens?: number };
    // With server tools the usage adds up several passes over the prompt, so the context's size bounds it.
    const tokens = Math.min(usage.cacheReadTokens + usage.cacheWriteTokens, contextTokens - usage.outputTokens);
    if (tokens <= 0) return undefined;
    const next: Cached = { ...(entry.sent ?? { at: entry.at, isBare: true }), model: servedBy, tokens, changes: [] };
    // A marker for an hour is not known to extend what it only read, as when another session has kept that warm.
    if (cached && !cached.ttl && !cached.isBare && wasRead(cached, entry)) delete next.ttl;
    return next;
  }
  if (!cached) return undefined;
  if (entry.type === "cache_warmed") return entry.problem ? cached : { ...cached, warmedAt: entry.sentAt };
  if (entry.type === "summary_received" && wasRead(cached, entry)) return { ...cached, warmedAt: entry.at };
  // The rewrite that goes with a new setup is no cause of its own.
  const chosen = !(entry.type === "context_rewritten" && entry.cause === "setup") && CHOSEN[entry.type];
  const text = entry.type === "setup_changed" ? setupChange(entry, setup) : chosen;
  if (!text || cached.changes.some((change) => change.text === text)) return cached;
  return { ...cached, changes: [...cached.changes, { text, ...(chosen && { isChosen: true }) }] };
}

function setupChange(now: Setup, before: Setup = now): string {
  const [old, fresh] = [before, now].map(({ tools }) => tools.map((tool) => stringify(tool))) as [string[], string[]];
  const tool =
    now.tools.find((_, at) => !old.includes(fresh[at]!)) ?? before.tools.find((_, at) => !fresh.includes(old[at]!));
  if (tool) return `the tool ${"name" in tool ? tool.name : tool.type} was added, changed or removed`;
  return old.join() === fresh.join() ? "the system prompt or a pin changed" : "the order of the tools changed";
}

/** Undefined unless the request paid again for tokens that the one before it had left in the cache. */
export function missOf(cached: Cached | undefined, request: Answered): Miss | undefined {
  if (!cached) return undefined;
  const { usage, servedBy = request.model, sent } = request;
  const tokens = Math.min(cached.tokens - usage.cacheReadTokens, usage.inputTokens + usage.cacheWriteTokens);
  if (tokens < MIN_MISSED_TOKENS) return undefined;
  const causes = [...cached.changes];
  if (servedBy !== cached.model) causes.push({ text: `the turn before used ${cached.model}`, isChosen: true });
  if (sent && !cached.isBare) {
    if (sent.effort !== cached.effort) causes.push({ text: "the effort changed" });
    if (sent.thinking !== cached.thinking) causes.push({ text: "the thinking settings changed" });
    if (sent.toolChoice !== cached.toolChoice) causes.push({ text: "tool_choice changed", isChosen: true });
  }
  const { at } = sent ?? request;
  if (at >= expiryOf(cached)) {
    const minutes = Math.round((at - cached.at) / 60_000);
    const pause = minutes < 120 ? `${minutes} minutes` : `${Math.round(minutes / 60)} hours`;
    causes.push({ text: `a pause of ${pause} outlasted the ${cached.ttl ? "one-hour" : "five-minute"} cache` });
  }
  return { tokens, causes: causes.map(({ text }) => text), isChosen: causes.some(({ isChosen }) => isChosen) };
}
