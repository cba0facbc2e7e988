// Takes a shell script apart into the commands that it runs and the files that it redirects to.
import type { Assignment, Command as CommandNode, Redirect, SyntaxNode, Word as WordNode, WordPart } from "unbash";
import { unwrap } from "./wrappers.js";

const MAX_NESTING = 20;

export interface Word {
  /** Without its quotes. */
  value: string;
  /** False if the shell will expand it, as `$x` or `*.ts`. It may then become any number of any words. */
  isKnown: boolean;
}

export interface Command {
  words: Word[];
  /** If it runs other commands: the words that are its own, such as `timeout 5` or `CI=1`. */
  wrapper?: Word[];
  runs: Command[];
}

export interface Script {
  commands: Command[];
  redirections: { path: Word; writes: boolean; reads: boolean }[];
  /** If set, a relative path may lead anywhere. */
  changesDirectory: boolean;
  /** Why the lists above may not be all that the script does. */
  doubts: string[];
}

// Any other syntax is a doubt. Arithmetic and `[[ ]]` can run commands that hide in a string, and a function can
// take the name of an allowed program.
const HARMLESS = new Set<SyntaxNode["type"]>([
  "Statement",
  "CompoundList",
  "AndOr",
  "Pipeline",
  "Time",
  "Negation",
  "Subshell",
  "BraceGroup",
  "Redirected",
  "If",
  "Elif",
  "While",
  "Case",
  "CaseItem",
  "Word",
  "Literal",
  "Glob",
  "SingleQuoted",
  "DoubleQuoted",
  "AnsiCQuoted",
  "BraceExpansion",
  "SimpleExpansion",
  "Remove",
  "FileDescriptor",
  "HereString",
  "HereDocDelimiter",
  "HereDocBody",
]);
const NO_FILE = /^\/dev\/(null|stdout|stderr)$/;

export async function readScript(source: string): Promise<Script> {
  const reader = new ScriptReader(await import("unbash"));
  try {
    reader.script.commands = reader.read(source, 0);
  } catch {
    reader.script.doubts.push("it could not be parsed");
  }
  return reader.script;
}

export const everyCommand = (commands: readonly Command[]): Command[] =>
  commands.flatMap((command) => [command, ...everyCommand(command.runs)]);

interface Parser {
  parse(source: string): SyntaxNode;
  forEachChild(node: SyntaxNode, visit: (child: SyntaxNode) => void): void;
}

class ScriptReader {
  readonly script: Script = { commands: [], redirections: [], changesDirectory: false, doubts: [] };
  readonly #parser: Parser;

  constructor(parser: Parser) {
    this.#parser = parser;
  }

  read(source: string, depth: number): Command[] {
    // Parsers and shells disagree on these, and a person cannot see them.
    if (/(?![\n\t])\p{Cc}/u.test(source)) this.script.doubts.push("it has control characters");
    if (/[$<>]\\\n/.test(source)) this.script.doubts.push("it breaks a line inside an operator");
    const commands: Command[] = [];
    const visit = (node: SyntaxNode): void => {
      const doubt = doubtAbout(node);
      if (doubt) this.script.doubts.push(doubt);
      if (node.type === "Command") commands.push(...this.#commandsOf(node, depth));
      if (node.type === "Redirect") this.#addRedirection(node);
      this.#parser.forEachChild(node, visit);
    };
    visit(this.#parser.parse(source));
    return commands;
  }

  #commandsOf({ prefix, name, args }: CommandNode, depth: number): Command[] {
    const assignments = prefix.flatMap((item) => (item.type === "Assignment" ? wordOf(item) : []));
    const words = name ? [name, ...args].map(wordOf) : [];
    if (assignments.length + words.length === 0) return [];
    return [this.#assigning(assignments, words, depth)];
  }

  /** Each assignment wraps the rest, so that a rule for one does not let a second through. */
  #assigning([first, ...others]: Word[], words: Word[], depth: number): Command {
    if (!first) return this.#command(words, depth);
    const runs = others.length + words.length > 0 ? [this.#assigning(others, words, depth + 1)] : [];
    return { words: [first, ...others, ...words], wrapper: [first], runs };
  }

  #command(words: Word[], depth: number): Command {
    if (depth > MAX_NESTING) throw new Error("The command is nested too deeply.");
    const { own, assignments = [], commands = [], source, doubt, changesDirectory } = unwrap(words);
    if (doubt) this.script.doubts.push(doubt);
    if (changesDirectory) this.script.changesDirectory = true;
    const runs = commands.map((inner) => this.#assigning(assignments, inner, depth + 1));
    if (source !== undefined) runs.push(...this.read(source, depth + 1));
    return { words, runs, wrapper: own };
  }

  #addRedirection({ operator, target }: Redirect): void {
    const path = target ? wordOf(target) : { value: "", isKnown: false };
    const isDescriptor = operator.endsWith("&") && /^(\d+-?|-)$/.test(path.value);
    if (path.isKnown && (isDescriptor || NO_FILE.test(path.value))) return;
    this.script.redirections.push({ path, writes: operator.includes(">"), reads: operator.includes("<") });
  }
}

function doubtAbout(node: SyntaxNode): string | undefined {
  switch (node.type) {
    case "Script":
      return node.errors?.length ? `it could not be parsed (${node.errors[0]!.message})` : undefined;
    case "Command":
      return undefined;
    case "Redirect":
      // The shell expands the word after `>&` twice, so quotes do not hold.
      if (!node.operator.endsWith("&") || /^[\w./-]+$/.test(node.target?.text ?? "")) return undefined;
      return `it has more than a plain name after ${node.operator}`;
    case "CommandExpansion":
    case "ProcessSubstitution":
      return node.script ? undefined : "a substitution in it could not be parsed";
    case "HereDoc":
      // The shell joins such lines before it looks for the document's end, or for a substitution.
      if (!node.delimiter?.quoted && node.body.text.includes("\\\n")) return "a here-document in it continues a line";
      return node.closing ? undefined : "a here-document in it has no end";
    case "Assignment":
      return node.index ? "it assigns to an array" : undefined;
    case "ParameterExpansion":
      // Whether a single quote inside the braces quotes anything depends on where they stand.
      return node.index || node.prefix === "!" || node.text.includes("'") ? `it expands ${node.text}` : undefined;
    case "Default":
      return node.operator.includes("=") ? "an expansion in it sets a variable" : undefined;
    case "For":
      // The variables that change what a program does, such as PATH, are in upper case or have an underscore.
      return /^[a-z][a-z\d]*$/.test(node.name.text) ? undefined : `its loop sets ${node.name.text}`;
    default:
      return HARMLESS.has(node.type) ? undefined : `it has syntax whose effect cannot be told (${node.type})`;
  }
}

function wordOf(node: WordNode | Assignment): Word {
  if (node.type === "Word") return { value: node.value, isKnown: node.parts?.every(isLiteral) ?? true };
  const { value, isKnown } = node.value.type === "Word" ? wordOf(node.value) : { value: node.text, isKnown: false };
  return { value: `${node.name}${node.append ? "+" : ""}=${value}`, isKnown };
}

function isLiteral(part: WordPart): boolean {
  if (part.type === "DoubleQuoted") return part.parts.every(isLiteral);
  return part.type === "Literal" || part.type === "SingleQuoted";
}
