// Fetches every page of an MCP server's list of tools.
import type { Client } from "@modelcontextprotocol/client";
import { withTimeout } from "../../guards/stop.js";
import { isObject } from "../../util/text.js";
import { ANY_RESULT, SETUP_MS } from "./link.js";

const MAX_PAGES = 1000;

/** A tool as the server lists it. Only its name has been checked. */
export type ListedTool = { name: string } & Record<string, unknown>;

export async function listTools(client: Client, signal: AbortSignal): Promise<ListedTool[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const pages: ListedTool[][] = [];
  const seen = new Set<string>();
  let cursor: string | undefined;
  while (pages.length < MAX_PAGES) {
    // The SDK's listTools rejects a whole page over one bad schema.
    const { tools, nextCursor } = await withTimeout(signal, SETUP_MS, ({ signal: pageSignal }) =>
      client.request({ method: "tools/list", params: { cursor } }, ANY_RESULT, { signal: pageSignal }),
    );
    if (!Array.isArray(tools) || !tools.every(isNamed)) throw new Error("Its list of tools is malformed.");
    // An empty cursor is a cursor. Some older servers end their list with one, and answer it with the first page again.
    if (cursor === "" && seen.has(nextCursor as string) && !hasNewName(tools, pages.flat())) return pages.flat();
    pages.push(tools);
    if (typeof nextCursor !== "string") return pages.flat();
    if (seen.has(nextCursor)) throw new Error("Its list of tools repeats a cursor, and so would never end.");
    seen.add((cursor = nextCursor));
  }
  throw new Error(`Its list of tools has more than ${MAX_PAGES} pages.`);
}

function hasNewName(tools: ListedTool[], earlier: ListedTool[]): boolean {
  const names = new Set(earlier.map(({ name }) => name));
  return tools.some(({ name }) => !names.has(name));
}

const isNamed = (tool: unknown): tool is ListedTool => isObject(tool) && typeof tool.name === "string";
