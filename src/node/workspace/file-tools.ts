// The five file tools as the model sees them. Their arguments are those that Claude knows from Claude Code.
import type { Tool } from "../../tools/tool.js";
import { edit, write } from "./change.js";
import { DEFAULT_LINES, MAX_READ_CHARS, read } from "./read.js";
import { DEFAULT_RESULTS, glob, grep, MAX_SEARCH_CHARS } from "./search.js";

/** The tools limit their own results. With this room for their notes, the loop never clips the middle out of one. */
const NOTE_CHARS = 10_000;

const described =
  (schema: object) =>
  (description?: string): object => ({ ...schema, ...(description && { description }) });
const text = described({ type: "string" });
const flag = described({ type: "boolean" });
const count = described({ type: "integer", minimum: 0 });
const object = (required: Record<string, object>, optional: Record<string, object> = {}): Record<string, unknown> => ({
  type: "object",
  properties: { ...required, ...optional },
  required: Object.keys(required),
});

const SEARCH_OPTIONS = {
  path: text("Where to search. Default: the whole workspace."),
  head_limit: count(`The most lines to return. Default: ${DEFAULT_RESULTS}. 0 means all that fit.`),
  offset: count("How many lines of the result to skip."),
};

export function fileTools(directory: string): Tool[] {
  const metadata = { directory };
  const searching = { readOnly: true, resultChars: MAX_SEARCH_CHARS + NOTE_CHARS, metadata };
  return [
    {
      name: "read",
      description: "Call to read a text file, an image or a PDF. Each line comes after its number and a tab.",
      input: object(
        { file_path: text() },
        {
          offset: count("The first line to read, counted from 1."),
          limit: { type: "integer", minimum: 1, description: `How many lines to read. Default: ${DEFAULT_LINES}.` },
          view_range: {
            type: "array",
            items: { type: "integer" },
            description: "In place of offset and limit: the first and the last line. -1 means the end.",
          },
          allow_large: flag(`Lifts the limits on lines and their length, up to ${MAX_READ_CHARS} characters in all.`),
          pages: text("Has no effect: a PDF is read whole."),
        },
      ),
      readOnly: true,
      resultChars: MAX_READ_CHARS + NOTE_CHARS,
      metadata,
      run: (input, call) => read(directory, input, call),
    },
    {
      name: "write",
      description:
        "Call to create a text file, or to replace one that you have read in full. Missing folders are made.",
      input: object({ file_path: text(), content: text() }),
      idempotent: true,
      metadata,
      run: (input, call) => write(directory, input, call),
    },
    {
      name: "edit",
      description:
        "Call to change part of a file. Without replace_all, old_string must occur in it exactly once. " +
        "The file keeps its line endings. The result shows the change.",
      input: object({ file_path: text(), old_string: text(), new_string: text() }, { replace_all: flag() }),
      metadata,
      run: (input, call) => edit(directory, input, call),
    },
    {
      name: "glob",
      description:
        "Call to list files by a pattern such as src/**/*.ts, sorted by path. It obeys .gitignore and follows no links.",
      input: object({ pattern: text() }, SEARCH_OPTIONS),
      ...searching,
      run: (input, call) => glob(directory, input, call),
    },
    {
      name: "grep",
      description:
        "Call to find the lines that match a regular expression, with ripgrep. It obeys .gitignore and follows no links.",
      input: object(
        { pattern: text() },
        {
          ...SEARCH_OPTIONS,
          glob: text("Only files that fit, such as *.{ts,tsx}. A leading ! leaves them out."),
          type: text("Only files of this ripgrep type, such as js or py."),
          output_mode: {
            type: "string",
            enum: ["content", "files_with_matches", "count"],
            description: "Default: content.",
          },
          "-i": flag("Ignore case."),
          "-n": flag("Number the lines. Default: true."),
          "-o": flag("Show only the parts that match."),
          "-A": count("Lines to show after each match."),
          "-B": count("Lines to show before each match."),
          "-C": count("Lines to show before and after."),
          context: count("The same as -C."),
          multiline: flag("Let a match span lines, and . match a line break."),
        },
      ),
      ...searching,
      run: (input, call) => grep(directory, input, call),
    },
  ];
}
