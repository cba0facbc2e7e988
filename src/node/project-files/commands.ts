// Loads the slash commands of .claude/commands, and expands a prompt that starts with one.
import { basename, dirname } from "node:path";
import type { Block } from "../../messages/messages.js";
import { fillIn } from "./fill-in.js";
import { parsePromptFile, type Command, type PromptFile } from "./prompt-file.js";
import type { ProjectReader } from "./reader.js";
import { skillText } from "./skills.js";

/** The skills, and then the command files. The user and the model may call either, unless the file says otherwise. */
export async function loadCommands(reader: ProjectReader, skills: readonly PromptFile[]): Promise<Command[]> {
  const commands: Command[] = skills.map((skill) => ({
    ...skill,
    alias: basename(dirname(skill.path)),
    expand: (typed) => skillText(skill, typed, reader),
  }));
  for (const path of await reader.markdownIn("commands")) {
    const steps = reader.nameOf(path).slice(0, -".md".length).replaceAll(/\s+/g, "-").split("/").slice(2);
    await reader.load(path, async (text) => {
      const file = await parsePromptFile(text, steps.join(":"), path);
      const earlier = commands.find(({ name }) => name === file.name);
      if (earlier) throw new Error(`${reader.nameOf(earlier.path)} defines "/${file.name}" already`);
      commands.push({ ...file, alias: steps.at(-1)!, expand: (typed) => fillIn(file, typed, reader.root) });
    });
  }
  return commands;
}

/** Undefined unless the first text starts with one of the commands. A path such as /etc/hosts is ordinary text. */
export function expandCommand(content: readonly Block[], commands: readonly Command[]): Block[] | undefined {
  const first = content.find((block) => block.type === "text");
  const [, name, typed] = /^\s*\/(\S+)(.*)$/s.exec(first?.text ?? "") ?? [];
  const byAlias = commands.filter(({ alias }) => alias === name);
  const command = commands.find((one) => one.name === name) ?? (byAlias.length === 1 ? byAlias[0] : undefined);
  return (
    command && content.map((block) => (block === first ? { ...first, text: command.expand(typed!.trim()) } : block))
  );
}
