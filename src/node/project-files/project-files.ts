// `projectFiles()`: loads the instructions, agents, skills, commands and output styles that a project keeps.
import { resolve } from "node:path";
import { withBriefing } from "../../tools/subagent.js";
import type { Plugin } from "../../options/options.js";
import type { RunContext, Tool } from "../../tools/tool.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { isObject } from "../../util/text.js";
import { isDirectory } from "../files.js";
import type { ProjectFilesOptions } from "./agent-file.js";
import { loadAgents } from "./agents.js";
import { expandCommand, loadCommands } from "./commands.js";
import { loadInstructions } from "./instructions.js";
import { nestedInstructions } from "./nested-instructions.js";
import { chooseStyle, loadOutputStyles } from "./output-styles.js";
import { ProjectReader } from "./reader.js";
import { loadRestrictions } from "./settings.js";
import { loadSkills, skillTool } from "./skills.js";

/**
 * A plugin. Its `tools` are the `subagents` and the tool that reads a skill. Its `hooks` expand commands, add the
 * instructions for the files that the model works on, hold the project's `deny` and `ask` rules, and warn.
 */
export interface ProjectFiles<Context = unknown> extends Pick<Plugin<Context>, "name" | "tools" | "hooks"> {
  /** CLAUDE.md or AGENTS.md and the rules with no `paths`, with their imports, and then the chosen output style. It may be "". */
  instructions: string;
  /** One tool for each usable file in .claude/agents. */
  subagents: Tool<{ prompt: string }, Context>[];
  /** The skills and commands that the model may read. */
  skills: { name: string; description: string; path: string }[];
  /** What a prompt may start with, after a "/". Skills that a user may call are among them. */
  commands: { name: string; description: string; argumentHint?: string; path: string }[];
  /** The choices for the `outputStyle` option. */
  outputStyles: { name: string; description: string; instructions: string; path: string }[];
  /** The absolute path of every file that was used. Those of subfolders are read later, and are not listed. */
  files: string[];
  /** The files that could not be used, or not in full. Each run with the plugin warns of them. */
  skipped: { path: string; reason: string }[];
}

const MAX_WARNINGS = 20;

/**
 * Reads the files that a project keeps for Claude Code, from `directory` and nowhere else. It runs none of the project's
 * commands, and grants no permission.
 *
 * @example
 * ```ts
 * const project = await projectFiles(".", { tools: [read, grep] });
 * await runAgent({ ...agent, plugins: [project], prompt: "Review the change." });
 * ```
 */
export async function projectFiles<Context = unknown>(
  directory: string,
  options: ProjectFilesOptions<Context> = {},
): Promise<ProjectFiles<Context>> {
  const reader = new ProjectReader(checkArguments(directory, options));
  const guards = await loadRestrictions(reader);
  const rules = await loadInstructions(reader);
  const nested = nestedInstructions(reader, rules);
  const briefing = { topic: "project", instructions: rules.text, hooks: nested };
  const ofAgents = { instructions: rules.text, hooks: withBriefing(nested, briefing) };
  const { subagents, names } = await loadAgents(reader, options, ofAgents);
  const promptFiles = await loadCommands(reader, await loadSkills(reader));
  const skills = promptFiles.filter((file) => file.isForModel);
  const commands = promptFiles.filter((file) => file.isForUser);
  const outputStyles = await loadOutputStyles(reader);
  const style = options.outputStyle === undefined ? undefined : chooseStyle(outputStyles, options.outputStyle);
  const warnOnce = warnOfSkipped(reader);
  return {
    name: "projectFiles",
    instructions: [rules.text, style?.instructions].filter(Boolean).join("\n\n"),
    tools: skills.length > 0 ? [...subagents, skillTool(names.claim("skill"), skills)] : subagents,
    hooks: {
      ...(commands.length > 0 && { beforePrompt: ({ content }) => ({ content: expandCommand(content, commands) }) }),
      ...guards,
      ...ofAgents.hooks,
      beforeTurn(turn) {
        warnOnce(turn);
        return nested.beforeTurn(turn);
      },
    },
    subagents,
    skills: skills.map(({ name, description, path }) => ({ name, description, path })),
    commands: commands.map(({ name, description, argumentHint, path }) => ({ name, description, argumentHint, path })),
    outputStyles,
    files: reader.files,
    skipped: reader.skipped,
  };
}

/** Warns once in each run, and leaves room for the run's other warnings. */
function warnOfSkipped(reader: ProjectReader): (run: RunContext) => void {
  const messages = reader.skipped.map(({ path, reason }) => `${reader.nameOf(path)}: ${reason}.`);
  const rest = messages.splice(MAX_WARNINGS);
  if (rest.length > 0) messages.push(`The \`skipped\` of projectFiles lists ${rest.length} more.`);
  const warnedRuns = new WeakSet<AbortSignal>();
  return ({ runSignal, warn }) => {
    if (warnedRuns.has(runSignal)) return;
    warnedRuns.add(runSignal);
    for (const message of messages) warn("project_file_skipped", message);
  };
}

function checkArguments(directory: string, options: ProjectFilesOptions<never>): string {
  if (typeof directory !== "string" || !directory) throw misuse('projectFiles needs a directory, such as ".".');
  checkOptions("projectFiles", options, ["tools", "models", "outputStyle"]);
  const { tools = [], models = {}, outputStyle = "" } = options;
  if (!Array.isArray(tools) || !tools.every(isObject)) throw misuse("projectFiles: `tools` must be a list of tools.");
  if (!isObject(models) || !Object.values(models).every((model) => typeof model === "string"))
    throw misuse("projectFiles: `models` must map names to model ids.");
  if (typeof outputStyle !== "string") throw misuse("projectFiles: `outputStyle` must be a name.");
  const root = resolve(directory);
  if (!isDirectory(root)) throw misuse(`projectFiles found no directory at ${root}.`);
  return root;
}
