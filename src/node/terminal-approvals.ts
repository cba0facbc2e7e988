// `terminalApprovals()`: shows a call to the person at the terminal, and asks whether it may run.
import { readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { ReadStream, WriteStream } from "node:tty";
import type { Decision } from "../tools/approvals.js";
import type { RunContext } from "../tools/tool.js";
import { checkOptions } from "../util/errors.js";
import { isObject } from "../util/text.js";
import type { PendingCall } from "../util/work.js";
import { allowPrefixes, prefixesOf } from "./permissions/prefixes.js";
import { withKeyboard, type ReadLine } from "./keyboard.js";
import { inTurn } from "./queue.js";
import { painterFor, quoteIfOdd, write, type Style } from "./terminal.js";

/** A diff's cost grows with the square of its changes. Past this many, both texts are shown whole. */
const MAX_CHANGED_LINES = 2000;
const DIFF_STYLES: Record<string, Style> = { "+": "cyan", "-": "red", "@": "dim" };

export interface TerminalApprovalsOptions {
  /** Default: `process.stdin`. */
  input?: NodeJS.ReadableStream;
  /** Default: `process.stderr`, or `process.stdout` if only that is a terminal. */
  output?: NodeJS.WritableStream;
}

type Question = PendingCall & RunContext;

/**
 * An `onApproval` that shows a diff, a command or the input, and takes yes, no, a reason or "always". With no terminal
 * it denies, and says why.
 *
 * @example
 * ```ts
 * const plugins = [workspace("."), permissions()];
 * await runAgent({ model, prompt: "Fix the build.", plugins, onApproval: terminalApprovals() });
 * ```
 */
export function terminalApprovals(options: TerminalApprovalsOptions = {}): (question: Question) => Promise<Decision> {
  checkOptions("terminalApprovals()", options, ["input", "output"]);
  const { input = process.stdin, output = process.stderr.isTTY ? process.stderr : process.stdout } = options;
  const paint = painterFor(output);

  return async (question) => {
    const { name, agent, reason, signal, state } = question;
    const nobodyAnswered = (why: string): Decision => ({ deny: `${why}${reason ? ` ${reason}` : ""}` });
    if (![input, output].every((stream) => (stream as Partial<WriteStream>).isTTY)) {
      question.warn("no_terminal", `A call of ${quoteIfOdd(name)} was denied, since there is no terminal to ask in.`);
      return nobodyAnswered("this call needs approval, and there is no terminal to ask in.");
    }

    const { subject, lines, always, prefixes } = await describe(question);
    const asker = agent === "main" ? "" : ` (from ${quoteIfOdd(agent)})`;
    // Every line of the model's is indented, so that none can pass for the question.
    const shown = [
      paint(`? ${visible(quoteIfOdd(name) + subject + asker)}`, "bold"),
      ...lines.map((line) => `  ${paint(visible(line), DIFF_STYLES[line.charAt(0)])}`),
      ...(reason?.split("\n") ?? []).map((line) => `  ${paint(visible(line), "yellow")}`),
    ];
    if (shown.length + 3 > (output as WriteStream).rows)
      shown.push(`That was ${shown.length} lines. Scroll up for all.`);
    shown.push(`y: yes   a: always ${visible(always)}   n: no   or say what to do instead`);

    const ask = async (readLine: ReadLine): Promise<string | undefined> => {
      await write(output, `\n${shown.join("\n")}\n`);
      let line;
      do line = (await readLine("Allow? "))?.trim();
      while (line === "");
      return line;
    };
    // Runs that share a keyboard take turns.
    const answer = await inTurn(input, () => withKeyboard(input as ReadStream, output, signal, ask));
    if (answer === undefined) return nobodyAnswered("the user left the question unanswered.");
    if (/^(y|yes)$/i.test(answer)) return true;
    if (!/^(a|always)$/i.test(answer)) return /^(n|no)$/i.test(answer) ? false : { deny: answer };
    if (prefixes) allowPrefixes(state, prefixes);
    return { allow: true, remember: true };
  };
}

interface Description {
  subject: string;
  lines: string[];
  /** What "always" would cover. */
  always: string;
  prefixes?: string[] | undefined;
}

/** Each field of the input is shown: in the command or the diff, or else by its name. */
async function describe({ name, input, tools }: Question): Promise<Description> {
  const fields = isObject(input) ? input : { input };
  const fieldsBut = (...shown: string[]): string[] =>
    Object.entries(fields)
      .filter(([key]) => !shown.includes(key))
      .flatMap(([key, value]) => `${quoteIfOdd(key)}: ${JSON.stringify(value, null, 2)}`.split("\n"));
  const { command, file_path: path, content, old_string: before, new_string: after } = fields;
  const kind = name.toLowerCase();

  if (kind === "bash" && typeof command === "string") {
    const prefixes = await prefixesOf(command);
    const lines = command.split("\n").map((line, index) => `${index === 0 ? "$" : ">"} ${line}`);
    const always = `for ${prefixes?.map((prefix) => `\`${prefix} ...\``).join(" and ") ?? "this command"}`;
    return { subject: "", lines: [...fieldsBut("command"), ...lines], always, prefixes };
  }
  if (typeof path === "string") {
    const about = { subject: ` ${quoteIfOdd(path)}`, always: "for this file" };
    if (kind === "edit" && typeof before === "string" && typeof after === "string") {
      const changes = await diff(`${before}\n`, `${after}\n`, Infinity);
      return { ...about, lines: [...fieldsBut("file_path", "old_string", "new_string"), ...changes] };
    }
    if (kind === "write" && typeof content === "string") {
      const directory = tools.find((tool) => tool.name === name)?.metadata?.directory;
      const old = typeof directory === "string" ? await textOfFile(resolve(directory, path)) : undefined;
      const changes = old === content ? ["(no change)"] : await diff(old ?? "", content, 3);
      const note = old === undefined ? ["(the whole file)"] : [];
      return { ...about, lines: [...fieldsBut("file_path", "content"), ...note, ...changes] };
    }
  }
  return { subject: "", lines: fieldsBut(), always: "for this call" };
}

/** Reading a named pipe would hang. */
const textOfFile = (path: string): Promise<string | undefined> =>
  stat(path)
    .then((info) => (info.isFile() ? readFile(path, "utf8") : undefined))
    .catch(() => undefined);

/** With all of the context, the texts are parts of a file, and their line numbers would be wrong. */
async function diff(before: string, after: string, context: number): Promise<string[]> {
  const { structuredPatch } = await import("diff");
  const patch = structuredPatch("", "", before, after, "", "", { context, maxEditLength: MAX_CHANGED_LINES });
  const whole = (mark: string, text: string): string[] => (text ? text.split("\n").map((line) => mark + line) : []);
  if (!patch) return [...whole("-", before), ...whole("+", after)];
  return patch.hunks.flatMap(({ oldStart, lines }) =>
    context === Infinity ? lines : [`@ line ${oldStart}`, ...lines],
  );
}

/** A character that a terminal would obey or not show is spelled out. Dropping it would hide a part of what will run. */
const visible = (line: string): string =>
  line.replaceAll(/(?!\t)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, (character) =>
    character === "\r" ? "␍" : `\\u{${character.codePointAt(0)!.toString(16)}}`,
  );
