import { expect, test } from "vitest";

// The report of the public types cannot tell a value from a type.
test.each([
  ["fuseloop", "AgentError ToolError compactor createStore isCallOf memoryStore runAgent subagent tool"],
  ["fuseloop/node", "checkpoints fileStore notes permissions printProgress projectFiles terminalApprovals workspace"],
  ["fuseloop/testing", "fakeApi record replay storeConformance"],
  ["fuseloop/ui", "chatHandler"],
  ["fuseloop/compare", "assertPassMark compare formatReport"],
  ["fuseloop/claude-agent-sdk", "runWithClaudeAgentSdk"],
  ["fuseloop/mcp", "connectMcp mcpServer"],
  ["fuseloop/postgres", "postgresStore"],
  ["fuseloop/sqlite", "sqliteStore"],
  ["fuseloop/temporal", "agentActivities agentClient"],
  ["fuseloop/temporal/workflow", "fuseloopSession"],
])("%s exports %s", async (entry, names) => {
  expect(Object.keys(await import(entry)).sort()).toEqual(names.split(" "));
});
