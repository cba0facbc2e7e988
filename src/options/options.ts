// The options of `runAgent`, and the checks that refuse one that is misspelt or has the wrong shape, before anything runs.
import type { BetaTextBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Compactor } from "../compactor/compactor.js";
import type { Limits } from "../guards/fuses.js";
import { isBlank, isContent, isMessage, textBlock, type Block, type Message } from "../messages/messages.js";
import type { Client } from "../model/call.js";
import { versionOf, type ModelInfo } from "../model/facts.js";
import { checkRequestFields, SAMPLING_FIELDS, type ModelChoice, type RequestFields } from "../model/request.js";
import type { Session } from "../sessions/session.js";
import type { Decision } from "../tools/approvals.js";
import { HOOK_RESULT_KEYS, type Hooks } from "../tools/hooks.js";
import type { InferOutput, OutputOption } from "../tools/output.js";
import type { AnyTool, RunContext, ToolInfo } from "../tools/tool.js";
import { misuse, refuseUnknownKeys } from "../util/errors.js";
import * as is from "../util/shapes.js";
import { checkFields, checkShape, hasMethod, isText, shape, type Shape } from "../util/shapes.js";
import { isObject } from "../util/text.js";
import type { PendingCall } from "../util/work.js";

export type Prompt = string | readonly Block[];

/** Instructions, tools and hooks that belong together. One plugin object can serve many runs at once. */
export interface Plugin<Context = unknown> {
  /** For error messages. */
  name?: string;
  /** They follow `system`. */
  instructions?: string;
  tools?: readonly AnyTool<Context>[];
  /** They run before the caller's. */
  hooks?: Hooks<Context>;
  /** Gets the tools of all the run's agents before it starts. What it throws rejects the run as misuse. */
  checkTools?(tools: readonly Readonly<ToolInfo>[]): void;
}

/** A model to turn to. Its `request` fields go over those of the run. */
export type FallbackModel = string | { model: string; modelInfo?: ModelInfo; request?: RequestFields };

type OneOrMany<T> = T | readonly T[];

export interface AgentOptions<Context = unknown, Output extends OutputOption | undefined = OutputOption | undefined> {
  model: string;
  system?: string | readonly BetaTextBlockParam[];
  /** Leave it out to go on from where an earlier run stopped. */
  prompt?: Prompt;
  /** The host's words in place of a prompt, as from a timer. They leave waiting calls open, and silence is an answer. */
  notification?: string;
  /** Earlier history, such as `result.messages`. */
  messages?: readonly Message[];
  /** Default: `new Anthropic()`. */
  client?: Client;
  tools?: readonly AnyTool<NoInfer<Context>>[];
  /** The schema of the answer, which the model gives by calling a final tool. */
  output?: Output;
  /** Rules that reach the model verbatim in every request. */
  pins?: readonly string[];
  limits?: Partial<Limits>;
  /** `compactor({ ... })`, your own, or `false`, which also removes the `recall` tool. On by default. */
  compactor?: Compactor | false;
  /** Compacts before going on. */
  compact?: boolean | { instructions?: string };
  hooks?: OneOrMany<Hooks<NoInfer<Context>, NoInfer<InferOutput<Output>>>>;
  plugins?: readonly Plugin<NoInfer<Context>>[];
  /** Data for tools and hooks. It is never logged or sent. */
  context?: Context;
  /** Where the log is stored: `store.session(id)`. A later run with the same session goes on from it. */
  session?: Session;
  /** What to do if another run is writing to the session. Default "reject", with code `busy`. Waiting counts toward `runMs`. */
  whenBusy?: "reject" | "wait";
  /** What a new prompt does to the calls that wait. A function says which to keep. Default "decline". */
  whenPaused?: "decline" | "keep" | ((call: PendingCall) => boolean);
  /** Makes a retried request count once: a prompt whose id the session has seen is not added again. */
  promptId?: string;
  /** Decisions on the calls that a paused run left `pending`, by call id. */
  approvals?: Readonly<Record<string, Decision>>;
  /** Decides on calls that need approval instead of pausing, one at a time. No run or turn deadline runs meanwhile. */
  onApproval?: (call: PendingCall & RunContext<NoInfer<Context>>) => Decision | Promise<Decision>;
  /** Results for the `pending` calls that need an answer, by call id. An `Error` is an error result. */
  answers?: Readonly<Record<string, unknown>>;
  /** Gives such results instead of pausing, one at a time. No run or turn deadline runs meanwhile. */
  onAnswer?: (call: PendingCall & RunContext<NoInfer<Context>>) => unknown;
  /** Tried in order when the model stays overloaded, rate limited or out of reach. Never for a refusal. */
  fallbackModels?: readonly FallbackModel[];
  /** Beta: the server holds the conversation, and a request uploads only its new messages. */
  threads?: boolean;
  /** Whether to renew the prompt cache while the run waits, as long as that costs less than losing it. Default true. */
  keepWarm?: boolean;
  /** Added to the OpenTelemetry spans of the run, its tools and its subagents, such as a user's id. */
  spanAttributes?: Readonly<Record<string, string | number | boolean>>;
  signal?: AbortSignal;
  /** The window and prices of `model`, where fuseloop does not know them or yours differ. */
  modelInfo?: ModelInfo;
  request?: RequestFields;
}

