// Renews the prompt cache while an agent waits, by sending its last request again with no room for a reply.
import { sanitizeError } from "../guards/sanitize.js";
import { Timeout, withTimeout } from "../guards/stop.js";
import { expiryOf } from "../log/cache.js";
import type { CacheWarmed } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import { afterLastReply } from "../messages/messages.js";
import { openServerCalls } from "../messages/server-work.js";
import { spendOf, type ApiUsage } from "../model/cost.js";
import { atEndpoint } from "../model/facts.js";
import { buildRequest, withTaskBudget, type ModelChoice, type Request } from "../model/request.js";

/** How long before the cache expires it is renewed. That leaves time for a second try. */
const MARGIN_MS = 60_000;
const TIMEOUT_MS = 25_000;
const RETRY_MS = 10_000;
const START_POLL_MS = 1000;
/** After this many failures in a row, the agent sends no more. */
const MAX_FAILURES = 2;

/** One wait, from a reply to the next request. */
interface Wait {
  choice: ModelChoice;
  betas: Request["betas"];
  readUsd: number;
  /** What keep-alives may still cost before they pass the cost of the miss. */
  leftUsd: number;
  timer?: ReturnType<typeof setTimeout>;
}

export class KeepWarm {
  readonly #agent: Agent;
  #wait: Wait | undefined;
  #sending: Promise<void> | undefined;
  #failures = 0;

  constructor(agent: Agent) {
    this.#agent = agent;
  }

  start(choice: ModelChoice, betas: Request["betas"], prices: { readUsd: number; missUsd: number }): void {
    this.pause();
    this.#wait = { choice, betas, readUsd: prices.readUsd, leftUsd: prices.missUsd };
    this.#schedule(this.#wait);
  }

  /** A keep-alive that is under way goes on, and is logged when it ends. */
  pause(): void {
    clearTimeout(this.#wait?.timer);
    this.#wait = undefined;
  }

  /** The agent's signal has cut off one that was under way. This waits for its entry. */
  end(): Promise<void> | undefined {
    this.pause();
    return this.#sending;
  }

  #schedule(wait: Wait, minMs = this.#failures * RETRY_MS): void {
    const { conversation, signal, fail } = this.#agent;
    if (wait !== this.#wait || !conversation.cached || signal.aborted) return;
    if (this.#failures >= MAX_FAILURES || wait.readUsd >= wait.leftUsd) return;
    const dueInMs = Math.max(expiryOf(conversation.cached) - MARGIN_MS - Date.now(), minMs);
    wait.timer = setTimeout(() => (this.#sending = this.#send(wait).catch(fail)), dueInMs);
  }

  async #send(wait: Wait): Promise<void> {
    const agent = this.#agent;
    const { budget, config, conversation, signal } = agent;
    const { cached } = conversation;
    // After expiry, as when the machine has slept, it would be billed as a write.
    if (!cached || cached.changes.length > 0 || Date.now() >= expiryOf(cached)) return;
    // A hook is still judging the prompt, so there is no run yet whose entry and cost this could be.
    if (conversation.runSeq === undefined) return this.#schedule(wait, START_POLL_MS);
    const request = keepAliveFor(agent, wait, this.#failures > 0);
    // It must not be what uses up the money, and cannot wait for other requests to end.
    const endReservation = request && !signal.aborted && budget.reserveIfSpare(wait.readUsd);
    if (!endReservation) return;

    const entry = { type: "cache_warmed", model: request.model, sentAt: Date.now() } as const;
    const spend = (usage: ApiUsage) => spendOf(usage, atEndpoint(wait.choice.facts, config.client), request);
    const outcome: Omit<CacheWarmed, keyof typeof entry> = await withTimeout(signal, TIMEOUT_MS, async (scope) => {
      const options = { signal: scope.signal, maxRetries: 0, timeout: TIMEOUT_MS, streamIdleTimeout: null };
      const response: unknown = await config.client.beta.messages.create(request, options);
      const spent = spend((response as { usage?: ApiUsage }).usage ?? {});
      if (spent.usage.cacheReadTokens >= cached.tokens / 2) return spent;
      this.#failures = MAX_FAILURES;
      return { ...spent, problem: "It did not read the cache." };
    }).catch((error: unknown) => {
      // One that we cut off has probably been billed. One that failed, or found no server, has not.
      const wasCutOff = signal.aborted || error instanceof Timeout;
      const usage = wasCutOff ? { cache_read_input_tokens: cached.tokens } : {};
      return { ...spend(usage), problem: sanitizeError(error) };
    });
    this.#failures = outcome.problem ? this.#failures + 1 : 0;
    wait.leftUsd -= outcome.cost?.billed ?? 0;
    endReservation(outcome.cost);
    await agent.record({ ...entry, ...outcome });
    this.#schedule(wait);
  }
}

/** Undefined where the request cannot be made again harmlessly. It names no thread and no container. */
function keepAliveFor({ conversation }: Agent, { choice, betas }: Wait, hasFailed: boolean): Request | undefined {
  const { messages, setup } = conversation;
  // A turn that the server paused is left out. It has no marker, so it is not in the cache.
  const replyEnd = afterLastReply(messages);
  const history = messages.slice(
    0,
    messages.findLastIndex(({ role }, at) => at < replyEnd && role !== "assistant") + 1,
  );
  // The server would go on with unfinished work of its own.
  if (!setup || history.length === 0 || openServerCalls(history).size > 0) return undefined;
  const { container, fallbacks, ...request } = buildRequest(withTaskBudget(choice, conversation), setup, history);
  const { thinking, tool_choice, output_config, output_format, context_management, tools = [] } = request;
  // A thinking budget needs room in the reply, and the server's compaction is work that it would bill.
  const compacts = "compaction" in request || context_management?.edits?.some(({ type }) => type.startsWith("compact"));
  if (thinking?.type === "enabled" || compacts) return undefined;
  // The cache is that of the model which the server fell back on.
  if (fallbacks && conversation.cached?.model !== choice.model) return undefined;

  // The API takes no empty reply where the request prescribes its form. One token cannot make a call.
  const isPrescribed =
    tool_choice?.type === "any" ||
    tool_choice?.type === "tool" ||
    Boolean(output_config?.format ?? output_format) ||
    tools.some((tool) => "strict" in tool && tool.strict);
  const runsServerTools = request.mcp_servers?.length || tools.some((tool) => !("input_schema" in tool));
  if (isPrescribed && runsServerTools) return undefined;
  const max_tokens = isPrescribed || (hasFailed && !runsServerTools) ? 1 : 0;
  return { ...request, ...(betas && { betas }), max_tokens, stream: false } as unknown as Request;
}
