// Counts the turns, tokens and cost of a run from the Agent SDK's events.
import type { ModelUsage, SDKMessage, SDKPartialAssistantMessage } from "@anthropic-ai/claude-agent-sdk";
import { addSpend } from "../../guards/budget.js";
import { isThinking, type Block } from "../../messages/messages.js";
import { spendOf, type ApiUsage } from "../../model/cost.js";
import type { ModelFacts } from "../../model/facts.js";
import { noUsage, type Spend, type Totals } from "../../util/work.js";
import { isFromModel } from "./transcript.js";

/** Counts a run of the SDK the way `runAgent` counts its own, and at the same prices. */
export class Meter {
  compactions = 0;
  /** The latest of the SDK's own figures. */
  report: { usd: number; window: number | undefined; compactions: number } | undefined;
  readonly #facts: ModelFacts;
  readonly #startedAt = performance.now();
  /** By message id, failed attempts included. */
  readonly #usages = new Map<string, ApiUsage>();
  readonly #replies = new Set<string>();
  #streaming = "";
  #summaries: Spend[] = [];

  constructor(facts: ModelFacts) {
    this.#facts = facts;
  }

  add(event: SDKMessage): void {
    if (event.type === "stream_event") this.#addStreamed(event);
    else if (event.type === "result") this.takeReport(event.total_cost_usd, event.modelUsage);
    else if (event.type === "system" && event.subtype === "compact_boundary") this.compactions++;
    else if (event.type === "assistant" && isFromModel(event)) {
      const { id, content, usage } = event.message;
      // The SDK retries a stream that broke while the model was thinking, and may do so without streaming.
      if (!(content as Block[]).every(isThinking)) this.#replies.add(id);
      if (!this.#usages.has(id)) this.#usages.set(id, usage);
    }
  }

  /** Summary requests are not streamed to us. They are what the SDK has counted beyond the replies. */
  takeReport(usd: number, byModel: Record<string, ModelUsage>): void {
    const models = Object.values(byModel);
    const seen = this.#spend([]).usage;
    // A surcharge depends on the size of each request, so the rest is shared out among the summaries.
    const requests = Math.max(this.compactions, 1);
    const share = (count: (usage: ModelUsage) => number, known: number, index: number): number =>
      Math.floor((Math.max(models.reduce((sum, usage) => sum + count(usage), 0) - known, 0) + index) / requests);
    this.#summaries = Array.from({ length: requests }, (_, index) => {
      const counters = {
        input_tokens: share((usage) => usage.inputTokens, seen.inputTokens, index),
        output_tokens: share((usage) => usage.outputTokens, seen.outputTokens, index),
        cache_read_input_tokens: share((usage) => usage.cacheReadInputTokens, seen.cacheReadTokens, index),
        cache_creation_input_tokens: share((usage) => usage.cacheCreationInputTokens, seen.cacheWriteTokens, index),
      };
      return spendOf(counters, this.#facts);
    });
    this.report = { usd, window: models[0]?.contextWindow, compactions: this.compactions };
  }

  get missesSummaries(): boolean {
    return this.compactions > (this.report?.compactions ?? 0);
  }

  totals(): Totals {
    const durationMs = Math.round(performance.now() - this.#startedAt);
    return { turns: this.#replies.size, compactions: this.compactions, durationMs, ...this.#spend(this.#summaries) };
  }

  #spend(extra: Spend[]): Spend {
    const nothing = { usage: noUsage(), cost: this.#facts.prices && { billed: 0, raw: 0 } };
    const replies = [...this.#usages.values()].map((usage) => spendOf(usage, this.#facts));
    return [...replies, ...extra].reduce(addSpend, nothing);
  }

  #addStreamed({ event }: SDKPartialAssistantMessage): void {
    if (event.type === "message_start") {
      this.#streaming = event.message.id;
      this.#usages.set(this.#streaming, event.message.usage);
    } else if (event.type === "message_delta") {
      const counted = Object.entries(event.usage ?? {}).filter(([, value]) => value != null);
      this.#usages.set(this.#streaming, { ...this.#usages.get(this.#streaming), ...Object.fromEntries(counted) });
      this.#replies.add(this.#streaming);
    }
  }
}
