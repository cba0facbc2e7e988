// The Anthropic SDK's confined file tools, with the flags that the loop needs. Loading them loads the whole SDK, which
// would slow the start of every program that imports `fuseloop/node`. So they are declared here and load on first use.
import { sep } from "node:path";
import { ToolError, type Tool, type ToolContext } from "../../tools/tool.js";
import { isOffLimits } from "./off-limits.js";

/** The SDK refuses a longer read, and tells the model to ask for a range. Clipping would cut the middle out of one. */
const MAX_READ_CHARS = 110_000;
/** The SDK's own limit of 256 KiB would refuse many a lockfile. An edit puts nothing of the file into the context. */
const MAX_EDIT_BYTES = 16 * 1024 * 1024;

const TEXT = { type: "string" };
const SEARCH_INPUT = {
  type: "object",
  properties: { pattern: TEXT, path: { ...TEXT, description: "Where to search. Default: the whole workspace." } },
  required: ["pattern"],
};

export function fileTools(directory: string, realDirectory: string): Tool[] {
  const metadata = { directory };

  const bySdk =
    (maker: `beta${"Read" | "Write" | "Edit" | "Glob" | "Grep"}Tool`, maxFileBytes?: number) =>
    async (input: unknown, { callId, signal }: ToolContext): Promise<unknown> => {
      const { file_path, path } = input as { file_path?: string; path?: string };
      if ([file_path, path].some((named) => named && isOffLimits(directory, named)))
        throw new ToolError(
          "That path belongs to the store of sessions or checkpoints, which the file tools leave alone.",
        );
      const sdk = await import("@anthropic-ai/sdk/tools/agent-toolset/node");
      signal.throwIfAborted();
      const sdkTool = sdk[maker]({ workdir: directory, maxFileBytes });
      const toolUse = { type: "tool_use", id: callId, name: sdkTool.name, input } as const;
      return sdkTool.run(input, { toolUse, toolUseBlock: toolUse, signal });
    };

  // Absolute paths cost tokens on every line, and tie a recording to one machine.
  const shorten = (line: string): string => {
    const start = [directory, realDirectory].find((candidate) => line.startsWith(candidate + sep));
    return start ? line.slice(start.length + sep.length) : line;
  };
  const search = (maker: "betaGlobTool" | "betaGrepTool"): Omit<Tool, "name" | "description"> => ({
    input: SEARCH_INPUT,
    readOnly: true,
    metadata,
    async run(input, call) {
      const found = String(await bySdk(maker)(input, call));
      // A line of grep's starts with a path, which may itself hold what looks like a line number.
      const pathsIn = (line: string): string[] =>
        maker === "betaGlobTool"
          ? [line]
          : Array.from(line.matchAll(/:(?=\d+:| binary| WARNING)/g), ({ index }) => line.slice(0, index)).slice(0, 4);
      const lines = found.split("\n");
      const hidden = new Set([...new Set(lines.flatMap(pathsIn))].filter((path) => isOffLimits(directory, path)));
      const shown = lines.filter((line) => !pathsIn(line).some((path) => hidden.has(path)));
      return shown.map(shorten).join("\n") || "no matches";
    },
  });

  return [
    {
      name: "read",
      description: "Call to read a text file, an image or a PDF.",
      input: {
        type: "object",
        properties: {
          file_path: TEXT,
          view_range: {
            type: "array",
            items: { type: "integer" },
            description: "The first and the last line to read, counted from 1. A last line of -1 means the end.",
          },
        },
        required: ["file_path"],
      },
      readOnly: true,
      resultChars: MAX_READ_CHARS,
      metadata,
      run: bySdk("betaReadTool"),
    },
    {
      name: "write",
      description: "Call to create a text file, or to replace all of one. Missing directories are made.",
      input: { type: "object", properties: { file_path: TEXT, content: TEXT }, required: ["file_path", "content"] },
      idempotent: true,
      metadata,
      run: bySdk("betaWriteTool"),
    },
    {
      name: "edit",
      description: "Call to change part of a file. Without replace_all, old_string must occur in it exactly once.",
      input: {
        type: "object",
        properties: { file_path: TEXT, old_string: TEXT, new_string: TEXT, replace_all: { type: "boolean" } },
        required: ["file_path", "old_string", "new_string"],
      },
      metadata,
      run: bySdk("betaEditTool", MAX_EDIT_BYTES),
    },
    {
      name: "glob",
      description: "Call to find files by a pattern such as src/**/*.ts. It lists the 200 most recently changed.",
      ...search("betaGlobTool"),
    },
    { name: "grep", description: "Call to find the lines that match a regular expression.", ...search("betaGrepTool") },
  ];
}
