// Sends a request and reads its stream, and holds the one loop that tries again. No other code calls the client.
import type { Request } from "./request.js";
import type { BetaRawMessageStreamEvent } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { limitReached, type Limits } from "../guards/fuses.js";
import { MAX_TIMER_MS, Stop, withTimeout } from "../guards/stop.js";
import type { Agent } from "../loop/agent.js";
import { abortable, sleep } from "../util/signals.js";
import { isRetryable, isStall, retryAfterMs, toAgentError } from "./api-errors.js";
import { estimateInputTokens, promptTokens, spendOf, worstCaseUsd, type ApiUsage } from "./cost.js";
import { atEndpoint, modelFacts, SHORT_REPLY_TOKENS, type ModelFacts } from "./facts.js";
import { BrokenStream, Reply, RUNAWAY, type ReplyListener } from "./reply.js";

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

/** What one try at a reply is to do. A remedy changes it for the next. */
export interface Attempt {
  /** Set if the request goes out again as it was: how long to wait first. */
  waitMs?: number;
  /** How often it has been retried. */
  retries: number;
}

/** Why an attempt failed. */
export class Fault {
  constructor(
    /** What ends the run, unless a remedy is found. */
    public error: unknown,
    /** What the client threw, if it was the attempt's own request that failed. */
    readonly cause?: unknown,
    /** Set if the same request may succeed after this time, and has retries left. */
    readonly retryInMs?: number,
  ) {}
}

/** Changes the attempt so that the next one may succeed, and says whether it has. */
export type Remedy<A extends Attempt> = (fault: Fault, attempt: A, agent: Agent) => boolean | Promise<boolean>;

/**
 * The only retry layer, because the SDK's ends where the stream begins. After each fault the remedies are asked in order,
 * and the first that has an answer wins. If none has, the fault's error is thrown.
 */
export async function withRemedies<A extends Attempt, T>(
  agent: Agent,
  attempt: A,
  remedies: readonly Remedy<A>[],
  make: () => Promise<T>,
): Promise<T> {
  for (;;) {
    try {
      return await make();
    } catch (thrown) {
      agent.signal.throwIfAborted();
      const fault = thrown instanceof Fault ? thrown : new Fault(thrown);
      let isRemedied = false;
      attempt.waitMs = undefined;
      for (const remedy of remedies) isRemedied ||= await remedy(fault, attempt, agent);
      if (!isRemedied) throw fault.error;
      if (attempt.waitMs === undefined) attempt.retries = 0;
      else if (attempt.waitMs > 0) await sleep(attempt.waitMs, agent.signal);
    }
  }
}

export function retry({ retryInMs }: Fault, attempt: Attempt): boolean {
  if (retryInMs === undefined) return false;
  attempt.waitMs = retryInMs;
  attempt.retries++;
  return true;
}

export interface Sending extends ReplyListener {
  request: Request;
  /** Of the model that is asked, for its prices. */
  facts: ModelFacts;
  retries: number;
  /** In place of `limits.retries`. */
  maxRetries?: number;
  /** What had streamed is void, but its usage was billed. */
  onFailure(partial: Reply, error: unknown): Promise<void>;
}

/** Gets one complete reply, or throws a `Fault`. */
export async function callModel(agent: Agent, sending: Sending): Promise<Reply> {
  const { signal, budget, config } = agent;
  const request = withShareOfBudget(sending.request, agent);
  const facts = atEndpoint(sending.facts, config.client);
  signal.throwIfAborted();
  warnOfUnknownModels(agent, request, facts);
  const endReservation = await budget.reserve(() => worstCaseUsd(request, facts), signal);
  const reply = new Reply(sending, config.limits.repeats < Infinity);
  try {
    await abortable(signal, () => stream(request, reply, agent)).finally(() => {
      reply.spend = spendOf(usageToBill(request, reply, agent), facts, request, reply);
      endReservation(reply.spend.cost);
    });
    return reply;
  } catch (error) {
    await sending.onFailure(reply, error);
    throw faultOf(error, reply, sending, config.limits);
  }
}

/** A budget holds back each request's worst case, so a long default `max_tokens` would make agents take turns. */
function withShareOfBudget(request: Request, { budget, run, hooks, config: { ownModel } }: Agent): Request {
  // A hook, or another model's settings, may have chosen the value.
  const isDefault = !ownModel.fields.max_tokens && request.model === ownModel.model && !hooks.has("beforeTurn");
  if (!budget.limit || run.agents.size < 2 || !isDefault) return request;
  const forThinking = request.thinking?.type === "enabled" ? request.thinking.budget_tokens : 0;
  return { ...request, max_tokens: Math.min(request.max_tokens, SHORT_REPLY_TOKENS + forThinking) };
}

