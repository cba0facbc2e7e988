// Bundled by web.test.ts. It may use nothing of Node's.
import Anthropic from "@anthropic-ai/sdk";
import { compactor, memoryStore, runAgent, tool } from "fuseloop";
import { z } from "zod";
import { z as z3 } from "zod/v3";

export async function main(baseURL) {
  const run = ({ n }) => `page ${n} `.repeat(400);
  const tools = [
    tool({ name: "read", description: "Reads.", input: z.object({ n: z.number() }), readOnly: true, run }),
    tool({ name: "skim", description: "Skims.", input: z3.object({ n: z3.number() }), run }),
    tool({ name: "print", description: "Prints.", input: { type: "object" }, needsApproval: true, run }),
  ];
  const agent = {
    model: "claude-sonnet-5-6",
    client: new Anthropic({ apiKey: "dummy-key", baseURL }),
    tools,
    session: memoryStore().session("web"),
    compactor: compactor({ maxTokens: 6000 }),
    output: z.object({ pages: z.number() }),
  };
  const paused = await runAgent({ ...agent, prompt: "Read, then print." });
  const { status, output } = await runAgent({ ...agent, approvals: { [paused.pending[0].callId]: true } });
  const log = await agent.session.read();
  return {
    nodeGlobals: ["process", "Buffer", "require", "global", "setImmediate"].filter((name) => name in globalThis),
    statuses: [paused.status, status],
    output,
    outcomes: log.flatMap((entry) => (entry.type === "tool_finished" ? entry.outcome : [])),
    summary: log.find((entry) => entry.type === "context_compacted")?.summary,
  };
}
