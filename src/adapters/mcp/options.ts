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
  type?: "stdio";
  command: string;
  args?: readonly string[];
  /** Added to the few variables that a program needs, such as PATH and HOME. No others are inherited. */
  env?: Readonly<Record<string, string | undefined>>;
  cwd?: string;
  /** Default "inherit". */
  stderr?: "inherit" | "ignore";
}

export interface HttpSource {
  type?: "http" | "streamable-http";
  url: string | URL;
  headers?: Readonly<Record<string, string>>;
}

/**
 * A program to start, a streamable HTTP endpoint, or a connected client, which stays yours to close. An entry of
 * `.mcp.json` is one of the first two. `${VAR}` and `${VAR:-default}` are filled in from this process's environment.
 */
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

const OPTIONS = ["only", "flags", "prefix", "trusted", "signal"];
const SOURCES = { command: ["args", "env", "cwd", "stderr"], url: ["headers"], client: [] };
const KEY_BY_TYPE = new Map([
  ["stdio", "command"],
  ["local", "command"],
  ["http", "url"],
  ["streamablehttp", "url"],
]);
const USE_A_CLIENT = "Connect a client of the MCP SDK yourself, and pass { client }.";
/** Entries hold notes and the settings of other programs, which are passed over. To pass over these would do harm. */
const REFUSED_KEYS: [RegExp, string][] = [
  [new RegExp(`^(?:${OPTIONS.join("|")})$`), "It belongs in the second argument."],
  [/^(?:arg|arguments|envs|environment|header)$/i, "Write `args`, `env` or `headers`."],
  [/^(?:oauth|headersHelper|envFile)$/i, "Put the credentials in `headers` or `env`, or pass a connected { client }."],
  [/^(?:(?:dis|en)abled|(?:in|ex)cluded?|(?:dis)?allowed)?_?tools$/i, "Choose tools with the option `only`."],
];
const VARIABLE = /\$\{([a-z_]\w*)(?::-((?:\$\{\w+\}|[^}])*))?\}/gi;

/** Checks a source, and gives it with its variables filled in and only the keys that are used. */
export function resolveSource(source: McpSource): McpSource {
  const given: Record<string, unknown> = isObject(source) ? source : {};
  const [key, others] = Object.entries(SOURCES).find(([one]) => given[one]) ?? [];
  if (!key) throw misuse("connectMcp needs { command }, { url } or { client }, such as one entry of `mcpServers`.");
  checkEntry(given, key);
  if (key === "client") {
    if (!(given.client as McpClient).transport) throw misuse("`client` must be a connected MCP client.");
    return { client: given.client as McpClient };
  }
  if (!Array.isArray(given.args ?? [])) throw misuse("`args` must be a list of strings.");
  for (const name of ["env", "headers"])
    if (!isObject(given[name] ?? {})) throw misuse(`\`${name}\` must map names to strings.`);
  // Nobody would read a pipe, and the server would hang once it was full.
  if (given.stderr !== undefined && given.stderr !== "inherit" && given.stderr !== "ignore")
    throw misuse('`stderr` must be "inherit" or "ignore".');

  const env = withVariables(given.env, process.env) as StdioSource["env"];
  const valueOf = (name: string): unknown =>
    name === "env" ? env : withVariables(given[name] ?? undefined, { ...env, ...process.env });
  const used = Object.fromEntries([key, ...others!].map((name) => [name, valueOf(name)]));
  if (key === "url" && !(/^https?:/i.test(String(used.url)) && URL.canParse(String(used.url))))
    throw misuse("`url` must be an http or https URL.");
  if (key === "command" && !(typeof used.command === "string" && used.command))
    throw misuse("`command` must name a program. Its arguments go in `args`.");
  return used as unknown as McpSource;
}

function checkEntry(given: Record<string, unknown>, key: string): void {
  if (Object.keys(SOURCES).filter((one) => given[one]).length > 1)
    throw misuse("connectMcp takes only one of `command`, `url` and `client`.");
  if (given.disabled === true || given.enabled === false) throw misuse("connectMcp: this entry is disabled.");
  const type = given.type ?? given.transport;
  if (typeof type === "string") {
    const needed = KEY_BY_TYPE.get(type.toLowerCase().replaceAll(/[-_]/g, ""));
    if (!needed) throw misuse(`connectMcp speaks "stdio" and "http", and not ${JSON.stringify(type)}. ${USE_A_CLIENT}`);
    if (needed !== key) throw misuse(`connectMcp: the type "${type}" needs a \`${needed}\`.`);
  }
  for (const [name, value] of Object.entries(given)) {
    const advice = REFUSED_KEYS.find(([pattern]) => pattern.test(name))?.[1];
    const saysNothing = !value || (Array.isArray(value) && value.every((item) => item === "*"));
    if (advice && !saysNothing) throw misuse(`connectMcp cannot act on \`${name}\` in its first argument. ${advice}`);
  }
}

function withVariables(value: unknown, variables: NodeJS.ProcessEnv): unknown {
  const fill = (item: unknown): unknown => withVariables(item, variables);
  if (Array.isArray(value)) return value.map(fill);
  if (isObject(value) && !(Symbol.iterator in value) && !(value instanceof URL))
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, fill(item)]));
  if (typeof value !== "string") return value;
  return value.replaceAll(VARIABLE, (_, name: string, fallback?: string) => {
    const found = fallback === undefined ? variables[name] : variables[name] || (fill(fallback) as string);
    if (found === undefined)
      throw misuse(`connectMcp: the environment variable ${name} is not set, and has no default.`);
    return found;
  });
}

export function checkConnectOptions(options: ConnectMcpOptions<never>): void {
  checkOptions("connectMcp", options, OPTIONS);
  const { only = [], flags = {}, prefix = "", trusted = false, signal } = options;
  if (signal && typeof signal.addEventListener !== "function") throw misuse("`signal` must be an AbortSignal.");
  if (!Array.isArray(only)) throw misuse("`only` must be a list of tool names.");
  if (typeof trusted !== "boolean") throw misuse("`trusted` must be true or false.");
  if (typeof prefix !== "string" || !/^[\w-]{0,100}$/.test(prefix))
    throw misuse('`prefix` may have up to 100 letters, digits, "_" or "-".');
  if (!isObject(flags) || !Object.values(flags).every(isObject))
    throw misuse('`flags` must map tool names to flags, such as { "*": { needsApproval: true } }.');
  for (const [name, given] of Object.entries(flags)) refuseUnknownKeys(`flags["${name}"]`, given, FLAGS);
}
