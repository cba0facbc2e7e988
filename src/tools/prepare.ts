// Checks the tools that the caller gave, and brings each kind into the one form that dispatch uses.
import type { BetaTool, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Agent } from "../loop/agent.js";
import { messageOf, misuse, refuseUnknownKeys } from "../util/errors.js";
import { checkFields } from "../util/shapes.js";
import { isObject, wellFormed } from "../util/text.js";
import { ANSWER_PERFORMER } from "./approvals.js";
import { STOP_TASK, type Performer } from "./execute.js";
import { readToEnd } from "./render.js";
import type { Part } from "./schema-place.js";
import { compileSchema, withRootInPlace, type CompiledSchema, type Parsed, type Schema } from "./schema.js";
import {
  copyTool,
  definitionOf,
  FLAG_SHAPES,
  INFO_FLAGS,
  isRunByCaller,
  isSdkTool,
  TOOL_KEYS,
  toolsetFamily,
  type AnsweredTool,
  type AnyTool,
  type SdkTool,
  type Tool,
  type ToolContext,
  type ToolFlags,
  type ToolInfo,
  type Toolset,
  type ToolsetInput,
} from "./tool.js";

/** A tool of any origin, checked and ready to dispatch. */
export interface PreparedTool extends ToolFlags {
  name: string;
  definition: BetaToolUnion;
  parse(input: unknown): Promise<Parsed>;
  /** Set for a tool that is answered from outside: it checks the answer. */
  parseAnswer?(value: unknown): Promise<Parsed>;
  /** Only built-in tools use the agent. Outside the loop there is none. */
  run(input: unknown, context: ToolContext, agent?: Agent): unknown;
  /** The loop added it. */
  builtIn?: boolean;
  /** The final tool of `output`. It does nothing, so tool hooks do not see it. */
  final?: boolean;
  performer?: Performer;
  /** Why no call of it may run. That is said before the guards and before any approval. */
  unavailable?: string;
  /** The tool as the caller gave it. Undefined for a built-in one. */
  given?: { run: unknown };
}

export interface PreparedTools {
  /** What the API is told, server tools included. */
  definitions: BetaToolUnion[];
  /** The tools that we run. */
  byName: Map<string, PreparedTool>;
}

const YOURS = "a tool of yours";
const NO_ARGUMENTS = { type: "object", properties: {} };

export async function prepareTools(
  tools: readonly AnyTool<never>[],
  builtIn: readonly PreparedTool[] = [],
  /** Names where the tool at an index came from, if that is not the `tools` option. */
  ownerOf: (index: number) => string | undefined = () => undefined,
): Promise<PreparedTools> {
  const all: PreparedTools = { definitions: [], byName: new Map() };
  const owners = new Map<string, string>();
  const add = (definition: BetaToolUnion, owner: string, prepared?: PreparedTool): void => {
    const name = prepared?.name ?? (definition as Partial<BetaTool>).name;
    all.definitions.push(wellFormed(definition));
    if (name === undefined) return;
    checkName(name);
    const earlier = owners.get(name);
    const users = earlier === YOURS && owner === YOURS ? "two tools" : `${earlier} and ${owner}`;
    if (earlier) throw misuse(`The name "${name}" is used by ${users}. Rename one.`);
    owners.set(name, owner);
    if (prepared) all.byName.set(name, prepared);
  };

  for (const [index, given] of tools.entries()) {
    const owner = ownerOf(index);
    const place = owner ? `One of the tools of ${owner}` : `tools[${index}]`;
    if (!isObject(given)) throw misuse(`${place} is not a tool. Make one with tool().`);
    const { run, type } = given as { run?: unknown; type?: string };
    if (!run && isRunByCaller({ type }))
      throw misuse(`The API does not run a tool of type ${type}. Give it a \`run\`, or make it with the SDK's helper.`);
    const isServerTool = !run && type && type !== "custom";
    const prepared = isServerTool ? undefined : await prepareTool(given as Tool | SdkTool);
    add(prepared?.definition ?? (given as BetaToolUnion), owner ?? YOURS, prepared);
  }
  const needsStop = [...all.byName.values()].some((tool) => tool.background);
  for (const prepared of needsStop ? [...builtIn, STOP_TASK] : builtIn)
    add(prepared.definition, "a built-in one", { ...prepared, builtIn: true });
  return all;
}

export async function prepareTool(original: Tool<never, never> | SdkTool): Promise<PreparedTool> {
  const given = copyTool(original) as Tool<unknown> | SdkTool;
  const family = toolsetFamily(given as object);
  checkName(family ?? given.name);
  const label = `Tool "${family ?? given.name}"`;
  checkFields(label, given, FLAG_SHAPES);
  if ("answer" in given && given.answer !== undefined) return fromAnswered(label, given as unknown as AnsweredTool);
  if (typeof given.run !== "function") throw misuse(`${label} needs a \`run\` function, or an \`answer\` schema.`);
  const common = { ...given, given };
  if (family) return { ...common, ...fromToolset(family, given as unknown as Toolset) };
  const tool = await (isSdkTool(given) ? fromSdk(label, given) : fromOwnFormat(label, given));
  return { ...common, ...tool, run: async (input, context) => readToEnd(await tool.run(input, context), context) };
}

