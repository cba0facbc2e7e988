// Makes the server of `mcpServer` with the version of the MCP SDK that was asked for, or that is installed.
import type { CallToolResult, ListToolsResult } from "@modelcontextprotocol/server";
import { misuse } from "../../util/errors.js";
import { ignoreIfMissing } from "./sdk.js";
import type { DefaultServer, ServerV2 } from "./server-types.js";
import { answerCall, answerList, type ToolServerOptions } from "./tool-handlers.js";

/** Version 1 comes first, so that installing version 2 does not change what an existing program gets. */
export async function createServer(
  sdk: 1 | 2 | undefined,
  options: ToolServerOptions,
): Promise<DefaultServer | ServerV2> {
  const server = (sdk !== 2 && (await createVersion1(options))) || (sdk !== 1 && (await createVersion2(options)));
  if (server) return server;
  throw misuse(`mcpServer needs the MCP SDK. Run: npm install @modelcontextprotocol/${sdk === 1 ? "sdk" : "server"}`);
}

async function createVersion1(options: ToolServerOptions): Promise<DefaultServer | undefined> {
  try {
    return (await import("./tool-server.js")).toolServer(options);
  } catch (error) {
    return ignoreIfMissing(error);
  }
}

async function createVersion2(options: ToolServerOptions): Promise<ServerV2 | undefined> {
  try {
    const { McpServer } = await import("@modelcontextprotocol/server");
    const mcp = new McpServer({ name: options.name, version: options.version }, { capabilities: { logging: {} } });
    mcp.server.registerCapabilities({ tools: {} });
    mcp.server.setRequestHandler("tools/list", () => answerList(options) as ListToolsResult);
    mcp.server.setRequestHandler(
      "tools/call",
      ({ params }, { mcpReq }) =>
        answerCall(options, params, {
          signal: mcpReq.signal,
          sendNotification: mcpReq.notify,
          logWarning: (data) => mcpReq.log("warning", data),
        }) as Promise<CallToolResult>,
    );
    return mcp;
  } catch (error) {
    return ignoreIfMissing(error);
  }
}
