// Simulates the prompt cache: checks a request's cache markers, and computes its input usage.
import { type Block, isThinking, withInner } from "../wire/blocks.js";
import { digest, type Fields, fingerprint, isObject } from "../wire/json.js";
import { definitionLoader, isDeferred } from "./deferred-tools.js";
import type { Meter } from "./meter.js";
import { type ParsedRequest, rejectRequest } from "./request.js";
import { blocksInContext } from "./server-work.js";

type Ttl = "5m" | "1h";

/** A tool or block of the prompt, standing for the prefix that ends with it. */
export interface Prefix {
  key: string;
  tokens: number;
  /** Its place as `LOOKBACK` counts it. Consecutive calls, or consecutive results, share one position. */
  position: number;
  markers: Ttl[];
}

export interface InputUsage {
  input_tokens: number;
  cache_read_input_tokens: number;
  cache_creation_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
}

interface CacheEntry {
  usedAt: number;
  lifetimeMs: number;
}

const MAX_MARKERS = 4;
const LOOKBACK = 20;
const LIFETIME_MS: Record<Ttl, number> = { "5m": 300_000, "1h": 3_600_000 };

/** Lays the prompt out in cache order: tools, system, messages. */
export function prefixesOf({ params, model, tools, system, blocks }: ParsedRequest, meter: Meter): Prefix[] {
  const effort = isObject(params.output_config) ? params.output_config.effort : undefined;
  const settings = fingerprint([params.tool_choice, params.thinking, effort]);
  const parts = [
    ...[...tools.filter((tool) => !isDeferred(tool)), ...system].map((part) => ({ part, scope: "" })),
    ...blocks.map(({ block, role }) => ({ part: block, scope: role + settings })),
  ];
  const loadedBy = definitionLoader(tools);
  let last: Prefix = { key: model, tokens: 0, position: 0, markers: [] };
  const inContext = blocksInContext(blocks);
  const prefixes = parts.map(({ part, scope }, index) => {
    const measures = [part, ...loadedBy(part)].map((one) => meter(one));
    const id = measures.map((one) => one.id).join();
    const tokens = scope && !inContext.has(part as Block) ? 0 : measures.reduce((sum, one) => sum + one.tokens, 0);
    const inRun =
      (part.type === "tool_use" || part.type === "tool_result") && parts[index - 1]?.part.type === part.type;
    const position = last.position + (inRun ? 0 : 1);
    last = { key: digest(last.key + scope + id), tokens: last.tokens + tokens, position, markers: markersOf(part) };
    return last;
  });
  const lastCacheable = parts.findLastIndex(({ part }) => !isThinking(part as Block));
  prefixes[lastCacheable]?.markers.push(...ttlOf(params));
  return prefixes;
}

export function checkMarkers({ blocks }: ParsedRequest, prefixes: Prefix[]): void {
  const marked = blocks.find(({ block }) => isThinking(block) && block.cache_control);
  if (marked) rejectRequest(`${marked.path}.${marked.block.type}.cache_control: Extra inputs are not permitted`);
  const ttls = prefixes.flatMap(({ markers }) => markers);
  if (ttls.length > MAX_MARKERS) {
    rejectRequest(`A maximum of ${MAX_MARKERS} blocks with cache_control may be provided. Found ${ttls.length}.`);
  }
  if (ttls.includes("5m") && ttls.lastIndexOf("1h") > ttls.indexOf("5m")) {
    rejectRequest(
      "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.",
    );
  }
}

/** A prompt cache whose entries expire, counted from the start of the last request that wrote or read them. */
export class PromptCache {
  readonly #entries = new Map<string, CacheEntry>();
  readonly #minTokens: number;

  constructor(minTokens = 512) {
    this.#minTokens = minTokens;
  }

  /** Reads the longest prefix within reach of a breakpoint, and writes one entry at each breakpoint. */
  bill(prefixes: Prefix[], startedAt: number): InputUsage {
    const breakpoints = prefixes.filter(({ markers, tokens }) => markers.length > 0 && tokens >= this.#minTokens);
    const hits = breakpoints.flatMap((breakpoint) => this.#lookBack(prefixes, breakpoint, startedAt) ?? []);
    const longest = hits.at(-1);
    const read = longest?.tokens ?? 0;
    const long = Math.max(read, breakpoints.findLast(({ markers }) => markers.includes("1h"))?.tokens ?? 0);
    const cached = breakpoints.at(-1)?.tokens ?? 0;
    // The API does not say that a 1h marker extends what was written for 5 minutes, so nothing outlives what it read.
    const mostMs = (longest && this.#entries.get(longest.key)?.lifetimeMs) ?? Infinity;
    for (const { key, markers } of [...hits, ...breakpoints]) {
      const entry = this.#live(key, startedAt);
      if (entry) entry.usedAt = Math.max(entry.usedAt, startedAt);
      else this.#entries.set(key, { usedAt: startedAt, lifetimeMs: Math.min(LIFETIME_MS[markers[0]!], mostMs) });
    }
    return {
      input_tokens: totalTokens(prefixes) - cached,
      cache_read_input_tokens: read,
      cache_creation_input_tokens: cached - read,
      cache_creation: { ephemeral_5m_input_tokens: cached - long, ephemeral_1h_input_tokens: long - read },
    };
  }

  #lookBack(prefixes: Prefix[], breakpoint: Prefix, at: number): Prefix | undefined {
    const earlier = prefixes.slice(0, prefixes.lastIndexOf(breakpoint) + 1);
    const reach = breakpoint.position - LOOKBACK;
    return earlier.findLast(({ key, position }) => position > reach && this.#live(key, at));
  }

  #live(key: string, at: number): CacheEntry | undefined {
    const entry = this.#entries.get(key);
    return entry && at < entry.usedAt + entry.lifetimeMs ? entry : undefined;
  }
}

export function totalTokens(prefixes: Prefix[]): number {
  return prefixes.at(-1)?.tokens ?? 0;
}

/** Markers inside a tool result come before its own. */
function markersOf(part: Fields): Ttl[] {
  const inner = withInner(part as Block).slice(1);
  return [...inner, part].flatMap(ttlOf);
}

function ttlOf({ cache_control: marker }: Fields): Ttl[] {
  if (!isObject(marker)) return [];
  return [marker.ttl === "1h" ? "1h" : "5m"];
}
