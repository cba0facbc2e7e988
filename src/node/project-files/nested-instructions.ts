// Gives the model a subfolder's instructions, and the rules with `paths`, once it works on a file that they cover.
import { realpath } from "node:fs/promises";
import { join, resolve } from "node:path";
import { notice } from "../../messages/authors.js";
import { afterLastReply, blocksOf, isText, textOf, type Message } from "../../messages/messages.js";
import type { Hooks } from "../../tools/hooks.js";
import type { RunContext } from "../../tools/tool.js";
import { isObject } from "../../util/text.js";
import { wayDown } from "../files.js";
import { loadInstructions, type Instructions } from "./instructions.js";
import { ProjectReader } from "./reader.js";

/** A longer text could not stay in the context, and would be added and compacted away again and again. */
const MAX_CHARS = 100_000;

/**
 * The hooks keep no record of what they have said. They look for it in the agent's history, which is right for each
 * subagent, and after a resume, a rewind or a compaction.
 */
export function nestedInstructions(
  reader: ProjectReader,
  top: Instructions,
): Required<Pick<Hooks, "beforeTurn" | "beforeCompact">> {
  const finders = new WeakMap<AbortSignal, Finder>();
  async function textsFor(run: RunContext, messages: readonly Message[]): Promise<string[]> {
    const finder = finders.get(run.runSignal) ?? new Finder(reader, top);
    finders.set(run.runSignal, finder);
    const texts: string[] = [];
    for (const path of filesUsed(messages, run, reader.root)) texts.push(...(await finder.textsFor(path, run)));
    return [...new Set(texts)];
  }
  return {
    async beforeTurn(turn) {
      const { messages } = turn;
      const texts = await textsFor(turn, messages);
      return { notice: texts.filter((text) => !isIn(messages, text)).join("\n\n") };
    },
    // A compaction comes after `beforeTurn`, and would leave the model without the rules for the file in its hands.
    async beforeCompact(compaction) {
      const { messages } = compaction;
      const lastReply = Math.max(0, afterLastReply(messages) - 1);
      const texts = await textsFor(compaction, messages.slice(lastReply));
      const carry = texts.filter((text) => isIn(messages.slice(0, lastReply), text)).join("\n\n");
      return carry ? { carry } : undefined;
    },
  };
}

function isIn(messages: readonly Message[], text: string): boolean {
  const asSent = textOf([notice(text)]).replaceAll(/<\/?loop_notice>/g, "");
  return messages.some(
    (message) =>
      message.role === "user" && blocksOf(message).some((block) => isText(block) && block.text.includes(asSent)),
  );
}

/** The absolute `file_path` of each call that succeeded. */
function filesUsed(messages: readonly Message[], { tools }: RunContext, root: string): Set<string> {
  const blocks = messages.flatMap((message) => blocksOf(message));
  const succeeded = new Set(
    blocks.map((block) => block.type === "tool_result" && !block.is_error && block.tool_use_id),
  );
  return new Set(
    blocks.flatMap((block) => {
      if (block.type !== "tool_use" || !succeeded.has(block.id)) return [];
      if (!isObject(block.input) || typeof block.input.file_path !== "string") return [];
      const directory = tools.find(({ name }) => name === block.name)?.metadata?.directory;
      return resolve(typeof directory === "string" ? directory : root, block.input.file_path);
    }),
  );
}

/** Reads each folder once in a run. */
class Finder {
  readonly #folders = new Map<string, Promise<Instructions>>();
  readonly #files = new Map<string, string[]>();

  constructor(
    private readonly project: ProjectReader,
    private readonly top: Instructions,
  ) {}

  /** A file that is reached through a link has the instructions of both places. */
  async textsFor(path: string, run: RunContext): Promise<string[]> {
    const known = this.#files.get(path);
    if (known) return known;
    const [realRoot, real] = await Promise.all([this.project.root, path].map((one) => realpath(one).catch(() => one)));
    const texts: string[] = [];
    for (const way of [wayDown(this.project.root, path), wayDown(realRoot!, real!)])
      if (way) texts.push(...(await this.#along(way.split("/"), run)));
    this.#files.set(path, texts);
    return texts;
  }

  async #along(steps: string[], run: RunContext): Promise<string[]> {
    const texts: string[] = [];
    let here = this.top;
    for (const [depth, step] of steps.entries()) {
      const folder = steps.slice(0, depth).join("/");
      if (depth > 0) here = await this.#load(folder, here, run);
      if (depth > 0 && here.text) texts.push(worded(`for the files in ${folder}/`, here.text, run));
      for (const { name, globs, text, matches } of here.scoped)
        if (matches(steps.slice(depth).join("/"))) texts.push(worded(`in ${name}, for ${globs.join(", ")}`, text, run));
      // What a dependency tells its own authors is not the project's word.
      if (step === "node_modules" || step.toLowerCase() === ".claude") break;
    }
    return texts;
  }

  #load(folder: string, above: Instructions, { warn }: RunContext): Promise<Instructions> {
    const read = async (): Promise<Instructions> => {
      const reader = new ProjectReader(this.project.root);
      reader.ruleAgainst = this.project.ruleAgainst;
      const instructions = await loadInstructions(reader, join(this.project.root, folder), above);
      for (const { path, reason } of reader.skipped) warn("project_file_skipped", `${reader.nameOf(path)}: ${reason}.`);
      return instructions;
    };
    if (!this.#folders.has(folder)) this.#folders.set(folder, read());
    return this.#folders.get(folder)!;
  }
}

function worded(scope: string, text: string, { warn }: RunContext): string {
  if (text.length <= MAX_CHARS) return `The project has these instructions ${scope}:\n\n${text}`;
  const tooLong = `The project's instructions ${scope} have more than ${MAX_CHARS} characters, and were not loaded.`;
  warn("project_file_skipped", tooLong);
  return tooLong;
}
