// The arguments of `connectMcp`, and their checks.
import { FLAGS, type Tool, type ToolFlags } from "../../tools/tool.js";
import { checkOptions, misuse, refuseUnknownKeys } from "../../util/errors.js";
import { isObject } from "../../util/text.js";

/** A `Client` of version 1 or 2 of the SDK. It names the types of neither, since either may be missing. */
export interface McpClient {
  request(...args: never[]): Promise<unknown>;
  readonly transport: object | undefined;
  getServerCapabilities(): object | undefined;
}

export interface StdioSource {
  command: string;
  args?: readonly string[];
  /** Added to the few variables that a program needs, such as PATH and HOME. No others are inherited. */
  env?: Readonly<Record<string, string | undefined>>;
  cwd?: string;
  /** Default "inherit". */
  stderr?: "inherit" | "ignore";
}

export interface HttpSource {
  url: string | URL;
  headers?: Readonly<Record<string, string>>;
}

/** A program to start, a streamable HTTP endpoint, or a connected client, which stays yours to close. */
export type McpSource = StdioSource | HttpSource | { client: McpClient };

export interface ConnectMcpOptions<Context = unknown> {
  /** The tools to use, by the server's names. Default all. */
  only?: readonly string[];
  /** Flags by the server's names. Those under "*" apply to every tool, unless its own say otherwise. */
  flags?: Readonly<Record<string, ToolFlags<Record<string, unknown>, Context>>>;
  /** Put before each name as it stands, such as "github_". */
  prefix?: string;
  /**
   * Believe the server's `readOnlyHint` and `idempotentHint`, which let a call start early or run twice, and give its
   * instructions the authority of the system prompt.
   */
  trusted?: boolean;
  /** Aborts connecting. It has no effect afterwards. */
  signal?: AbortSignal;
}

export type McpTool<Context> = Tool<Record<string, unknown>, Context>;

export interface SkippedTool {
  /** The name that the server gives it. */
  name: string;
  reason: string;
}

const SOURCES = { command: ["args", "env", "cwd", "stderr"], url: ["headers"], client: [] };

export function checkSource(source: McpSource): void {
  const given: Record<string, unknown> = isObject(source) ? source : {};
  const found = Object.entries(SOURCES).find(([key]) => given[key]);
  if (!found) throw misuse("connectMcp needs { command }, { url } or { client }.");
  refuseUnknownKeys("The first argument of connectMcp", source, found.flat());
  if (!Array.isArray(given.args ?? [])) throw misuse("`args` must be a list of strings.");
  // Nobody would read a pipe, and the server would hang once it was full.
  if (given.stderr !== undefined && given.stderr !== "inherit" && given.stderr !== "ignore")
    throw misuse('`stderr` must be "inherit" or "ignore".');
  if ("url" in source && !(/^https?:/i.test(String(source.url)) && URL.canParse(String(source.url))))
    throw misuse("`url` must be an http or https URL.");
  if ("client" in source && !source.client.transport) throw misuse("`client` must be a connected MCP client.");
}

export function checkConnectOptions(options: ConnectMcpOptions<never>): void {
  checkOptions("connectMcp", options, ["only", "flags", "prefix", "trusted", "signal"]);
  const { only = [], flags = {}, prefix = "", trusted = false, signal } = options;
  if (signal && typeof signal.addEventListener !== "function") throw misuse("`signal` must be an AbortSignal.");
  if (!Array.isArray(only)) throw misuse("`only` must be a list of tool names.");
  if (typeof trusted !== "boolean") throw misuse("`trusted` must be true or false.");
  if (typeof prefix !== "string" || !/^[\w-]{0,32}$/.test(prefix))
    throw misuse('`prefix` may have up to 32 letters, digits, "_" or "-".');
  if (!isObject(flags) || !Object.values(flags).every(isObject))
    throw misuse('`flags` must map tool names to flags, such as { "*": { needsApproval: true } }.');
  for (const [name, given] of Object.entries(flags)) refuseUnknownKeys(`flags["${name}"]`, given, FLAGS);
}