const HOOK_NAMES = Object.keys(HOOK_RESULT_KEYS) as (keyof Hooks)[];
const HOOKS = Object.fromEntries(HOOK_NAMES.map((name) => [name, is.FUNCTION]));

const isModelId = (value: unknown): boolean => isText(value) && value.trim() !== "";

const PRICE = shape("a price in USD per million tokens", (value) => Number.isFinite(value) && (value as number) >= 0);
const MODEL_INFO: Shape = is.fields({
  window: is.wholeNumber(1),
  maxOutput: is.wholeNumber(1),
  prices: is.fields({
    input: is.required(PRICE),
    output: is.required(PRICE),
    cacheRead: PRICE,
    cacheWrite5m: PRICE,
    cacheWrite1h: PRICE,
  }),
  models(models, name) {
    is.OBJECT(models, name);
    for (const id in models as object) checkFields(name, models as object, { [id]: is.required(MODEL_INFO) });
  },
});
const MODEL_OPTIONS = {
  modelInfo: MODEL_INFO,
  request: (fields: unknown) => fields === undefined || checkRequestFields(fields as RequestFields),
};
const MODEL_CHOICE = {
  model: is.required(shape('a model id, such as "claude-sonnet-5-6"', isModelId)),
  ...MODEL_OPTIONS,
};

const OPTIONS: Record<keyof AgentOptions, Shape> = {
  ...MODEL_CHOICE,
  system: shape(
    "text or a list of text blocks",
    (value) => isText(value) || (Array.isArray(value) && value.every((item) => isText(item?.text))),
  ),
  prompt: shape("text or a list of content blocks, and not empty", isPrompt),
  messages: is.listOf("a list of { role, content } messages", isMessage),
  client: shape("an Anthropic SDK client", (value) =>
    hasMethod((value as AgentOptions["client"])?.beta?.messages, "create"),
  ),
  tools: shape("a list of tools", Array.isArray),
  output: is.ANY,
  pins: is.TEXTS,
  limits: is.ANY,
  compactor: shape(
    "compactor({ ... }), an object with a `compact` function, or false",
    (value) => value === false || hasMethod(value, "compact"),
  ),
  compact: shape("true or { instructions }", (value) => typeof value === "boolean" || isObject(value)),
  hooks: shape("an object of hooks, or a list of them", (value) => [value].flat().every(isObject)),
  plugins: shape("a list of plugins", Array.isArray),
  context: is.ANY,
  session: shape("a session, from store.session(id)", (value) => hasMethod(value, "entries")),
  whenBusy: shape('"reject" or "wait"', (value) => value === "reject" || value === "wait"),
  whenPaused: shape(
    '"decline", "keep" or a function',
    (value) => value === "decline" || value === "keep" || typeof value === "function",
  ),
  notification: shape("a string that is not blank", (value) => isText(value) && isPrompt(value)),
  promptId: shape("a string that is not empty", (value) => isText(value) && value !== ""),
  approvals: shape("an object of decisions by call id", isObject),
  onApproval: is.FUNCTION,
  answers: shape("an object of answers by call id", isObject),
  onAnswer: is.FUNCTION,
  fallbackModels: is.listOf(
    "a list of model ids, or of { model, modelInfo, request }",
    (item) => isModelId(item) || isObject(item),
  ),
  threads: is.BOOLEAN,
  keepWarm: is.BOOLEAN,
  spanAttributes: shape(
    "an object of strings, numbers and booleans",
    (value) => isObject(value) && Object.values(value).every((item) => /^(string|number|boolean)$/.test(typeof item)),
  ),
  signal: is.SIGNAL,
};

const PLUGIN = { instructions: is.TEXT, tools: OPTIONS.tools, hooks: is.OBJECT, checkTools: is.FUNCTION };

/** Names that users bring from the API and from other libraries. */
const ELSEWHERE = {
  apiKey: "client: new Anthropic({ apiKey })",
  max_tokens: "request: { max_tokens }",
  maxTokens: "request: { max_tokens }",
  maxTurns: "limits: { turns }",
  thinking: "request: { thinking }",
};

