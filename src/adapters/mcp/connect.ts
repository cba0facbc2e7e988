// `connectMcp()`: connects to an MCP server and returns it as a plugin.
import { sanitizeError } from "../../guards/sanitize.js";
import { AgentError } from "../../util/errors.js";
import { Catalog } from "./catalog.js";
import { Connection } from "./connection.js";
import {
  checkConnectOptions,
  resolveSource,
  type ConnectMcpOptions,
  type McpSource,
  type McpTool,
  type SkippedTool,
} from "./options.js";

/** A plugin with the server's tools. It can serve many runs, so none of them closes it. */
export interface McpConnection<Context = unknown> {
  name: string;
  /** What the server tells a model about itself, if anything. It is quoted as the server's unless `trusted`. */
  instructions?: string;
  /** The server's tools. When they change, a new list takes this one's place. */
  tools: McpTool<Context>[];
  /** The tools that cannot be adapted. */
  skipped: SkippedTool[];
  /** Lists the tools again, for a server that does not announce its changes. */
  refresh(): Promise<void>;
  /** Ends the server's processes, or its HTTP session. A client that you gave stays open. */
  close(): Promise<void>;
}

/**
 * Connects to an MCP server, and gives a plugin with its tools and instructions.
 *
 * @example
 * ```ts
 * const stock = await connectMcp({ command: "node", args: ["stock-server.js"] });
 * await runAgent({ model: "claude-sonnet-5-6", plugins: [stock], prompt: "Can we ship 10 bolts?" }).finally(stock.close);
 * ```
 */
export async function connectMcp<Context = unknown>(
  source: McpSource,
  options: ConnectMcpOptions<Context> = {},
): Promise<McpConnection<Context>> {
  checkConnectOptions(options);
  const { signal = new AbortController().signal } = options;
  const connection = new Connection(resolveSource(source));
  const catalog = new Catalog(connection, options);
  try {
    await catalog.open(signal);
  } catch (error) {
    await connection.close();
    signal.throwIfAborted();
    throw unavailable(connection, error);
  }
  return Object.assign(catalog.offer, {
    name: `MCP: ${connection.label}`,
    refresh: () => catalog.refresh().catch((error: unknown) => Promise.reject(unavailable(connection, error))),
    close: () => connection.close(),
  });
}

function unavailable({ label }: Connection, error: unknown): AgentError {
  if (error instanceof AgentError) return error;
  const reason = `Could not use the MCP server (${label}): ${sanitizeError(error)}`;
  return new AgentError("unavailable", reason, { cause: error });
}
