// The public types of `fakeApi`: its script, replies and options.
import type Anthropic from "@anthropic-ai/sdk";
import type { Block } from "../wire/blocks.js";
import type { ApiFailure } from "../wire/responses.js";
import type { FakeServer } from "../wire/server.js";

/** A request body, with `betas` put back from the header when there is one. */
export type FakeRequest = Anthropic.Beta.MessageCreateParams;

export interface FakeCall {
  name: string;
  input?: unknown;
  id?: string;
  /** Raw argument text, streamed in place of `input`. It may be broken. */
  json?: string;
}

export interface FakePace {
  /** The wait before the response headers. */
  headersMs?: number;
  /** How long each block takes to stream. */
  blockMs?: number;
  /** Characters in a delta; 32 by default. */
  chunkChars?: number;
  /** Send a ping this often while a block is slow or the stream is stalled. */
  pingMs?: number;
}

export interface FakeFault {
  /** An error event, a dropped socket, a clean close without `message_stop`, or silence. */
  type: "overloaded" | "cut" | "close" | "stall";
  /** How many whole blocks come first; by default all of them. */
  afterBlocks?: number;
}

export interface FakeMessage {
  /** Signed by the fake and bound to its prefix. From Claude 4.7 on, its text is sent only if `thinking.display` asks. */
  thinking?: string;
  text?: string;
  calls?: readonly FakeCall[];
  /** Blocks of any type, sent verbatim in place of the three above. Thinking without a signature gets one. */
  content?: readonly (Block | { type: string })[];
  /** By default `tool_use` if there are calls, and otherwise `end_turn`. */
  stopReason?: string;
  stopDetails?: unknown;
  container?: unknown;
  /** Overrides the simulated fields. */
  usage?: Partial<Anthropic.Beta.BetaUsage>;
  pace?: FakePace;
  fault?: FakeFault;
}

/** A text answer, a message, an HTTP error, headers that never come, or a raw event stream. */
export type FakeReply = string | FakeMessage | { error: ApiFailure } | { hang: true } | { sse: string };

/** A function sees the whole conversation, even on a thread. `index` counts, from 0, the requests that it has seen. */
export type FakeScript =
  readonly FakeReply[] | ((request: FakeRequest, info: { index: number }) => FakeReply | Promise<FakeReply>);

export interface FakeApiOptions {
  /** The context window in tokens: by default 1,000,000, or 200,000 for Haiku 4.5. */
  window?: number;
  /** By default four ASCII characters make a token, and so does one CJK character. */
  countTokens?: (text: string) => number;
  /** `false` accepts any thinking block, whatever its signature. */
  thinkingBinding?: boolean;
  /** The shortest prefix that is cached; 512 by default. */
  minCacheTokens?: number;
  /** `false` leaves `requests` and `keepAlives` empty, which saves memory in long benchmarks. */
  keepRequests?: boolean;
  /** The clock by which the cache expires, in milliseconds. By default `Date.now`, which fake timers control. */
  now?: () => number;
}

export interface FakeApi {
  /** A real SDK client that reaches the fake without a socket. */
  client: Anthropic;
  /** Every request in order, refused ones included, but no keep-alive. */
  requests: FakeRequest[];
  /** The requests with no stream and a `max_tokens` of 0 or 1. They renew the cache, and the script never sees them. */
  keepAlives: FakeRequest[];
  /** Why each refused request was refused. Scripted errors are not among them. */
  rejections: string[];
  /** Serves the same script and state on a free port of 127.0.0.1. */
  listen(): Promise<FakeServer>;
}
