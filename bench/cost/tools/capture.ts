// Writes servers.json: starts each server on stdio, and keeps only its list of tools. No tool is called.
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

/** Some servers do not start with these unset. */
const PLACEHOLDERS = { SLACK_BOT_TOKEN: "none", SLACK_TEAM_ID: "none", GOOGLE_MAPS_API_KEY: "none" };
const QUIET = { DO_NOT_TRACK: "1", CI: "1", CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" };
const SERVERS: Record<string, [name: string, bin: string, ...args: string[]]> = {
  files: ["@modelcontextprotocol/server-filesystem", "mcp-server-filesystem", "."],
  memory: ["@modelcontextprotocol/server-memory", "mcp-server-memory"],
  github: ["@modelcontextprotocol/server-github", "mcp-server-github"],
  slack: ["@modelcontextprotocol/server-slack", "mcp-server-slack"],
  maps: ["@modelcontextprotocol/server-google-maps", "mcp-server-google-maps"],
  playwright: ["@playwright/mcp", "playwright-mcp"],
  notion: ["@notionhq/notion-mcp-server", "notion-mcp-server"],
  devtools: ["chrome-devtools-mcp", "chrome-devtools-mcp", "--no-usage-statistics", "--no-performance-crux"],
};

if (!process.argv[2]) throw new Error("Give the folder in which the servers are installed.");
const folder = resolve(process.argv[2]);
const servers: string[] = [];
for (const [id, [name, bin, ...args]] of Object.entries(SERVERS)) {
  const { version, license } = JSON.parse(readFileSync(join(folder, "node_modules", name, "package.json"), "utf8"));
  const client = new Client({ name: "capture", version: "1" });
  const env = { ...PLACEHOLDERS, ...QUIET, HOME: folder };
  const command = join(folder, "node_modules/.bin", bin);
  await client.connect(new StdioClientTransport({ command, args, cwd: folder, env, stderr: "ignore" }));
  const { tools } = await client.listTools();
  await client.close();
  const lines = tools.map(({ name, description, inputSchema }) => JSON.stringify({ name, description, inputSchema }));
  const about = JSON.stringify({ id, package: name, version, license }).slice(0, -1);
  servers.push(`${about},"tools":[\n${lines.join(",\n")}\n]}`);
}
writeFileSync(join(import.meta.dirname, "servers.json"), `[\n${servers.join(",\n")}\n]\n`);
