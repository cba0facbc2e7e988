// Answers MCP's list and call requests from prepared tools, for either version of the SDK.
import type { BetaTool } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type {
  CallToolResult,
  ContentBlock,
  ServerNotification,
  Tool as McpTool,
} from "@modelcontextprotocol/sdk/types.js";
import type { ResultContent } from "../../messages/messages.js";
import { normalizeResult } from "../../messages/normalize.js";
import type { PreparedTool } from "../../tools/prepare.js";
import { render } from "../../tools/render.js";
import { isToolError, type ToolContext } from "../../tools/tool.js";

type Meta = Record<string, unknown>;

export interface ToolRequest {
  /** Tells that the client cancelled. */
  signal: AbortSignal;
  /** The request's `_meta`. */
  meta: Meta;
  sendNotification(notification: ServerNotification): Promise<void>;
  /** Sends a log message, if the level that the client asked for lets it through. */
  logWarning(data: unknown): Promise<void>;
}

export interface ToolServerOptions {
  name: string;
  version: string;
  tools: ReadonlyMap<string, PreparedTool>;
  /** What a tool is given. */
  contextOf(request: ToolRequest): ToolContext;
  /** What the client is told of a thrown error. A `ToolError` passes verbatim without it. */
  formatError(thrown: unknown): string;
  /** The `_meta` of a successful result. `input` is the validated one. */
  resultMeta?(tool: PreparedTool, input: unknown, context: ToolContext): Meta | undefined;
}

export const answerList = ({ tools }: ToolServerOptions): { tools: McpTool[] } => ({
  tools: [...tools.values()].map(describe),
});

function describe({ name, definition, readOnly, idempotent }: PreparedTool): McpTool {
  const { description, input_schema } = definition as BetaTool;
  const inputSchema = input_schema as McpTool["inputSchema"];
  const annotations = { ...(readOnly && { readOnlyHint: true }), ...(idempotent && { idempotentHint: true }) };
  return { name, description, inputSchema, ...((readOnly || idempotent) && { annotations }) };
}

export async function answerCall(
  options: ToolServerOptions,
  params: { name: string; arguments?: unknown; _meta?: Meta },
  request: Omit<ToolRequest, "meta">,
): Promise<CallToolResult> {
  const tool = options.tools.get(params.name);
  if (!tool) return failure(`There is no tool named "${params.name}".`);
  const context = options.contextOf({ ...request, meta: params._meta ?? {} });
  try {
    const parsed = await tool.parse(params.arguments ?? {});
    if (parsed.problem !== undefined) return failure(`Invalid input for ${tool.name}:\n${parsed.problem}`);
    context.signal.throwIfAborted();
    const content = toContent(render(await tool.run(parsed.value, context)), false);
    const meta = options.resultMeta?.(tool, parsed.value, context);
    return { content, ...(meta && { _meta: meta }) };
  } catch (error) {
    return failure(isToolError(error) ? render(error.content) : options.formatError(error));
  }
}

const failure = (content: ResultContent): CallToolResult => ({ content: toContent(content, true), isError: true });

function toContent(content: ResultContent, isError: boolean): ContentBlock[] {
  const normalized = normalizeResult(content, isError);
  return typeof normalized === "string" ? [{ type: "text", text: normalized }] : normalized.map(toBlock);
}

/** MCP has no documents, search results or images by URL, so those go as text. */
function toBlock(block: Exclude<ResultContent, string>[number]): ContentBlock {
  if (block.type === "text") return { type: "text", text: block.text };
  if (block.type === "image" && block.source.type === "base64") {
    return { type: "image", data: block.source.data, mimeType: block.source.media_type };
  }
  if (block.type === "document" && block.source.type === "text") return { type: "text", text: block.source.data };
  if (block.type === "document" && block.source.type === "base64") {
    const { data, media_type } = block.source;
    return { type: "resource", resource: { uri: "tool-result:document", mimeType: media_type, blob: data } };
  }
  return { type: "text", text: JSON.stringify(block) };
}
