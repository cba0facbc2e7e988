// Checks the tools that the caller gave, and brings each kind into the one form that dispatch uses.
import type { BetaTool, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Agent } from "../loop/agent.js";
import { messageOf, misuse, refuseUnknownKeys } from "../util/errors.js";
import { checkFields, isFunction } from "../util/shapes.js";
import { isObject, wellFormed } from "../util/text.js";
import { ANSWER_PERFORMER } from "./approvals.js";
import { STOP_TASK, type Performer } from "./execute.js";
import { readToEnd } from "./render.js";
import type { Part } from "./schema-place.js";
import { compileSchema, withRootInPlace, type CompiledSchema, type Parsed, type Schema } from "./schema.js";
import {
  copyTool,
  FLAG_SHAPES,
  FLAGS,
  INFO_FLAGS,
  isRunByCaller,
  isSdkTool,
  TOOL_KEYS,
  toolsetFamily,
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
  /** `isChecked` says that the input is a guard's or the log's, and so may have undeclared arguments. */
  parse(input: unknown, isChecked?: boolean): Promise<Parsed>;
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

/** A tool as the caller gave it, of whichever kind. */
type Given = Tool<unknown> & Partial<Pick<SdkTool, "parse"> & Pick<BetaTool, "input_schema">> & { answer?: Schema };

export async function prepareTool(original: Tool<never, never> | SdkTool): Promise<PreparedTool> {
  const given = copyTool(original) as Given;
  const name = toolsetFamily(given as object) ?? given.name;
  checkName(name);
  const label = `Tool "${name}"`;
  checkFields(label, given, FLAG_SHAPES);
  const isAnswered = given.answer !== undefined;
  if (isAnswered && (isFunction(given.run) || given.background))
    throw misuse(`${label} is answered from outside, so it can have neither \`run\` nor \`background\`.`);
  if (!isAnswered && !isFunction(given.run))
    throw misuse(`${label} needs a \`run\` function, or an \`answer\` schema.`);
  const fromItsFormat = !isAnswered && isSdkTool(given) ? fromSdk : fromOwnFormat;
  const tool = { ...given, given, name, ...(await fromItsFormat(label, given)) };
  return {
    ...tool,
    parse: tool.readOnly ? tool.parse : refusingUndeclared(tool.parse),
    run: async (input, context) => readToEnd(await tool.run(input, context), context),
  };
}

/** A tool that acts must not do so without an argument that the model gave it. */
export const refusingUndeclared =
  (parse: PreparedTool["parse"]): PreparedTool["parse"] =>
  async (input, isChecked) => {
    const parsed = await parse(input);
    const ignored = !isChecked && "ignored" in parsed && parsed.ignored;
    return ignored ? { problem: ignored.map((path) => `${path}: There is no such argument.`).join("\n") } : parsed;
  };

/** What depends on the format that a tool is written in. */
type Parts = Pick<PreparedTool, "definition" | "parse"> & Partial<PreparedTool>;

async function fromOwnFormat(label: string, given: Given): Promise<Parts> {
  refuseUnknownKeys(label, given, TOOL_KEYS);
  const { name, description, input = NO_ARGUMENTS, answer, strict = given.definition?.strict } = given;
  if (typeof description !== "string") throw misuse(`${label} needs a \`description\`.`);
  const { json, parse } = await compileInput(label, input);
  const definition = { ...given.definition, strict, name, description, input_schema: json as BetaTool.InputSchema };
  if (answer === undefined) return { definition, parse };
  const { parseExactly: parseAnswer } = await compileOrRefuse(`${label}: \`answer\``, answer);
  const run = () => Promise.reject(misuse(`${label} is answered from outside, which only runAgent can do.`));
  // The questions of one reply are put together, unless the tool says otherwise.
  return { definition, parse, parseAnswer, run, parallel: given.parallel ?? true, performer: ANSWER_PERFORMER };
}

/** Such a tool is its own definition. The API has its own description and schema for a tool that it defines. */
async function fromSdk(label: string, given: Given): Promise<Parts> {
  const ours: string[] = isRunByCaller(given as object) ? [...FLAGS, "description", "input_schema"] : FLAGS;
  const isSent = ([key, value]: [string, unknown]) => key === "strict" || !(ours.includes(key) || isFunction(value));
  const family = toolsetFamily(given as object);
  const schema = given.input_schema && (await compileInput(label, given.input_schema));
  return {
    definition: Object.fromEntries(Object.entries(given).filter(isSent)) as BetaToolUnion,
    async parse(input) {
      // A toolset checks the member and its input itself.
      if (family && !(isObject(input) && typeof input.member === "string" && isObject(input.input)))
        return { problem: `The ${family} toolset could not read these actions, so none of them ran.` };
      // The SDK's JSON Schema tools validate nothing, and its zod tools throw.
      const checked = schema ? await schema.parse(input) : { value: structuredClone(input) };
      return checked.problem === undefined && given.parse
        ? { ...checked, value: await given.parse(checked.value) }
        : checked;
    },
    run(call, { callId, signal }) {
      const { member, input } = family ? (call as ToolsetInput) : { member: given.name, input: call };
      const toolUse = {
        type: "tool_use" as const,
        id: callId,
        name: member,
        input,
        ...(family && { toolset_name: family }),
      };
      const context = { toolUse, toolUseBlock: toolUse, signal };
      const tool = given as unknown as Toolset & SdkTool;
      return family ? tool.run(context, toolUse) : tool.run(input, context);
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
