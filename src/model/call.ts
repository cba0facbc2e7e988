// Sends one request and reads its stream, with retries. No other code calls the client.
import type { BetaRawMessageStreamEvent } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Budget } from "../guards/budget.js";
import { limitReached, type Limits } from "../guards/fuses.js";
import { MAX_TIMER_MS, Stop, withTimeout } from "../guards/stop.js";
import { abortable, sleep } from "../util/signals.js";
import type { Warn } from "../util/work.js";
import { isRetryable, isStall, retryAfterMs, toAgentError } from "./api-errors.js";
import { estimateInputTokens, promptTokens, spendOf, worstCaseUsd, type ApiUsage } from "./cost.js";
import type { ModelFacts } from "./facts.js";
import { BrokenStream, Reply, RUNAWAY, type ReplyListener } from "./reply.js";
import type { Request } from "./request.js";
import { warnOfUnknownModels } from "./unknown-models.js";

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 8000;
const MAX_WAIT_MS = 60_000;
const CLOSE_MS = 250;

/** Any Anthropic SDK client: Claude API, Bedrock, Vertex or a fake. */
export interface Client {
  beta: {
    messages: {
      create(
        request: Request,
        options: { signal: AbortSignal; maxRetries: number; timeout: number; streamIdleTimeout: number | null },
      ): PromiseLike<AsyncIterable<BetaRawMessageStreamEvent>>;
    };
  };
}

/** The agent on whose behalf the model is called. */
export interface Caller {
  signal: AbortSignal;
  budget: Budget;
  warn: Warn;
  config: { client: Client; limits: Pick<Limits, "stallMs" | "retries" | "repeats"> };
}

export interface CallOptions extends ReplyListener {
  /** Of the model that is asked, for its prices. */
  facts: ModelFacts;
  /** In place of `limits.retries`. */
  retries?: number;
  /** Builds the request of each attempt. */
  request(): Request;
  /** An attempt failed. What it had streamed is void, but its usage was billed. */
  onFailure(partial: Reply, error: unknown): Promise<void>;
  /** Whether the next request will differ so as to avoid this error. It then goes out at once, and is no retry. */
  recoversFrom?(error: unknown): boolean;
}

/** Gets one complete reply. This is the only retry layer, because the SDK's ends where the stream begins. */
export async function callModel(caller: Caller, options: CallOptions): Promise<Reply> {
  const { signal, budget, config } = caller;
  for (let retries = 0; ;) {
    signal.throwIfAborted();
    const request = options.request();
    warnOfUnknownModels(caller, request, options.facts);
    const endReservation = await budget.reserve(() => worstCaseUsd(request, options.facts), signal);
    const reply = new Reply(options, config.limits.repeats < Infinity);
    try {
      await abortable(signal, () => stream(request, reply, caller)).finally(() => {
        reply.spend = spendOf(usageToBill(request, reply, caller), options.facts, request, reply.model);
        endReservation(reply.spend.cost);
      });
      return reply;
    } catch (error) {
      await options.onFailure(reply, error);
      signal.throwIfAborted();
      if (!options.recoversFrom?.(error))
        await sleep(
          waitBeforeRetry(error, reply, retries++, {
            ...config.limits,
            retries: options.retries ?? config.limits.retries,
          }),
          signal,
        );
    }
  }
}

const warnedOfNoUsage = new WeakSet<Budget>();

/** Some gateways report no usage, which would switch a budget off. */
function usageToBill(request: Request, reply: Reply, { budget, warn }: Caller): ApiUsage {
  const { usage } = reply;
  if (!budget.limit || !reply.complete || promptTokens(usage) > 0 || usage.output_tokens) return reply.billedUsage;
  if (!warnedOfNoUsage.has(budget))
    warn("usage_estimated", `The server reported no usage, so limits.${budget.limit} rests on an estimate.`);
  warnedOfNoUsage.add(budget);
  return { ...usage, input_tokens: estimateInputTokens(request), output_tokens: reply.estimatedOutputTokens };
}

async function stream(request: Request, reply: Reply, { signal, config: { client, limits } }: Caller): Promise<void> {
  // The SDK hides pings, so only it can tell long thinking from silence.
  const timeout = Math.min(Math.ceil(limits.stallMs), MAX_TIMER_MS);
  const streamIdleTimeout = timeout < MAX_TIMER_MS ? timeout : null;
  const sending = client.beta.messages.create(request, { signal, maxRetries: 0, timeout, streamIdleTimeout });
  const iterator = (await sending)[Symbol.asyncIterator]();
  try {
    while (!reply.complete) {
      const next = await iterator.next();
      if (next.done && !reply.hasBegun) await checkContentType(sending);
      if (next.done || signal.aborted) throw new BrokenStream("The stream ended before the reply was complete.");
      reply.add(next.value);
    }
    // Reading to the end frees the connection for reuse, but is not worth a long wait or a failure.
    if (reply.stopReason !== RUNAWAY) await withTimeout(signal, CLOSE_MS, () => iterator.next()).catch(() => {});
  } finally {
    iterator.return?.().catch(() => {});
  }
}

/** The SDK reads any answer with status 200 as a stream, so a web page would pass for a stream without events. */
async function checkContentType(sending: object): Promise<void> {
  const response = await (sending as { asResponse?(): Promise<Response> }).asResponse?.();
  const type = response?.headers.get("content-type")?.split(";")[0];
  if (!type || /event-?stream/i.test(type)) return;
  const what = /html/i.test(type) ? "an HTML page" : "something other than an event stream";
  throw new BrokenStream(
    `The server answered with ${what} (content type ${type}). Check the client's base URL, and any proxy.`,
  );
}

/** Throws if there is to be no retry. */
function waitBeforeRetry(error: unknown, partial: Reply, retries: number, limits: Caller["config"]["limits"]): number {
  if (!isRetryable(error)) throw toAgentError(error, "", partial.hasBegun);
  if (retries >= limits.retries) {
    if (!isStall(error)) throw toAgentError(error, ` after ${retries} retries (limits.retries)`);
    throw new Stop(limitReached("stallMs", `The API was silent for ${limits.stallMs} ms, after ${retries} retries.`));
  }
  const asked = retryAfterMs(error);
  if (asked === undefined) return Math.min(FIRST_BACKOFF_MS * 2 ** retries, MAX_BACKOFF_MS) * (1 - Math.random() / 4);
  if (asked > MAX_WAIT_MS) throw toAgentError(error, `, and the API asks to wait ${Math.round(asked / 1000)} s`);
  // Runs that were limited together are told the same time, so each adds a random wait that grows with its retries.
  return asked + Math.random() * Math.min(Math.min(asked / 2, FIRST_BACKOFF_MS) * 2 ** retries, MAX_BACKOFF_MS);
}

export async function defaultClient(): Promise<Client> {
  const { Anthropic } = await import("@anthropic-ai/sdk");
  return new Anthropic();
}