export function isPrompt(value: unknown): boolean {
  if (isText(value)) return !isBlank(textBlock(value));
  if (!Array.isArray(value) || !isContent(value) || value.every(isBlank)) return false;
  return !value.some(({ type }) => /^tool_(use|result)$|thinking$/.test(type));
}

export function checkAgentOptions(options: AgentOptions): void {
  if (!isObject(options)) throw misuse("runAgent takes one object of options: { model, prompt, tools, ... }.");
  for (const [key, place] of Object.entries(ELSEWHERE))
    if (key in options) throw misuse(`runAgent has no option "${key}". Use ${place}.`);
  refuseUnknownKeys("runAgent", options, Object.keys(OPTIONS));
  // With no label, since the options may be a subagent's.
  checkFields("", options, OPTIONS);
  if (options.compact && options.compactor === false)
    throw misuse("`compact` needs a compactor, but `compactor` is false.");
  if (isObject(options.compact)) checkShape("`compact`", options.compact, { instructions: is.TEXT });
  if (options.compactor) checkFields("`compactor`", options.compactor, { maxTokens: is.limit(1) });
  const needsSession = (["promptId", "approvals", "answers"] as const).find((key) => options[key] !== undefined);
  if (needsSession && !options.session) throw misuse(`\`${needsSession}\` needs a \`session\`.`);
  const { prompt, notification, promptId } = options;
  if (prompt && notification) throw misuse("A run takes a `prompt` or a `notification`, not both.");
  if (promptId && !(prompt ?? notification)) throw misuse("`promptId` needs a `prompt` or a `notification`.");
  for (const [index, fallback] of (options.fallbackModels ?? []).entries())
    if (!isText(fallback)) checkShape(`\`fallbackModels[${index}]\``, fallback, MODEL_CHOICE);
  for (const [index, plugin] of (options.plugins ?? []).entries()) checkPlugin(plugin, index);
  [options.hooks ?? []].flat().forEach(checkHooks);
}

/** The SDK's clients keep this for their spans, and have no public name for it. */
export const platformOf = ({ client }: AgentOptions): string =>
  (client as { _genAIProviderName?: string } | undefined)?._genAIProviderName ?? "anthropic";

/** Refuses what version 2026-10-21 of the API, which the SDK asks for, is sure to refuse. */
export function checkChoice(choice: ModelChoice, options: AgentOptions): ModelChoice {
  const { model, fields } = choice;
  const version = versionOf(model);
  if (!version || "anthropic_version" in { ...options.request, ...fields }) return choice;
  const sampling = SAMPLING_FIELDS.find((field) => Reflect.get(fields, field) !== undefined);
  if (sampling) throw misuse(`The API refuses request.${sampling} for "${model}". Leave it out.`);
  if (version < 4.7 && platformOf(options) === "aws.bedrock")
    throw misuse(
      `Bedrock does not serve "${model}" in the SDK's API version. Use Claude 4.7 or later, or request: { anthropic_version: "bedrock-2023-05-31" }.`,
    );
  return choice;
}

export const checkModelOptions = (change: object): void => checkFields("beforeTurn", change, MODEL_OPTIONS);

export const pluginLabel = (plugin: Plugin | undefined, index: number): string =>
  typeof plugin?.name === "string" && plugin.name ? `plugins[${index}] ("${plugin.name}")` : `plugins[${index}]`;

/** A plugin may have other keys, so one that adds nothing is refused: a slip must not drop a guard. */
function checkPlugin(plugin: Plugin, index: number): void {
  const label = pluginLabel(plugin, index);
  if (hasMethod(plugin, "then")) throw misuse(`${label} is a promise. Await it first.`);
  const { instructions, tools, hooks } = isObject(plugin as unknown) ? plugin : ({} as Plugin);
  if ((instructions ?? tools ?? hooks) === undefined)
    throw misuse(`${label} must be an object with \`instructions\`, \`tools\` or \`hooks\`.`);
  const stray = HOOK_NAMES.find((name) => name in plugin && !hooks?.[name]);
  if (stray) throw misuse(`${label} has \`${stray}\` outside its \`hooks\`, where it would never run.`);
  checkFields(label, plugin, PLUGIN);
  if (hooks) checkHooks(hooks);
}

/** An instance of a class may have fields of its own. */
const checkHooks = (hooks: Hooks): void =>
  (Object.getPrototypeOf(hooks) === Object.prototype ? checkShape : checkFields)("`hooks`", hooks, HOOKS);
