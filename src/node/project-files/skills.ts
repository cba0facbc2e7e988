// Loads the skills of .claude/skills, and makes the tool with which the model reads one.
import { lstat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { z } from "zod";
import { tool, ToolError, type AnyTool } from "../../tools/tool.js";
import { isDirectory } from "../files.js";
import { fillIn } from "./fill-in.js";
import { parsePromptFile, type Command, type PromptFile } from "./prompt-file.js";
import type { ProjectReader } from "./reader.js";

export async function loadSkills(reader: ProjectReader): Promise<PromptFile[]> {
  const skills = new Map<string, PromptFile>();
  const top = (await reader.inClaude(/^skills$/i)).at(-1);
  for (const folder of top ? await reader.list(top, /^(?!\.|readme\.md$)/i) : []) {
    const [path] = await reader.list(folder, /^skill\.md$/i);
    if (!path) {
      const mayBeMeant = /\.md$/i.test(folder) || isDirectory(folder) || (await lstat(folder)).isSymbolicLink();
      if (mayBeMeant && !reader.skipped.some((one) => one.path === folder))
        reader.skip(folder, "a skill must be a folder with a SKILL.md in it");
      continue;
    }
    await reader.load(path, async (text) => {
      const skill = await parsePromptFile(text, basename(folder).replaceAll(/\s+/g, "-"), path);
      const name = skill.ownName ?? skill.name;
      const earlier = skills.get(name);
      if (earlier) throw new Error(`${reader.nameOf(earlier.path)} defines "${name}" already`);
      skills.set(name, { ...skill, name });
    });
  }
  return [...skills.values()];
}

/** A skill's text, with the folder that its relative paths start from. */
export const skillText = (skill: PromptFile, typed: string, reader: ProjectReader): string =>
  `The files of the skill "${skill.name}" are in ${reader.nameOf(dirname(skill.path))}.\n\n${fillIn(skill, typed, reader.root)}`;

/** The names and descriptions are in the tool's own description, so they are there exactly when it is. */
export function skillTool(name: string, skills: readonly Command[]): AnyTool {
  const lines = skills.map((skill) => `- ${[skill.name, skill.argumentHint].join(" ").trim()}: ${skill.description}`);
  return tool({
    name,
    description: `Call to read one of this project's skills before you start a task that it fits. Then follow it.\n\n${lines.join("\n")}`,
    input: z.object({
      name: z.string().describe("The skill's name."),
      arguments: z.string().optional().describe("What to apply it to, if it takes arguments."),
    }),
    readOnly: true,
    keep: true,
    // Half of a procedure is worse than none.
    resultChars: Infinity,
    run(input) {
      const skill = skills.find((one) => one.name === input.name.replace(/^\//, ""));
      if (skill) return skill.expand(input.arguments?.trim() ?? "");
      throw new ToolError(`There is no such skill. These exist: ${skills.map((one) => one.name).join(", ")}.`);
    },
  });
}