/** Looks at the request's own model, its advisors and its server-side fallbacks. */
function warnOfUnknownModels(agent: Agent, request: Request, facts: ModelFacts): void {
  const warn = (model: string, effect: string): void =>
    agent.warnOnce(
      "unknown_model",
      `No prices are known for "${model}", so ${effect}. Describe it in \`modelInfo\`.`,
      model,
    );
  if (!facts.prices) warn(request.model, `the run may have no cost. Its window is taken to be ${facts.window} tokens`);
  for (const other of [request.tools, request.fallbacks].flat()) {
    const model = (other as { model?: unknown } | undefined)?.model;
    if (typeof model === "string" && model !== request.model && !modelFacts(model, { models: facts.models }).prices)
      warn(model, `its work is priced as that of "${request.model}"`);
  }
}

/** Some gateways report no usage, which would switch a budget off. */
function usageToBill(request: Request, reply: Reply, agent: Agent): ApiUsage {
  const { usage } = reply;
  const { limit } = agent.budget;
  if (!limit || !reply.complete || promptTokens(usage) > 0 || usage.output_tokens) return reply.billedUsage;
  agent.warnOnce("usage_estimated", `The server reported no usage, so limits.${limit} rests on an estimate.`);
  return { ...usage, input_tokens: estimateInputTokens(request), output_tokens: reply.estimatedOutputTokens };
}

async function stream(request: Request, reply: Reply, { signal, config: { client, limits } }: Agent): Promise<void> {
  // The SDK hides pings, so only it can tell long thinking from silence.
  const timeout = Math.min(Math.ceil(limits.stallMs), MAX_TIMER_MS);
  const streamIdleTimeout = timeout < MAX_TIMER_MS ? timeout : null;
  const sending = client.beta.messages.create(request, { signal, maxRetries: 0, timeout, streamIdleTimeout });
  const iterator = (await sending)[Symbol.asyncIterator]();
  let last: IteratorResult<unknown> | void = undefined;
  try {
    while (!reply.complete) {
      const next = await iterator.next();
      if (next.done && !reply.hasBegun) await checkContentType(sending);
      if (next.done || signal.aborted) throw new BrokenStream("The stream ended before the reply was complete.");
      reply.add(next.value);
    }
    // Reading to the end frees the connection for reuse, but is not worth a long wait or a failure.
    if (reply.stopReason !== RUNAWAY) last = await withTimeout(signal, CLOSE_MS, () => iterator.next()).catch(() => {});
  } finally {
    if (!last?.done) iterator.return?.().catch(() => {});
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

function faultOf(cause: unknown, partial: Reply, { retries, maxRetries }: Sending, limits: Limits): Fault {
  if (!isRetryable(cause)) return new Fault(toAgentError(cause, "", partial.hasBegun), cause);
  // Silence while the model thinks is likely to come again, and each try pays for all of that thinking.
  const wasThinking = isStall(cause) && partial.isThinking;
  if (retries >= Math.min(maxRetries ?? limits.retries, wasThinking ? 1 : Infinity)) {
    if (!isStall(cause)) return new Fault(toAgentError(cause, ` after ${retries} retries (limits.retries)`), cause);
    const silence = `The API was silent for ${limits.stallMs} ms, after ${retries} retries.${wasThinking ? ' The model was thinking, which `thinking.display: "summarized"` makes it stream.' : ""}`;
    return new Fault(new Stop(limitReached("stallMs", silence)), cause);
  }
  const backoff = (firstMs: number): number => Math.min(firstMs * 2 ** retries, MAX_BACKOFF_MS);
  const asked = retryAfterMs(cause);
  if (asked === undefined) return new Fault(undefined, cause, backoff(FIRST_BACKOFF_MS) * (1 - Math.random() / 4));
  if (asked > MAX_WAIT_MS)
    return new Fault(toAgentError(cause, `, and the API asks to wait ${Math.round(asked / 1000)} s`), cause);
  // Runs that were limited together are told the same time, so each adds a random wait that grows with its retries.
  return new Fault(undefined, cause, asked + Math.random() * backoff(Math.min(asked / 2, FIRST_BACKOFF_MS)));
}
