// The `threads` option: the server holds the history, and a request uploads only what is new.
import { sanitizeError } from "../guards/sanitize.js";
import type { Agent, Feature } from "../loop/agent.js";
import { blocksOf, type Message } from "../messages/messages.js";
import { apiMessageOf, fieldsOf, threadProblem } from "../model/api-errors.js";
import type { Attempt, Fault } from "../model/call.js";
import { promptTokens, type ApiUsage } from "../model/cost.js";
import type { Reply } from "../model/reply.js";
import type { Request } from "../model/request.js";

const BETA = "message-threads-2026-08-12";
/** How many blocks before a marker the prompt cache looks. A run of calls or of results counts as one. */
const LOOKBACK = 20;
/** Threads lost in a row, after which each turn would only cost two requests. */
const MAX_LOSSES = 2;
/** Shares of the history's tokens: the most that a first continuation uploads, and the least that the server must count. */
const MAX_SHARE_UPLOADED = 0.7;
const MIN_SHARE_COUNTED = 0.9;

class ThreadIgnored extends Error {}

/** What the server holds of one agent's history, so that only the rest is uploaded. In doubt, all is uploaded. */
export class Threads implements Feature {
  #held: { id: string; rewrites: number; length: number } | undefined;
  #sent: "create" | "continue" | undefined;
  /** The lifetime of the thread's cache markers. A longer one may not follow them. */
  #ttl: unknown;
  #losses = 0;
  #isOff = false;
  /** Until the server has shown that it holds a thread: its count of the last request that was sent whole. */
  #unproven: { wholeTokens: number } | undefined = { wholeTokens: 0 };

  /**
   * A server that ignores `thread` answers the new messages alone, without the task and the pins. Only its token count
   * gives that away, so this throws, as the reply begins, if the count leaves no room for what was not uploaded.
   */
  onUsage(usage: ApiUsage): void {
    if (!this.#unproven || !this.#sent) return;
    const tokens = promptTokens(usage);
    if (this.#sent === "create") this.#unproven.wholeTokens = tokens;
    else if (tokens >= this.#unproven.wholeTokens * MIN_SHARE_COUNTED) this.#unproven = undefined;
    else throw new ThreadIgnored("The server ignored `thread`.");
  }

  /** Cuts a request down to what the server lacks. After a rewrite, it lacks everything. */
  request(request: Request, { conversation }: Agent, trial?: readonly Message[]): Request {
    const { messages: history, rewrites } = conversation;
    const latest = request.messages.slice(-3).flatMap(blocksOf) as { cache_control?: { ttl?: string } | null }[];
    const ttl = latest.findLast((block) => block.cache_control)?.cache_control?.ttl;
    const held = ttl === this.#ttl ? this.#held : undefined;
    this.#ttl = ttl;
    // However this attempt ends, the server's thread has moved on.
    this.#held = this.#sent = undefined;
    if (this.#isOff || trial) return request;
    const betas = [...new Set([...(request.betas ?? []), BETA])];
    if (
      held?.rewrites !== rewrites ||
      !reachesCache(history, held.length) ||
      !this.#isCheckable(history.slice(held.length))
    ) {
      this.#sent = "create";
      return { ...request, betas, thread: { type: "create" } };
    }
    this.#sent = "continue";
    const { system, tools, messages, ...fields } = request;
    const thread = { type: "continue", previous_message_id: held.id } as const;
    return { ...fields, betas, thread, messages: messages.slice(held.length) };
  }

  /** Notes that the server holds the conversation, which now ends with this reply. */
  onReply(reply: Reply, { conversation: { messages, rewrites } }: Agent): void {
    if (this.#sent === "continue") this.#losses = 0;
    // The server does not keep what a fallback model wrote.
    const isFallback = reply.usage.iterations?.some(({ type }) => type === "fallback_message");
    if (!this.#sent || !reply.id || isFallback || !reply.isVerbatim) return;
    this.#held = { id: reply.id, rewrites, length: messages.length };
  }

  /** If the error was the thread's, sending the whole history cures it. */
  remedy({ cause: error }: Fault, attempt: Attempt, { warn }: Agent): boolean {
    if (error === undefined || !this.#sent) return false;
    const isContinue = this.#sent === "continue";
    // The next reply may be to a request that was not made here.
    this.#sent = undefined;
    // A server that dropped the field finds a result without its call.
    const isIgnored =
      error instanceof ThreadIgnored ||
      (isContinue && this.#unproven && /tool_use_id|tool_result/.test(apiMessageOf(error)));
    const problem = isIgnored ? "unsupported" : threadProblem(error);
    // The paths in a rejection can be trusted only if the whole history was sent.
    if (!problem && !(isContinue && "paths" in Object(fieldsOf(error).details))) return false;
    if (problem) this.#isOff = problem === "unsupported" || !isContinue || ++this.#losses >= MAX_LOSSES;
    if (this.#isOff) warn("threads_off", `The rest of this run uploads its whole history: ${sanitizeError(error)}`);
    attempt.waitMs = 0;
    return true;
  }

  /** Whether the upload's tokens could never pass for the history's. Text has at most one a byte; media has no bound. */
  #isCheckable(upload: readonly Message[]): boolean {
    if (!this.#unproven) return true;
    const json = JSON.stringify(upload);
    const bytes = new TextEncoder().encode(json).length;
    return bytes <= this.#unproven.wholeTokens * MAX_SHARE_UPLOADED && !json.includes('"source":{');
  }
}

/** Only what is uploaded can carry a cache marker. A miss would cost far more than uploading everything. */
function reachesCache(history: readonly Message[], held: number): boolean {
  const lastMarked = history.findLastIndex(({ role }, index) => index < held && role === "user");
  const since = history.slice(lastMarked + 1).flatMap(blocksOf);
  const steps = since.filter(({ type }, index) => !/^tool_(use|result)$/.test(type) || type !== since[index - 1]?.type);
  return history.length > held && steps.length < LOOKBACK;
}
