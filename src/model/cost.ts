// Turns the API's usage report into tokens and dollars.
import type { BetaUsage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { addSpend, allInputTokens } from "../guards/budget.js";
import { countRoughly } from "../util/text.js";
import type { Cost, Spend, Usage } from "../util/work.js";
import { modelFacts, type ModelFacts } from "./facts.js";
import type { Request, RequestFields } from "./request.js";

export type ApiUsage = Partial<BetaUsage>;

const WEB_SEARCH_USD = 0.01;
/** An allowance for the results of one search, for which the API has no limit. */
const SEARCH_TOKENS = 20_000;
const SERVER_TOOL = /^(?:web_|code_execution|advisor|tool_search|mcp_)/;
const FAST_FACTOR = 2;
const REGIONAL_FACTOR = 1.1;
const BILLED_REFUSALS: unknown[] = ["bio", "frontier_llm", "reasoning_extraction"];

type ServerTool = { type?: string | null; max_uses?: number | null; max_content_tokens?: number | null };
type Surcharged = Pick<RequestFields, "speed" | "inference_geo">;

/** A model's refusal, of the whole request or before a server-side fallback. */
export interface Refusal {
  category: string | null | undefined;
  followsOutput: boolean;
}

/** What a response says besides its usage. `declined` has one refusal for each fallback, in order. */
interface Served {
  model?: string;
  refusal?: Refusal;
  declined?: Refusal[];
}

/** `asked` is what the request asked for. It counts only where the usage does not say what was given. */
export function spendOf(usage: ApiUsage, facts: ModelFacts, asked: Surcharged = {}, served: Served = {}): Spend {
  const { model: servedBy, refusal, declined = [] } = served;
  const passes = usage.iterations ?? [];
  const fallback = passes.findLast((pass) => pass.type === "fallback_message");
  const finalModel = fallback?.model ?? servedBy;
  let spend = priceOnePass(usage, fallback ? listedOr(facts, fallback.model) : factsOfServing(servedBy, facts));
  spend = unlessFree(spend, refusal);
  const declinedModels = [...new Set(passes.flatMap((pass) => (pass.type === "message" ? [pass.model] : [])))];
  // The top-level counters leave out compaction, advisors, and the attempts that were declined before a fallback.
  for (const pass of passes) {
    const model = "model" in pass ? pass.model : undefined;
    const wasDeclined = fallback && pass !== fallback && model !== finalModel;
    if (pass.type === "advisor_message") spend = addSpend(spend, priceOnePass(pass, listedOr(facts, pass.model)));
    else if (pass.type === "compaction" || wasDeclined) {
      const why =
        pass.type === "message" && !pass.output_tokens ? declined[declinedModels.indexOf(pass.model)] : undefined;
      spend = addSpend(spend, unlessFree(priceOnePass(pass, factsOfServing(model, facts)), why));
    }
  }
  const isFast = (usage.speed ?? asked.speed) === "fast";
  const factor =
    (isFast ? FAST_FACTOR : 1) * ((usage.inference_geo ?? asked.inference_geo) === "us" ? REGIONAL_FACTOR : 1);
  const fees = (usage.server_tool_use?.web_search_requests ?? 0) * WEB_SEARCH_USD;
  const { cost } = spend;
  return { usage: spend.usage, cost: cost && { billed: cost.billed * factor + fees, raw: cost.raw * factor + fees } };
}

/** The API reports the tokens of a refusal before any output, but charges for them only in some categories. */
function unlessFree(spend: Spend, refusal: Refusal | undefined): Spend {
  const isFree = refusal && !refusal.followsOutput && !BILLED_REFUSALS.includes(refusal.category);
  return isFree ? { ...spend, cost: spend.cost && { billed: 0, raw: 0 } } : spend;
}

export const estimateInputTokens = (request: Request): number => Math.round(countRoughly(JSON.stringify(request)));

/** The most that a request can cost: all input written to the cache, every server tool used up, and full replies. */
export function worstCaseUsd(request: Request, facts: ModelFacts): number {
  const tools = ((request.tools ?? []) as ServerTool[]).filter(({ type }) => SERVER_TOOL.test(type ?? ""));
  const uses = tools.reduce((sum, tool) => sum + (tool.max_uses ?? Infinity), 0);
  const addedByUse = Math.max(0, ...tools.map(tokensAddedBy));
  if (uses + addedByUse === Infinity || request.mcp_servers?.length) return Infinity;

  // A thread holds input that the request does not show.
  const sent = request.thread?.type === "continue" ? facts.window : estimateInputTokens(request) * 1.5;
  // After each use the model reads everything again, so no pass is larger than the last.
  const tokens = Math.min(facts.window, sent + uses * addedByUse);
  const cache_creation = { ephemeral_1h_input_tokens: tokens, ephemeral_5m_input_tokens: 0 };
  const lastPass = { cache_creation_input_tokens: tokens, cache_creation, output_tokens: request.max_tokens };
  return (uses + 1) * (spendOf(lastPass, facts, request).cost?.billed ?? 0) + uses * WEB_SEARCH_USD;
}

const tokensAddedBy = ({ type, max_content_tokens }: ServerTool): number =>
  type?.startsWith("web_search") ? SEARCH_TOKENS : (max_content_tokens ?? Infinity);

/** A model without known prices is priced as the run's own, or one reply would switch the budget off. */
function listedOr(own: ModelFacts, model: string): ModelFacts {
  const listed = modelFacts(model, { models: own.models });
  return listed.prices ? { ...listed, isRegional: own.isRegional } : own;
}

/** The caller's prices stand for the model that was asked for, and for whatever an alias of theirs resolves to. */
function factsOfServing(model: string | null | undefined, own: ModelFacts): ModelFacts {
  if (!model) return own;
  const isOwn = own.id === undefined ? !own.models?.[model] : own.id === model || own.id === modelFacts(model).id;
  return own.prices && isOwn ? own : listedOr(own, model);
}

/** For a sum over requests, which no longer shows which of them had a surcharge or a cache write for an hour. */
export const priceTotal = (usage: Usage, facts: ModelFacts): Cost | undefined =>
  price(usage, { ...facts, surcharge: undefined });

export function promptTokens(usage: ApiUsage): number {
  return (usage.input_tokens ?? 0) + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
}

function priceOnePass(counters: ApiUsage, facts: ModelFacts): Spend {
  const usage = {
    inputTokens: counters.input_tokens ?? 0,
    outputTokens: counters.output_tokens ?? 0,
    cacheReadTokens: counters.cache_read_input_tokens ?? 0,
    cacheWriteTokens: counters.cache_creation_input_tokens ?? 0,
  };
  return { usage, cost: price(usage, facts, counters.cache_creation?.ephemeral_1h_input_tokens ?? 0) };
}

function price(usage: Usage, facts: ModelFacts, writtenFor1h = 0): Cost | undefined {
  const { prices, surcharge, isRegional, hasOwnPrices } = facts;
  if (!prices) return undefined;
  const prompt = allInputTokens(usage);
  const forRegion = isRegional && !hasOwnPrices ? REGIONAL_FACTOR : 1;
  const scale = (forRegion * (surcharge && prompt > surcharge.aboveTokens ? surcharge.factor : 1)) / 1_000_000;
  const output = usage.outputTokens * prices.output;
  const input =
    usage.inputTokens * prices.input +
    usage.cacheReadTokens * (prices.cacheRead ?? prices.input * 0.1) +
    (usage.cacheWriteTokens - writtenFor1h) * (prices.cacheWrite5m ?? prices.input * 1.25) +
    writtenFor1h * (prices.cacheWrite1h ?? prices.input * 2);
  return { billed: (input + output) * scale, raw: (prompt * prices.input + output) * scale };
}
