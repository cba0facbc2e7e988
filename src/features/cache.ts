// Keeps one agent from paying for a cold prompt cache: chooses its lifetime, has it kept warm, and tells of a costly miss.
import stringify from "fast-json-stable-stringify";
import { expiryOf, LIFETIME_MS, missOf, type Sent } from "../log/cache.js";
import type { EntryBody } from "../log/entries.js";
import type { Agent, Feature, Wrapped } from "../loop/agent.js";
import { apiMessageOf } from "../model/api-errors.js";
import type { Attempt, Remedy } from "../model/call.js";
import { spendOf } from "../model/cost.js";
import { atEndpoint } from "../model/facts.js";
import type { Reply } from "../model/reply.js";
import type { ModelChoice, Request } from "../model/request.js";
import type { KeepWarm } from "./keep-warm.js";

/** A miss that costs less than this is worth no keep-alive, no dearer cache and no warning. */
const COSTLY_USD = 0.03;

/** What it costs to read these tokens from the cache, and how much more to write them again. Zero without prices. */
function cachePrices({ config }: Agent, choice: ModelChoice, tokens: number): { readUsd: number; missUsd: number } {
  const { fields } = choice;
  const facts = atEndpoint(choice.facts, config.client);
  const forAnHour = fields.cache_control?.ttl === "1h" ? tokens : 0;
  const cache_creation = { ephemeral_1h_input_tokens: forAnHour, ephemeral_5m_input_tokens: tokens - forAnHour };
  const readUsd = spendOf({ cache_read_input_tokens: tokens }, facts, fields).cost?.billed ?? 0;
  const writeUsd = spendOf({ cache_creation_input_tokens: tokens, cache_creation }, facts, fields).cost?.billed ?? 0;
  return { readUsd, missUsd: writeUsd - readUsd };
}

export class PromptCache implements Feature {
  /** Of the latest request. */
  #choice: ModelChoice | undefined;
  #sent: Sent | undefined;
  #betas: Request["betas"];
  #isHourOurs = false;
  #isHourRefused = false;
  #keepWarm: KeepWarm | undefined;

  choose(given: ModelChoice, agent: Agent): ModelChoice {
    this.#keepWarm?.pause();
    this.#choice = this.#withLifetime(given, agent);
    this.#isHourOurs = this.#choice !== given;
    this.#sent = sentNow(this.#choice);
    if (agent.hooks.has("beforeTurn") && stringify(given.fields) !== stringify(agent.config.ownModel.fields))
      this.#sent.isShaped = true;
    return this.#choice;
  }

  request(request: Request): Request {
    this.#betas = request.betas;
    return request;
  }

  /**
   * The one-hour cache costs more to write, so it is taken only once a pause that it would have bridged has cost money.
   * That is also the moment at which the change rewrites nothing, since the cache is cold.
   */
  #withLifetime(choice: ModelChoice, agent: Agent): ModelChoice {
    const { cached } = agent.conversation;
    if (!cached || this.#isHourRefused || choice.fields.cache_control !== undefined) return choice;
    const wasLost = Date.now() >= expiryOf(cached) && Date.now() < cached.at + LIFETIME_MS["1h"];
    const missUsd = wasLost ? cachePrices(agent, choice, cached.tokens).missUsd : 0;
    // With little money left, too few requests follow to repay the dearer write.
    if (!cached.ttl && !(missUsd >= COSTLY_USD && agent.budget.canSpare(2 * missUsd))) return choice;
    const { system, tools } = agent.config.setup;
    if ([...system, ...tools].some(({ cache_control }) => cache_control?.ttl === "5m")) return choice;
    return { ...choice, fields: { ...choice.fields, cache_control: { type: "ephemeral", ttl: "1h" } } };
  }

  /** Not every server has the one-hour cache. */
  readonly remedy: Remedy<Attempt> = ({ cause }, attempt) => {
    if (!this.#isHourOurs || cause === undefined || !/\bttl\b|cache_control/i.test(apiMessageOf(cause))) return false;
    this.#isHourRefused = true;
    attempt.waitMs = 0;
    return true;
  };

  onEntry(entry: EntryBody, agent: Agent): void {
    const isReply = entry.type === "reply_received" || entry.type === "reply_discarded";
    if (!(isReply || entry.type === "summary_received")) return;
    if (entry.usage.cacheReadTokens + entry.usage.cacheWriteTokens === 0 || ("trial" in entry && entry.trial)) return;
    if (isReply) entry.sent = this.#sent;
    const miss = missOf(agent.conversation.cached, { ...entry, at: Date.now() });
    // A summary may be asked for on a shortened history, which is no fault.
    if (!miss || miss.isChosen || (!isReply && miss.causes.length === 0)) return;
    const { missUsd } = cachePrices(agent, this.#choice ?? agent.config.ownModel, miss.tokens);
    if (missUsd < COSTLY_USD) return;
    const why = miss.causes.join(", and ") || "the cause is unknown";
    agent.warn("cache_miss", `${miss.tokens} tokens missed the cache, which cost $${missUsd.toFixed(2)} more: ${why}.`);
  }

  onReply(_reply: Reply, agent: Agent): Promise<void> | undefined {
    return this.#startKeepingWarm(agent, this.#choice!);
  }

  /** A resumed run may wait before its first request. The last run's request can be made again if no hook shaped it. */
  around<T>(what: Wrapped, work: () => Promise<T>, agent: Agent): Promise<T> {
    const { cached, calls } = agent.conversation;
    if ("call" in what || !cached || calls.size === 0 || cached.isBare) return work();
    const choice = this.#withLifetime(agent.config.ownModel, agent);
    const sent = sentNow(choice);
    const settings = ["ttl", "effort", "thinking", "toolChoice", "isShaped"] as const;
    const isSame = cached.model === choice.model && settings.every((key) => sent[key] === cached[key]);
    return (isSame && this.#startKeepingWarm(agent, choice)?.then(work)) || work();
  }

  #startKeepingWarm(agent: Agent, choice: ModelChoice): Promise<void> | undefined {
    const { cached } = agent.conversation;
    if (!cached || agent.config.options.keepWarm === false || choice.fields.cache_control === null) return undefined;
    const prices = cachePrices(agent, choice, cached.tokens);
    if (prices.missUsd < COSTLY_USD) return undefined;
    if (this.#keepWarm) return void this.#keepWarm.start(choice, this.#betas, prices);
    return import("./keep-warm.js").then(({ KeepWarm }) =>
      (this.#keepWarm = new KeepWarm(agent)).start(choice, this.#betas, prices),
    );
  }

  onEnd(): Promise<void> | undefined {
    return this.#keepWarm?.end();
  }
}

function sentNow({ fields: { cache_control, output_config, thinking, tool_choice } }: ModelChoice): Sent {
  return {
    at: Date.now(),
    ...(cache_control?.ttl === "1h" && { ttl: "1h" }),
    ...(output_config?.effort && { effort: output_config.effort }),
    ...(thinking && { thinking: "budget_tokens" in thinking ? String(thinking.budget_tokens) : thinking.type }),
    ...(tool_choice && { toolChoice: tool_choice.type }),
  };
}
