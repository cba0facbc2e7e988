// A prompt cache that expires. The strict fake would spend many minutes reading 100,000 full contexts.
import type { Client } from "fuseloop";

export type Request = Parameters<Client["beta"]["messages"]["create"]>[0];

/** As the loop's own rough count has it, so that its gauge and this cache agree. */
export const CHARS_PER_TOKEN = 3;
export const HOUR_MS = 3_600_000;
const FIVE_MINUTES_MS = 300_000;
const LOOK_BACK_BLOCKS = 20;
/** Every scripted text starts with a label of its own, so its start and its length tell it from any other. */
const LABEL_CHARS = 24;

interface Part {
  type?: string;
  id?: string;
  text?: string;
  content?: string | Part[];
  cache_control?: { ttl?: string } | null;
}

/** A prompt up to the end of one block. Prompts that start alike share their prefixes. */
interface Prefix {
  tokens: number;
  longer: Map<string, Prefix>;
  entry?: { lifeMs: number; usedAt: number };
}

export interface Lookup {
  read: number;
  written5m: number;
  written1h: number;
  uncached: number;
  /** How many of the written tokens had been cached before. */
  writtenAgain: number;
  /** Whether the prompt goes on from the one before, which it does not after a compaction. */
  continues: boolean;
}

export class PromptCache {
  readonly #empty: Prefix = { tokens: 0, longer: new Map() };
  readonly #described = new WeakMap<Part, { key: string; tokens: number }>();
  #lastEnd = this.#empty;

  /** Reads and writes as the request's markers say, at `Date.now()`. */
  use({ tools = [], system = [], messages }: Request): Lookup {
    const now = Date.now();
    const path = [this.#empty];
    const markers: { at: number; lifeMs: number }[] = [];
    for (const parts of [tools, system, ...messages.map(({ content }) => content)]) {
      for (const part of typeof parts === "string" ? [{ type: "text", text: parts }] : (parts as Part[])) {
        const at = path.push(this.#extend(path.at(-1)!, part)) - 1;
        if (part.cache_control)
          markers.push({ at, lifeMs: part.cache_control.ttl === "1h" ? HOUR_MS : FIVE_MINUTES_MS });
      }
    }
    const isLive = ({ entry }: Prefix): boolean => entry !== undefined && now - entry.usedAt < entry.lifeMs;

    let hit = this.#empty;
    for (const { at, lifeMs } of markers) {
      // Whether a marker for an hour can use an entry of five minutes is not documented, so the dearer answer is taken.
      const inReach = path.slice(Math.max(0, at - LOOK_BACK_BLOCKS), at + 1);
      hit = inReach.findLast((prefix) => isLive(prefix) && prefix.entry!.lifeMs >= lifeMs) ?? hit;
    }
    const everCached = path.findLast(({ entry }) => entry)?.tokens ?? 0;
    if (hit.entry) hit.entry.usedAt = now;

    const written = { written5m: 0, written1h: 0 };
    let cached = hit.tokens;
    for (const { at, lifeMs } of markers) {
      const prefix = path[at]!;
      if (prefix !== hit) prefix.entry = { lifeMs, usedAt: now };
      written[lifeMs === HOUR_MS ? "written1h" : "written5m"] += Math.max(0, prefix.tokens - cached);
      cached = Math.max(cached, prefix.tokens);
    }
    const continues = path.includes(this.#lastEnd);
    this.#lastEnd = path.at(-1)!;
    return {
      ...written,
      read: hit.tokens,
      uncached: this.#lastEnd.tokens - cached,
      writtenAgain: Math.min(everCached, cached) - hit.tokens,
      continues,
    };
  }

  #extend(prefix: Prefix, part: Part): Prefix {
    if (!this.#described.has(part)) {
      const text = textOf(part);
      const key = `${part.id ?? text.slice(0, LABEL_CHARS)} ${text.length}`;
      this.#described.set(part, { key, tokens: Math.ceil(text.length / CHARS_PER_TOKEN) });
    }
    const { key, tokens } = this.#described.get(part)!;
    if (!prefix.longer.has(key)) prefix.longer.set(key, { tokens: prefix.tokens + tokens, longer: new Map() });
    return prefix.longer.get(key)!;
  }
}

/** A call has no size of its own, because the recorded size of its reply includes it. */
export function textOf({ cache_control: _, ...part }: Part): string {
  if (part.type === "tool_use") return "";
  if (Array.isArray(part.content)) return part.content.map(textOf).join("");
  return part.text ?? part.content ?? JSON.stringify(part);
}
