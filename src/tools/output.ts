// Turns the `output` option into the final tool, which the model calls to give its answer.
import type { BetaTool } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { runUserCode } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import type { Agent } from "../loop/agent.js";
import { misuse } from "../util/errors.js";
import { ANY, BOOLEAN, checkShape, TEXT } from "../util/shapes.js";
import { isObject } from "../util/text.js";
import { compileOrRefuse, isObjectSchema, refusingUndeclared, type PreparedTool } from "./prepare.js";
import { isStandard, type Infer, type JsonSchema, type Schema } from "./schema.js";

export interface NamedOutput<S extends Schema = Schema> {
  name?: string;
  description?: string;
  schema: S;
  /** Has the API hold the answer to the schema as it is written. */
  strict?: boolean;
}

export type OutputOption = Schema | NamedOutput;

export type InferOutput<O> = O extends undefined
  ? undefined
  : O extends { "~standard": unknown }
    ? Infer<O>
    : O extends NamedOutput<infer S>
      ? Infer<S>
      : unknown;

const DESCRIPTION = "Call this once, when the task is complete, to give your final answer. It ends the run.";

/** The answer is a tool call, so a wrong one goes back to the model like any other invalid input. */
export async function finalTool(output: OutputOption): Promise<PreparedTool> {
  const isNamed = isObject(output) && !isStandard(output) && "schema" in output;
  const named = (isNamed ? output : { schema: output }) as unknown as NamedOutput;
  checkShape("`output`", named, { name: TEXT, description: TEXT, schema: ANY, strict: BOOLEAN });
  const { name = "final_answer", description = DESCRIPTION, schema, strict } = named;
  const { json, parse } = await compileOrRefuse("`output`", schema);
  const wrapped = !isObjectSchema(json);
  const parseWrapped: typeof parse = async (input) =>
    isObject(input) && Object.keys(input).join() === "value"
      ? parse(input.value)
      : { problem: "value: Required, and nothing else" };
  const input_schema = (wrapped ? wrap(json) : json) as BetaTool.InputSchema;
  return {
    name,
    final: true,
    definition: { name, description, input_schema, ...(strict && { strict }) },
    parse: refusingUndeclared(wrapped ? parseWrapped : parse),
    run: () => "Answer received.",
  };
}

/** A tool's input must be an object, so any other schema moves into a field, and its references move with it. */
function wrap({ $defs, definitions, ...schema }: JsonSchema): JsonSchema {
  const wrapper = { type: "object", properties: { value: schema }, required: ["value"], $defs, definitions };
  const moveReference = (key: string, value: unknown): unknown =>
    key === "$ref" && typeof value === "string"
      ? value.replace(/^#(?!\/\$defs|\/definitions)(?=\/|$)/, "#/properties/value")
      : value;
  return JSON.parse(JSON.stringify(wrapper, moveReference));
}

/** The input of the final tool, as the `output` schema parses it. */
export async function parseOutput(agent: Agent, input: unknown): Promise<unknown> {
  const { finalTool } = agent.config;
  if (!finalTool) return undefined;
  if (input === undefined) throw misuse("This conversation ended without `output`. Pass a `prompt` to get one.");
  const parsed = await runUserCode("The output schema", agent.signal, () => finalTool.parse(input, true));
  if (parsed.problem !== undefined) throw misuse(`The model's answer no longer fits \`output\`: ${parsed.problem}`);
  return parsed.value;
}

/** The latest reply's accepted call of the final tool. */
export const finalCall = ({ conversation, config }: Agent): Call | undefined =>
  conversation.exchange?.calls.find(({ name, result }) => config.tools.get(name)?.final && result?.outcome === "ok");
