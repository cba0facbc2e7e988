// Checks the tools that the caller gave, and brings each kind into the one form that dispatch uses.
import type { BetaTool, BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { checkLimit, messageOf, misuse, refuseUnknownKeys } from "../util/errors.js";
import { isObject, wellFormed } from "../util/text.js";
import { ANSWER_PERFORMER } from "./answered.js";
import { functionPerformer } from "./execute.js";
import type { Performer } from "./host.js";
import { readToEnd } from "./read-to-end.js";
import {
  compileSchema,
  withRootInPlace,
  type CompiledSchema,
  type JsonSchema,
  type Parsed,
  type Schema,
} from "./schema.js";
import { stopTaskTool } from "./stop-task.js";
import {
  BOOLEAN_FLAGS,
  copyTool,
  definitionOf,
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
  parseExactly?(input: unknown): Promise<Parsed>;
  /** Set for a tool that is answered from outside: it checks the answer. */
  parseAnswer?(value: unknown): Promise<Parsed>;
  run(input: unknown, context: ToolContext): unknown;
  /** The loop added it. */
  builtIn?: boolean;
  /** The final tool of `output`. It does nothing, so tool hooks do not see it. */
  final?: boolean;
  performer: Performer;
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
    if ("name" in definition || prepared) {
      const { name } = prepared ?? (definition as BetaTool);
      checkName(name);
      const earlier = owners.get(name);
      if (earlier)
        throw misuse(
          `The name "${name}" is used by ${earlier === YOURS && owner === YOURS ? "two tools" : `${earlier} and ${owner}`}. Rename one.`,
        );
      owners.set(name, owner);
    }
    all.definitions.push(wellFormed(definition));
    if (prepared) all.byName.set(prepared.name, prepared);
  };

  for (const [index, given] of tools.entries()) {
    const owner = ownerOf(index);
    if (!isObject(given))
      throw misuse(
        `${owner ? `One of the tools of ${owner}` : `tools[${index}]`} is not a tool. Make one with tool().`,
      );
    if (!given.run && isRunByCaller(given as object))
      throw misuse(
        `The API does not run a tool of type ${String(given.type)}. Give it a \`run\` function, or make it with the SDK's helper.`,
      );
    if (!given.run && "type" in given && given.type && given.type !== "custom")
      add(given as BetaToolUnion, owner ?? YOURS);
    else {
      const prepared = await prepareTool(given as Tool | SdkTool);
      add(prepared.definition, owner ?? YOURS, prepared);
    }
  }
  const needsStop = [...all.byName.values()].some((tool) => tool.background);
  for (const prepared of needsStop ? [...builtIn, stopTaskTool()] : builtIn)
    add(prepared.definition, "a built-in one", { ...prepared, builtIn: true });
  return all;
}

export async function prepareTool(original: Tool<never, never> | SdkTool): Promise<PreparedTool> {
  const given = copyTool(original);
  const family = toolsetFamily(given as object);
  checkName(family ?? given.name);
  const label = `Tool "${family ?? given.name}"`;
  checkFlags(label, given as ToolFlags);
  if (family && typeof given.run === "function") return { ...fromToolset(given as unknown as Toolset), given };
  if ("answer" in given && given.answer !== undefined)
    return fromAnswered(label, given as unknown as AnsweredTool<unknown>);
  if (typeof given.run !== "function") throw misuse(`${label} needs a \`run\` function, or an \`answer\` schema.`);
  const tool = await (isSdkTool(given) ? fromSdk(label, given) : fromOwnFormat(label, given as Tool<unknown>));
  return { ...tool, given, run: async (input, context) => readToEnd(await tool.run(input, context), context) };
}

async function fromOwnFormat(label: string, given: Tool<unknown>): Promise<PreparedTool> {
  refuseUnknownKeys(label, given, TOOL_KEYS);
  const { name, description, input = NO_ARGUMENTS } = given;
  if (typeof description !== "string") throw misuse(`${label} needs a \`description\`.`);
  const { json, parse, parseExactly } = await compileInput(label, input);
  const definition = { ...given.definition, name, description, input_schema: json as BetaTool.InputSchema };

  return { ...given, definition, parse, parseExactly, performer: functionPerformer(given) };
}

