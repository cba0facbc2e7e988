// Converts the tools that an MCP server lists into fuseloop tools.
import type { ResultContent } from "../../messages/messages.js";
import { prepareTool } from "../../tools/prepare.js";
import type { Tool, ToolFlags } from "../../tools/tool.js";
import { messageOf, misuse } from "../../util/errors.js";
import { isObject } from "../../util/text.js";
import { runsOnlyAsTask, type RemoteCall } from "./call.js";
import { checkHeaders } from "./headers.js";
import { adaptSchema } from "./input-schema.js";
import type { ListedTool } from "./list.js";
import { legalName } from "./names.js";
import type { ConnectMcpOptions, McpTool, SkippedTool } from "./options.js";

export interface Server {
  hasTasks: boolean;
  isHttp: boolean;
  call(call: RemoteCall): Promise<ResultContent>;
}

/** Converts the listed tools, and skips those that cannot be adapted. */
export async function convertTools<Context>(
  server: Server,
  listed: readonly ListedTool[],
  options: ConnectMcpOptions<Context>,
): Promise<{ tools: McpTool<Context>[]; skipped: SkippedTool[] }> {
  const { only } = options;
  const tools = new Map<string, McpTool<Context>>();
  const skipped: SkippedTool[] = [];
  for (const entry of listed.filter(({ name }) => !only || only.includes(name))) {
    try {
      const tool = toTool(server, entry, options);
      if (tools.has(tool.name)) throw new Error("An earlier tool has the same name.");
      const { name, description, input, run } = tool;
      await prepareTool({ name, description, input, run } as Tool);
      tools.set(name, tool);
    } catch (error) {
      skipped.push({ name: entry.name, reason: messageOf(error) });
    }
  }
  // A wrong flag is the caller's mistake, so it is thrown and not skipped.
  for (const tool of tools.values()) await prepareTool(tool);
  // A server that lists in another order each time would otherwise spoil the prompt cache on every resume.
  return { tools: [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1)), skipped };
}

/** A misspelt name under `flags` would leave a tool without its approval, and `only` names what the caller needs. */
export function refuseMissingTools(
  listed: readonly ListedTool[],
  [skipped]: readonly SkippedTool[],
  { only, flags = {} }: ConnectMcpOptions<never>,
): void {
  const names = listed.map(({ name }) => name);
  const named = [...(only ?? []), ...Object.keys(flags).filter((name) => name !== "*")];
  const unknown = named.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw misuse(`The MCP server has no tool "${unknown}". It has: ${names.join(", ") || "none"}.`);
  if (only && skipped) throw misuse(`The MCP tool "${skipped.name}" cannot be used. ${skipped.reason}`);
}

function toTool<Context>(server: Server, tool: ListedTool, options: ConnectMcpOptions<Context>): McpTool<Context> {
  const { name } = tool;
  if (runsOnlyAsTask(tool) && !server.hasTasks)
    throw new Error("It runs only as an MCP task, and the server offers none.");
  if (server.isHttp) checkHeaders(tool.inputSchema);
  const flags = { ...(options.trusted && hintsOf(tool)), ...options.flags?.["*"], ...options.flags?.[name] };
  const { schema, restoreKeys } = adaptSchema(tool.inputSchema);
  return {
    name: legalName(options.prefix ?? "", name, Object.values(options.flags ?? {})),
    description: [tool.description, tool.title].find((text): text is string => typeof text === "string") ?? name,
    input: schema,
    ...flags,
    run: async (input, context) =>
      server.call({ tool, input: restoreKeys(input), context, readOnly: flags.readOnly === true }),
  };
}

function hintsOf({ annotations }: ListedTool): Pick<ToolFlags, "readOnly" | "idempotent"> {
  if (!isObject(annotations)) return {};
  if (annotations.readOnlyHint === true) return { readOnly: true };
  return annotations.idempotentHint === true ? { idempotent: true } : {};
}
