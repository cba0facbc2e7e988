// Turns the text of one of Claude Code's agent files into the options of a subagent.
import type { SubagentOptions } from "../../tools/subagent.js";
import type { AnyTool } from "../../tools/tool.js";
import { chooseTools, isReadOnly } from "./choose-tools.js";
import { looseName, parseFrontMatter, RESTRICTING, textOf } from "./front-matter.js";

export interface ProjectFilesOptions<Context = unknown> {
  /** The tools that agent files may name. A file with no `tools` field gets them all. */
  tools?: readonly AnyTool<Context>[];
  /** The model, or "inherit", for a name in a `model` field, such as `{ sonnet: "claude-sonnet-5-5" }`. */
  models?: Readonly<Record<string, string>>;
  /** The name of one of the project's output styles, to add to the instructions. */
  outputStyle?: string;
}

const ALIASES = {
  inherit: "inherit",
  fable: "claude-fable-5-2",
  opus: "claude-opus-5-6",
  sonnet: "claude-sonnet-5-6",
  haiku: "claude-haiku-5-5",
};
const ENFORCED_FIELDS = ["tools", "disallowedtools", "permissionmode", "maxturns"];
// Only "plan" has an effect here. Under the others, the run's own guards and approvals decide.
const MODES = ["default", "manual", "auto", "dontAsk", "acceptEdits", "bypassPermissions", "plan"] as const;
const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

export type AgentFile<Context> = SubagentOptions<Context> & { lacks: string[] };

/** The name is as it was written. `lacks` lists the tools that the file allows and the caller did not supply. */
export async function parseAgent<Context>(
  text: string,
  defaultName: string,
  { tools: supplied = [], models }: ProjectFilesOptions<Context>,
): Promise<AgentFile<Context>> {
  const { fields, body } = await parseFrontMatter(text);
  const unenforced = [...fields.keys()].find((key) => RESTRICTING.test(key) && !ENFORCED_FIELDS.includes(key));
  if (unenforced)
    throw new Error(`"${unenforced}" may restrict the subagent, and cannot be enforced. Remove it, or use subagent()`);

  const name = (textOf(fields, "name") ?? defaultName).replaceAll(/\s+/g, "-");
  const description = textOf(fields, "description");
  if (!description) throw new Error('it needs a "description"');
  const turns = textOf(fields, "maxTurns");
  if (turns && !/^[1-9]\d*$/.test(turns)) throw new Error('"maxTurns" must be a whole number above 0');
  const effort = oneOf(fields, "effort", EFFORTS);
  const onlyReads = oneOf(fields, "permissionMode", MODES) === "plan";
  const { chosen, lacks } = chooseTools(fields, supplied);
  const tools = chosen.filter((tool) => !onlyReads || isReadOnly(tool));
  return {
    name,
    lacks,
    description,
    system: body || undefined,
    tools,
    model: chooseModel(textOf(fields, "model") ?? "inherit", models),
    readOnly: tools.every(isReadOnly),
    ...(turns && { limits: { turns: Number(turns) } }),
    ...(effort && { request: { output_config: { effort } } }),
  };
}

function oneOf<T extends string>(fields: Map<string, unknown>, field: string, known: readonly T[]): T | undefined {
  const value = textOf(fields, field);
  const found = known.find((candidate) => looseName(candidate) === looseName(value ?? ""));
  if (value && !found) throw new Error(`"${field}" is "${value}", and can be: ${known.join(", ")}`);
  return found;
}

function chooseModel(name: string, models: ProjectFilesOptions["models"] = {}): string | undefined {
  const known = [...Object.entries(models), ...Object.entries(ALIASES)];
  const model = known.find(([alias]) => looseName(alias) === looseName(name))?.[1];
  if (!model && !name.includes("claude-")) throw new Error(`the model "${name}" is not known. Map it with \`models\``);
  return model === "inherit" ? undefined : (model ?? name);
}
