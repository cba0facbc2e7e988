// Makes a server of version 1 of the MCP SDK from prepared tools, for `mcpServer` and the Agent SDK adapter.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import {
  CallToolRequestSchema,
  ListToolsRequestSchema,
  SetLevelRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { answerCall, answerList, type ToolServerOptions } from "./tool-handlers.js";

/** Serves tools over MCP, with their JSON Schemas unchanged and their arguments validated. */
export function toolServer(options: ToolServerOptions): McpServer {
  const mcp = new McpServer(
    { name: options.name, version: options.version },
    { capabilities: { tools: {}, logging: {} } },
  );
  // registerTool would take only zod, and would rewrite the schema.
  mcp.server.setRequestHandler(ListToolsRequestSchema, () => answerList(options));
  // The SDK's own way to log heeds the level, but does not send on the stream of the request.
  let level = "debug";
  mcp.server.setRequestHandler(SetLevelRequestSchema, ({ params }) => ((level = params.level), {}));
  mcp.server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal, sendNotification }) =>
    answerCall(options, params, {
      signal,
      sendNotification,
      async logWarning(data) {
        if (!["debug", "info", "notice", "warning"].includes(level)) return;
        await sendNotification({ method: "notifications/message", params: { level: "warning", data } });
      },
    }),
  );
  return mcp;
}