async function fromAnswered(label: string, given: AnsweredTool<unknown>): Promise<PreparedTool> {
  if (given.run || given.background)
    throw misuse(`${label} is answered from outside, so it can have neither \`run\` nor \`background\`.`);
  const run = (): never => {
    throw misuse(`${label} is answered from outside, which only runAgent can do.`);
  };
  const { parseExactly } = await compileOrRefuse(`${label}: \`answer\``, given.answer);
  // The questions of one reply are put together, unless the tool says otherwise.
  const tool = await fromOwnFormat(label, { ...given, parallel: given.parallel ?? true, run });
  return { ...tool, parseAnswer: parseExactly, performer: ANSWER_PERFORMER };
}

async function fromSdk(label: string, given: SdkTool): Promise<PreparedTool> {
  const definition = definitionOf(given) as BetaTool;
  const { input_schema } = given as Partial<BetaTool>;
  const schema = input_schema && (await compileInput(label, input_schema));
  return {
    ...given,
    definition,
    performer: functionPerformer(given as ToolFlags),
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

export async function compileOrRefuse(label: string, schema: Schema): Promise<CompiledSchema> {
  if (Object(schema) !== schema) throw misuse(`${label} needs a zod schema or a JSON Schema.`);
  try {
    return await compileSchema(schema);
  } catch (error) {
    throw misuse(`${label} has a schema that cannot be used: ${messageOf(error)}`, error);
  }
}

export const isObjectSchema = (json: JsonSchema): boolean =>
  json.type === "object" && !(json.anyOf ?? json.oneOf ?? json.allOf);

async function compileInput(label: string, schema: Schema): Promise<CompiledSchema> {
  const compiled = await compileOrRefuse(label, schema);
  const json = withRootInPlace(compiled.json);
  if (isObjectSchema(json)) return { ...compiled, json };
  throw misuse(
    `${label} needs an object at the root of its input, such as z.object({ ... }). Put a union inside a field.`,
  );
}

function checkName(name: unknown): void {
  if (typeof name === "string" && /^[\w-]{1,128}$/.test(name)) return;
  throw misuse(`The tool name "${String(name)}" is not allowed: use 1 to 128 letters, digits, "_" or "-".`);
}

function checkFlags(label: string, flags: ToolFlags): void {
  const wrong = BOOLEAN_FLAGS.find((flag) => !["boolean", "undefined"].includes(typeof flags[flag]));
  if (wrong) throw misuse(`${label}: \`${wrong}\` must be true or false.`);
  for (const flag of ["needsApproval", "repeatable"] as const) {
    if (!["boolean", "function", "undefined"].includes(typeof flags[flag]))
      throw misuse(`${label}: \`${flag}\` must be true, false or a function.`);
  }
  if (!["function", "undefined"].includes(typeof flags.fingerprint))
    throw misuse(`${label}: \`fingerprint\` must be a function.`);
  if (flags.metadata !== undefined && !isObject(flags.metadata))
    throw misuse(`${label}: \`metadata\` must be an object.`);
  checkLimit(`${label}: timeoutMs`, flags.timeoutMs);
  checkLimit(`${label}: resultChars`, flags.resultChars, 1);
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
    const flags = ([...BOOLEAN_FLAGS, "repeatable", "needsApproval", "builtIn"] as const).map((flag) => [
      flag,
      Boolean(tool?.[flag]),
    ]);
    const properties = "input_schema" in definition ? definition.input_schema.properties : undefined;
    const about = { name, server: !tool, inputFields: Object.keys(properties ?? {}), metadata: tool?.metadata };
    return Object.freeze({ ...about, ...Object.fromEntries(flags) } as ToolInfo);
  });
  return Object.freeze(infos);
}

export function fromToolset(given: Toolset & ToolFlags): PreparedTool {
  const family = toolsetFamily(given)!;
  return {
    ...given,
    name: family,
    definition: definitionOf(given) as BetaToolUnion,
    performer: functionPerformer(given),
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
