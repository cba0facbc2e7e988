// `mcpServer()`: serves fuseloop tools to MCP clients, with their timeouts and clipping.
import { resolveLimits } from "../../guards/fuses.js";
import { sanitizeError } from "../../guards/sanitize.js";
import { Timeout, withTimeout } from "../../guards/stop.js";
import { clip, resultText } from "../../tools/clip.js";
import { outcomeUnknown } from "../../tools/execute.js";
import { prepareTools, type PreparedTool, type PreparedTools } from "../../tools/prepare.js";
import { render } from "../../tools/render.js";
import { StandaloneRun } from "../../tools/standalone-context.js";
import { subagentOptionsOf } from "../../tools/subagent.js";
import { ToolError, type AnyTool, type ToolContext } from "../../tools/tool.js";
import { checkLimit, checkOptions, misuse } from "../../util/errors.js";
import { attempt, shorten } from "../../util/text.js";
import { createServer } from "./server-sdk.js";
import type { DefaultServer, ServerV2 } from "./server-types.js";
import type { ToolRequest } from "./tool-handlers.js";

/** Progress that a slow client has not taken yet. More is left out, so that a flood holds bounded memory. */
const MAX_UNSENT_PROGRESS = 100;
const MAX_PROGRESS_CHARS = 1000;

export interface McpServerOptions<Context = unknown> {
  name: string;
  /** Default "1.0.0". */
  version?: string;
  tools: readonly AnyTool<NoInfer<Context>>[];
  /** Data for the tools. It is never sent. */
  context?: Context;
  /** For the tools that have no `timeoutMs` of their own. Default 2 minutes. */
  timeoutMs?: number;
  /** The version of the SDK whose server you want. Default 1 if it is installed, and otherwise 2. */
  sdk?: 1 | 2;
}

/**
 * Makes an MCP server of tools, with version 2 of the SDK.
 *
 * @example
 * ```ts
 * serveStdio(() => mcpServer({ name: "warehouse", tools: [stock], sdk: 2 }));
 * ```
 */
export function mcpServer<Context = undefined>(options: McpServerOptions<Context> & { sdk: 2 }): Promise<ServerV2>;
/**
 * Makes an MCP server of tools, with version 1 of the SDK if that is installed.
 *
 * @example
 * ```ts
 * const server = await mcpServer({ name: "warehouse", tools: [stock] });
 * await server.connect(new StdioServerTransport());
 * ```
 */
export function mcpServer<Context = undefined>(options: McpServerOptions<Context>): Promise<DefaultServer>;
export async function mcpServer(options: McpServerOptions): Promise<DefaultServer | ServerV2> {
  checkOptions("mcpServer", options, ["name", "version", "tools", "context", "timeoutMs", "sdk"]);
  const { name, version = "1.0.0", tools, context, timeoutMs = resolveLimits().toolMs } = options;
  if (typeof name !== "string" || !name) throw misuse("mcpServer needs a `name`.");
  if (!Array.isArray(tools)) throw misuse("mcpServer needs `tools`, a list.");
  if (![undefined, 1, 2].includes(options.sdk)) throw misuse("`sdk` must be 1 or 2.");
  checkLimit("timeoutMs", timeoutMs);
  const prepared = await prepareTools(tools);
  refuseUnsafe(prepared);
  const closed = new AbortController();
  const run = new StandaloneRun(context, prepared.byName, closed.signal);
  const server = await createServer(options.sdk, {
    name,
    version,
    tools: new Map([...prepared.byName].map(([key, tool]) => [key, withLimits(tool, tool.timeoutMs ?? timeoutMs)])),
    contextOf: (request) =>
      run.contextOf({ signal: request.signal, callId: crypto.randomUUID(), ...reportsTo(request) }),
    formatError: sanitizeError,
  });
  server.server.onclose = () => closed.abort();
  return server;
}

/** Progress, and warnings as log messages, go to a client that wants them and has not left. */
function reportsTo({ meta, sendNotification, logWarning }: ToolRequest): Pick<ToolContext, "progress" | "warn"> {
  const progressToken = meta.progressToken as string | number | undefined;
  let [count, unsent] = [0, 0];
  return {
    progress(data) {
      count++;
      if (progressToken === undefined || unsent >= MAX_UNSENT_PROGRESS) return;
      const message = attempt(() => shorten(resultText(render(data)), MAX_PROGRESS_CHARS));
      unsent++;
      void sendNotification({ method: "notifications/progress", params: { progressToken, progress: count, message } })
        .catch(() => {})
        .then(() => unsent--);
    },
    warn: (code, message) => void logWarning({ code, message }).catch(() => {}),
  };
}

function refuseUnsafe({ definitions, byName }: PreparedTools): void {
  for (const definition of definitions) {
    const name = "name" in definition ? definition.name : definition.type;
    const why = whyNotServable(byName.get(name));
    if (why) throw misuse(`Tool "${name}" cannot be served over MCP: ${why}.`);
  }
}

function whyNotServable(tool: PreparedTool | undefined): string | undefined {
  if (!tool) return "it is a server tool, which only the API can run";
  if (subagentOptionsOf(tool)) return "it is a subagent, which needs a parent run";
  if (tool.parseAnswer) return "it has an `answer` schema, and only a run can wait for an answer";
  if (tool.background) return "it is a `background` tool, whose result only a run can deliver later";
  if (tool.needsApproval) return "it needs approval, which a client could skip";
  return "input_schema" in tool.definition ? undefined : "it has no input schema to validate against";
}

/** Applies the limits that the loop would. */
function withLimits(tool: PreparedTool, timeoutMs: number): PreparedTool {
  return {
    ...tool,
    // A schema's refinement may be async, and may hang.
    parse: (input) => withTimeout(new AbortController().signal, timeoutMs, () => tool.parse(input)),
    async run(input, context) {
      let isRunning = true;
      // MCP allows no progress after a request's response.
      const progress = (data: unknown): void => void (isRunning && context.progress(data));
      try {
        const value = await withTimeout(context.signal, timeoutMs, ({ signal }) =>
          tool.run(input, { ...context, signal, progress }),
        );
        return tool.resultChars ? clip(render(value), tool.resultChars).content : value;
      } catch (error) {
        if (!(error instanceof Timeout)) throw error;
        const why = `the call timed out after ${timeoutMs} ms.`;
        throw new ToolError(tool.readOnly ? `No result: ${why}` : outcomeUnknown(why).content);
      } finally {
        isRunning = false;
      }
    },
  };
}
