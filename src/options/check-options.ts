// Refuses options that are misspelt or have the wrong shape, before anything runs.
import type { Compactor } from "../compactor/compactor.js";
import { isBlank, isContent, isMessage, textBlock } from "../messages/messages.js";
import { checkModelInfo } from "../model/facts.js";
import { checkRequestFields } from "../model/request.js";
import { checkLimit, misuse, refuseUnknownKeys } from "../util/errors.js";
import { isObject } from "../util/text.js";
import { HOOK_RESULT_KEYS, type AgentOptions, type Hooks, type Plugin } from "./options.js";

type Shape = [expected: string, fits: (value: unknown) => boolean];

const HOOK_NAMES = Object.keys(HOOK_RESULT_KEYS) as (keyof Hooks)[];

const isText = (value: unknown): value is string => typeof value === "string";
const isFunction = (value: unknown): boolean => typeof value === "function";
const isModelId = (value: unknown): boolean => isText(value) && value.trim() !== "";
const listOf = (value: unknown, fits: (item: unknown) => boolean): boolean => Array.isArray(value) && value.every(fits);

/** For options that are checked where they are used, or that may be anything. */
const ANY: Shape = ["", () => true];

const SHAPES: Record<keyof AgentOptions, Shape> = {
  model: ['a model id, such as "claude-sonnet-5-6"', isModelId],
  system: [
    "text or a list of text blocks",
    (value) => isText(value) || listOf(value, (item) => isObject(item) && isText(item.text)),
  ],
  prompt: ["text or a list of content blocks, and not empty", isPrompt],
  messages: ["a list of { role, content } messages", (value) => listOf(value, isMessage)],
  client: ["an Anthropic SDK client", (value) => isFunction((value as AgentOptions["client"])?.beta?.messages?.create)],
  tools: ["a list of tools", Array.isArray],
  output: ANY,
  pins: ["a list of strings", (value) => listOf(value, isText)],
  limits: ANY,
  compactor: [
    "compactor({ ... }), an object with a `compact` function, or false",
    (value) => value === false || (isObject(value) && isFunction(value.compact)),
  ],
  compact: [
    "true or { instructions }",
    (value) =>
      typeof value === "boolean" ||
      (isObject(value) && Object.entries(value).every(([key, text]) => key === "instructions" && isText(text ?? ""))),
  ],
  hooks: ["an object of hooks, or a list of them", (value) => [value].flat().every(isObject)],
  plugins: ["a list of plugins", Array.isArray],
  context: ANY,
  session: ["a session, from store.session(id)", (value) => isObject(value) && isFunction(value.entries)],
  whenBusy: ['"reject" or "wait"', (value) => value === "reject" || value === "wait"],
  promptId: ["a string that is not empty", (value) => isText(value) && value !== ""],
  approvals: ["an object of decisions by call id", isObject],
  onApproval: ["a function", isFunction],
  answers: ["an object of answers by call id", isObject],
  onAnswer: ["a function", isFunction],
  fallbackModels: [
    "a list of model ids, or of { model, modelInfo, request }",
    (value) => listOf(value, (item) => isModelId(isObject(item) ? item.model : item)),
  ],
  threads: ["true or false", (value) => typeof value === "boolean"],
  spanAttributes: [
    "an object of strings, numbers and booleans",
    (value) =>
      isObject(value) && Object.values(value).every((item) => ["string", "number", "boolean"].includes(typeof item)),
  ],
  signal: ["an AbortSignal", (value) => isObject(value) && isFunction(value.addEventListener)],
  modelInfo: ANY,
  request: ANY,
};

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
  refuseUnknownKeys("runAgent", options, Object.keys(SHAPES));
  for (const [key, [expected, fits]] of Object.entries(SHAPES)) {
    const value = options[key];
    if ((value !== undefined || key === "model") && !fits(value)) throw misuse(`\`${key}\` must be ${expected}.`);
  }
  if (options.compact && options.compactor === false)
    throw misuse("`compact` needs a compactor, but `compactor` is false.");
  if (options.compactor) checkLimit("compactor's maxTokens", (options.compactor as Compactor).maxTokens, 1);
  const needsSession = (["promptId", "approvals", "answers"] as const).find((key) => options[key] !== undefined);
  if (needsSession && !options.session) throw misuse(`\`${needsSession}\` needs a \`session\`.`);
  if (options.promptId !== undefined && options.prompt === undefined) throw misuse("`promptId` needs a `prompt`.");
  checkModelOptions(options);
  for (const fallback of options.fallbackModels ?? []) {
    if (isText(fallback)) continue;
    refuseUnknownKeys("A fallback model", fallback, ["model", "modelInfo", "request"]);
    checkModelOptions(fallback);
  }
  for (const [index, plugin] of (options.plugins ?? []).entries()) checkPlugin(plugin, index);
  for (const hooks of [options.hooks ?? []].flat()) checkHooks(hooks);
}

export function checkModelOptions({ modelInfo, request }: Pick<AgentOptions, "modelInfo" | "request">): void {
  if (modelInfo !== undefined) checkModelInfo(modelInfo);
  if (request !== undefined) checkRequestFields(request);
}

export const pluginLabel = (plugin: Plugin | undefined, index: number): string =>
  typeof plugin?.name === "string" && plugin.name ? `plugins[${index}] ("${plugin.name}")` : `plugins[${index}]`;

/** A plugin may have other keys, so one that adds nothing is refused: a slip must not drop a guard. */
function checkPlugin(plugin: Plugin, index: number): void {
  const label = pluginLabel(plugin, index);
  if (isFunction((plugin as { then?: unknown } | undefined)?.then))
    throw misuse(`${label} is a promise. Await it first.`);
  const { instructions, tools, hooks } = isObject(plugin as unknown) ? plugin : ({} as Plugin);
  if ((instructions ?? tools ?? hooks) === undefined)
    throw misuse(`${label} must be an object with \`instructions\`, \`tools\` or \`hooks\`.`);
  const stray = HOOK_NAMES.find((name) => name in plugin && !hooks?.[name]);
  if (stray) throw misuse(`${label} has \`${stray}\` outside its \`hooks\`, where it would never run.`);
  if (instructions !== undefined && !isText(instructions)) throw misuse(`${label}: \`instructions\` must be a string.`);
  if (tools !== undefined && !Array.isArray(tools)) throw misuse(`${label}: \`tools\` must be a list.`);
  if (hooks !== undefined && !isObject(hooks as unknown))
    throw misuse(`${label}: \`hooks\` must be one object of hooks.`);
  if (hooks) checkHooks(hooks);
  if (plugin.checkTools !== undefined && !isFunction(plugin.checkTools))
    throw misuse(`${label}: \`checkTools\` must be a function.`);
}

function checkHooks(hooks: Hooks): void {
  // An instance of a class may have fields of its own.
  if (Object.getPrototypeOf(hooks) === Object.prototype) refuseUnknownKeys("`hooks`", hooks, HOOK_NAMES);
  const wrong = HOOK_NAMES.find((name) => hooks[name] !== undefined && !isFunction(hooks[name]));
  if (wrong) throw misuse(`hooks.${wrong} must be a function.`);
}
