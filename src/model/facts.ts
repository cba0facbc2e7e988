// The window, output limit and prices of each known model.

/** USD per million tokens. Cache prices default to 0.1, 1.25 and 2 times the input price. */
export interface Prices {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite5m?: number;
  cacheWrite1h?: number;
}

export interface ModelInfo {
  /** The context window, in tokens. */
  window?: number;
  /** The most tokens that one reply may have. */
  maxOutput?: number;
  prices?: Prices;
  /** The same for the other models that the run uses, by id: for summaries, subagents, advisors or fallbacks. */
  models?: Readonly<Record<string, Omit<ModelInfo, "models">>>;
}

export interface ModelFacts extends ModelInfo {
  /** Its name in the table below, whatever the spelling that was given. Undefined for an unknown model. */
  id?: string;
  window: number;
  maxOutput: number;
  /** A prompt above this size multiplies every price. */
  surcharge?: { aboveTokens: number; factor: number };
  /** Its tokenizer makes about 30% fewer tokens than that of later models. */
  oldTokenizer?: boolean;
  /** Neither the table nor the caller gave `maxOutput`. */
  isOutputGuessed?: boolean;
  /** It is asked at a cloud's regional endpoint, which adds to list prices. */
  isRegional?: boolean;
  /** The caller gave `prices`, which stand as given. */
  hasOwnPrices?: boolean;
}

const priced = (input: number, output: number, cacheRead: number): ModelFacts => ({
  window: 1_000_000,
  maxOutput: 128_000,
  prices: { input, output, cacheRead },
});

// List prices on the Claude API as of 2026-12-25.
const MODELS = new Map<string, ModelFacts>([
  ["claude-fable-5-2", priced(8, 40, 0.2)],
  ["claude-fable-5-1", priced(10, 50, 0.25)],
  ["claude-fable-5", priced(10, 50, 1)],
  ["claude-opus-5-6", priced(4, 20, 0.2)],
  ["claude-opus-5-5", priced(4, 20, 0.2)],
  ["claude-opus-5", priced(5, 25, 0.5)],
  ["claude-opus-4-8", priced(5, 25, 0.5)],
  ["claude-opus-4-7", priced(5, 25, 0.5)],
  ["claude-opus-4-6", priced(5, 25, 0.5)],
  ["claude-sonnet-5-6", priced(2, 10, 0.1)],
  ["claude-sonnet-5-5", priced(2, 10, 0.1)],
  ["claude-sonnet-5", priced(2, 10, 0.2)],
  ["claude-sonnet-4-6", priced(3, 15, 0.3)],
  ["claude-haiku-5-5", { ...priced(0.1, 0.5, 0.01), surcharge: { aboveTokens: 100_000, factor: 5 } }],
  ["claude-haiku-4-5", { ...priced(1, 5, 0.1), window: 200_000, maxOutput: 64_000 }],
]);

const UNKNOWN_MODEL: ModelFacts = { window: 200_000, maxOutput: 8192 };

/** A name, and what platforms and gateways put after it without meaning another model or price. */
const SPELLING =
  /claude-[a-z]+(?:-\d{1,2})+(?=(?:[-@]\d{8}|[-@]latest|@default)?(?:-v\d+(?::\d+)?)?(?::(?:beta|thinking|nitro|floor)|\[1m\])?$)/;

/** A Bedrock inference profile other than the global one, alone or at the end of an ARN or a gateway's path. */
const REGIONAL_PROFILE = /(?:^|\/)(?!global\.)[a-z-]+\.anthropic\./i;

/** Gateways write `claude-sonnet-4.6` or `claude-4.6-sonnet`. */
const inApiOrder = (model: string): string =>
  String(model)
    .toLowerCase()
    .replaceAll(/(?<=\d)\.(?=\d)/g, "-")
    .replace(/claude-([4-9](?:-\d)?)-([a-z]+)/, "claude-$2-$1");

/** Such as 4.7, also for a Claude model that is not in the table. NaN for any other, so that no comparison holds. */
export function versionOf(model: string): number {
  const [, major, minor = 0] = /claude-(?:[a-z]+-)?(\d)(?:-(\d))?(?!\d)/.exec(inApiOrder(model)) ?? [];
  return Number(`${major}.${minor}`);
}

/** Also resolves other spellings, such as `us.anthropic.claude-haiku-4-5-20251001-v1:0` and `anthropic/claude-haiku-4.5`. */
export function modelFacts(model: string, given: ModelInfo = {}): ModelFacts {
  const id = SPELLING.exec(inApiOrder(model))?.[0];
  const known = MODELS.get(id ?? "") ?? UNKNOWN_MODEL;
  const { models } = given;
  const info = { ...(models?.[model] ?? models?.[id ?? model]), ...given };
  return {
    ...known,
    ...(known !== UNKNOWN_MODEL ? { id } : !info.maxOutput && { isOutputGuessed: true }),
    ...(versionOf(model) < 4.7 && { oldTokenizer: true }),
    ...(REGIONAL_PROFILE.test(model) && { isRegional: true }),
    ...(models && { models }),
    window: info.window ?? known.window,
    maxOutput: info.maxOutput ?? known.maxOutput,
    ...(info.prices && { prices: info.prices, surcharge: undefined, hasOwnPrices: true }),
  };
}

/** Of Anthropic's clients only that for Vertex has a `region`. Bedrock's region is in the model's name. */
export function atEndpoint(facts: ModelFacts, client: object): ModelFacts {
  const { region } = client as { region?: unknown };
  return typeof region === "string" && region !== "global" ? { ...facts, isRegional: true } : facts;
}

/** The default `max_tokens` where room is short: in a small window, or in a budget that agents share. */
export const SHORT_REPLY_TOKENS = 32_000;
const LONG_REPLY_TOKENS = 64_000;

/** Room for long thinking and a large file, while most of the window stays free for the conversation. */
export function defaultMaxTokens({ maxOutput, window }: ModelFacts): number {
  const room = Math.ceil(window / 4);
  return Math.min(room >= LONG_REPLY_TOKENS ? LONG_REPLY_TOKENS : SHORT_REPLY_TOKENS, maxOutput, room);
}
