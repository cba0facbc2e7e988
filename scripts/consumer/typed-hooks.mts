// Only compiled. Each @ts-expect-error fails the check if a type decays to `any`.
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { isCallOf, runAgent, subagent, tool, type Plugin, type ToolContext } from "fuseloop";
import type { Block, Compacted, CompactionJob, Compactor, CompactorOptions, LimitName, ResultContent } from "fuseloop";
import { notes, projectFiles, workspace } from "fuseloop/node";
import { z } from "zod";

const description = "A tool.";
const input = z.object({ target: z.enum(["live", "staging"]) });
const deploy = tool({ name: "deploy", description, input, run: (_, _context: ToolContext<{ tenant: string }>) => {} });
const ask = tool({ name: "ask", description, input: z.object({ question: z.string() }), answer: z.string() });
const clerk = subagent({ name: "clerk", description });
const inputSchema = { type: "object", properties: { page: { type: "number" } }, required: ["page"] } as const;
const turn = betaTool({ name: "turn", description, inputSchema, run: () => "" });

const guard: Plugin<{ tenant: string }> = {
  hooks: {
    beforeTool(call) {
      if (isCallOf(ask, call)) return { deny: call.input.question };
      if (isCallOf(clerk, call)) return { deny: call.input.prompt };
      if (isCallOf(turn, call)) return { deny: call.input.page.toFixed() };
      // @ts-expect-error the call may be of any tool
      void call.input.target;
      // @ts-expect-error a name is no tool
      isCallOf("deploy", call);
      if (!isCallOf(deploy, call)) return;
      // @ts-expect-error the field is misspelt
      void call.input.targt;
      // @ts-expect-error there is no such target
      void (call.input.target === "prod");
      return { ask: `${call.context.tenant} deploys to ${call.input.target}.` };
    },
    afterTool(call) {
      if (isCallOf(deploy, call)) return { content: `${call.input.target}: ${call.outcome}` };
    },
  },
};

const redacted = (content: ResultContent): ResultContent => (typeof content === "string" ? "" : content.slice(1));
const hasImage = (content: Block[]): boolean => content.some(({ type }) => type === "image");
export const screening: Plugin = {
  hooks: {
    beforePrompt: ({ content }) => (hasImage(content) ? { deny: "No images." } : undefined),
    afterTool: ({ content }) => ({ content: redacted(content) }),
  },
};

export const keepingLast = ({ maxTokens }: CompactorOptions): Compactor => ({
  maxTokens,
  compact: ({ messages }: CompactionJob): Compacted => ({ messages: messages.slice(-2) }),
});
// @ts-expect-error a compactor returns messages
export const empty: Compacted = { summary: "" };
// @ts-expect-error there is no such limit
export const limit: LimitName = "minutes";
export const readers = () => workspace(".").tools.filter((one) => one.readOnly);

export async function neverCalled(): Promise<void> {
  const plugins = [guard, notes("work"), await projectFiles(".")];
  void runAgent({ model: "claude-sonnet-5-6", tools: [deploy], plugins, context: { tenant: "acme" } });
  // @ts-expect-error the plugin needs a context with a tenant
  void runAgent({ model: "claude-sonnet-5-6", plugins, context: { user: 1 } });
}