/** What differs between the kinds of tool. */
type Kind = Pick<PreparedTool, "name" | "definition" | "parse" | "run">;

async function fromOwnFormat(label: string, given: Tool<unknown>): Promise<Kind> {
  refuseUnknownKeys(label, given, TOOL_KEYS);
  const { name, description, input = NO_ARGUMENTS, strict } = given;
  if (typeof description !== "string") throw misuse(`${label} needs a \`description\`.`);
  const { json, parse } = await compileInput(label, input);
  const fields = { ...given.definition, ...(strict !== undefined && { strict }) };
  const definition = { ...fields, name, description, input_schema: json as BetaTool.InputSchema };
  return { ...given, definition, parse };
}

async function fromAnswered(label: string, given: AnsweredTool): Promise<PreparedTool> {
  if (given.run || given.background)
    throw misuse(`${label} is answered from outside, so it can have neither \`run\` nor \`background\`.`);
  const run = (): never => {
    throw misuse(`${label} is answered from outside, which only runAgent can do.`);
  };
  const { parseExactly } = await compileOrRefuse(`${label}: \`answer\``, given.answer);
  const tool = await fromOwnFormat(label, { ...given, run } as Tool<unknown>);
  // The questions of one reply are put together, unless the tool says otherwise.
  return { ...tool, parallel: given.parallel ?? true, parseAnswer: parseExactly, performer: ANSWER_PERFORMER };
}

async function fromSdk(label: string, given: SdkTool & Partial<BetaTool>): Promise<Kind> {
  const schema = given.input_schema && (await compileInput(label, given.input_schema));
  return {
    name: given.name,
    definition: definitionOf(given),
    async parse(input) {
      // The SDK's JSON Schema tools validate nothing, and its zod tools throw.
      const checked = schema ? await schema.parse(input) : { value: structuredClone(input) };
      return checked.problem === undefined && "parse" in given ? { value: await given.parse(checked.value) } : checked;
    },
    run(input, { callId, signal }) {
      const toolUse = { type: "tool_use", id: callId, name: given.name, input } as const;
      return given.run(input, { toolUse, toolUseBlock: toolUse, signal });
    },
  };
}

function fromToolset(family: string, given: Toolset): Kind {
  return {
    name: family,
    definition: definitionOf(given),
    // The toolset checks the member and its input itself.
    parse: async (call) =>
      isObject(call) && typeof call.member === "string" && isObject(call.input)
        ? { value: structuredClone(call) }
        : { problem: `The ${family} toolset could not read these actions, so none of them ran.` },
    run(call, { callId, signal }) {
      const { member, input } = call as ToolsetInput;
      const toolUse = { type: "tool_use", id: callId, name: member, input, toolset_name: family } as const;
      return given.run({ toolUse, toolUseBlock: toolUse, signal }, toolUse);
    },
  };
}

async function compileInput(label: string, schema: Schema): Promise<CompiledSchema> {
  const compiled = await compileOrRefuse(label, schema);
  const json = withRootInPlace(compiled.json);
  if (isObjectSchema(json)) return { ...compiled, json };
  const advice = "such as z.object({ ... }). Put a union inside a field";
  throw misuse(`${label} needs an object at the root of its input, ${advice}.`);
}

export async function compileOrRefuse(label: string, schema: Schema): Promise<CompiledSchema> {
  if (Object(schema) !== schema) throw misuse(`${label} needs a zod schema or a JSON Schema.`);
  return compileSchema(schema).catch((error: unknown) => {
    throw misuse(`${label} has a schema that cannot be used: ${messageOf(error)}`, error);
  });
}

export const isObjectSchema = (json: Part): boolean =>
  json.type === "object" && !(json.anyOf ?? json.oneOf ?? json.allOf);

function checkName(name: unknown): void {
  if (typeof name === "string" && /^[\w-]{1,128}$/.test(name)) return;
  throw misuse(`The tool name "${String(name)}" is not allowed: use 1 to 128 letters, digits, "_" or "-".`);
}

/** What tools and hooks are told of an agent's tools. */
export function describeTools(
  definitions: readonly BetaToolUnion[],
  byName: ReadonlyMap<string, PreparedTool>,
): readonly ToolInfo[] {
  const infos = definitions.flatMap((definition) => {
    const name = "name" in definition ? definition.name : toolsetFamily(definition);
    if (name === undefined) return [];
    const tool = byName.get(name);
    const flags = [...INFO_FLAGS, "builtIn" as const].map((flag) => [flag, Boolean(tool?.[flag])]);
    const properties = "input_schema" in definition ? definition.input_schema.properties : undefined;
    const about = { name, server: !tool, inputFields: Object.keys(properties ?? {}), metadata: tool?.metadata };
    return Object.freeze({ ...about, ...Object.fromEntries(flags) } as ToolInfo);
  });
  return Object.freeze(infos);
}
