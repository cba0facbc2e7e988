// `workspace()`: a plugin that gives an agent the files of one directory, and a shell.
import { resolve } from "node:path";
import type { Plugin } from "../../options/options.js";
import type { Tool } from "../../tools/tool.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { isObject } from "../../util/text.js";
import { isDirectory } from "../files.js";
import { fileTools } from "./file-tools.js";
import { Shell } from "./shell.js";
import { withSurroundings } from "./surroundings.js";

/** A list of what is known to be harmless. No list of secrets' names could be complete. */
const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_(ALL|CTYPE|COLLATE|MESSAGES))$/;
/** Nobody is there to page, edit or type a password. */
const UNATTENDED = { TERM: "dumb", NO_COLOR: "1", PAGER: "cat", GIT_EDITOR: "false", GIT_TERMINAL_PROMPT: "0" };

const INSTRUCTIONS =
  "You work in one directory, the workspace. Give paths relative to it. Read a file before you change it.";

export interface WorkspaceOptions {
  /** Variables for commands, beside the few that they inherit, such as `PATH` and `HOME`. `undefined` removes one. */
  env?: Record<string, string | undefined>;
  /** Gets the program and arguments that would run a command, and returns those to run instead, as in a sandbox. */
  wrap?: (argv: string[]) => string[] | Promise<string[]>;
}

/**
 * Gives an agent `read`, `write`, `edit`, `glob` and `grep`, which are confined to the directory, and `bash`, which is
 * not: it is no sandbox. What its commands start is stopped when the run ends.
 *
 * @example
 * ```ts
 * await runAgent({ model, prompt: "Fix the build.", plugins: [workspace(".")] });
 * ```
 */
export function workspace(
  directory: string,
  options: WorkspaceOptions = {},
): Omit<Plugin, "tools"> & { tools: Tool[] } {
  if (typeof directory !== "string" || !directory) throw misuse("workspace() needs the path of a directory.");
  if (!isDirectory(directory)) throw misuse(`workspace(): ${directory} is no directory.`);
  checkOptions("workspace()", options, ["env", "wrap"]);
  const { env = {}, wrap = (argv) => argv } = options;
  if (!isObject(env) || Object.values(env).some((value) => value !== undefined && typeof value !== "string"))
    throw misuse("workspace(): `env` must be an object of strings.");
  if (typeof wrap !== "function") throw misuse("workspace(): `wrap` must be a function.");

  const root = resolve(directory);
  const shell = new Shell({
    directory: root,
    env: () => ({ ...inheritedVariables(), ...UNATTENDED, PWD: root, ...env }),
    async wrap(argv) {
      const wrapped: unknown = await wrap(argv);
      if (Array.isArray(wrapped) && wrapped.length > 0 && wrapped.every((word) => typeof word === "string"))
        return wrapped;
      throw misuse("The `wrap` of workspace() must return a list of strings: a program and its arguments.");
    },
  });
  const tools = [...fileTools(root), ...shell.tools];
  return { name: "workspace", instructions: INSTRUCTIONS, tools, hooks: withSurroundings(root, shell.hooks) };
}

const inheritedVariables = (): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name)));
