// Compiled and run against the installed package. Each @ts-expect-error fails the check if a type decays to `any`.
import assert from "node:assert/strict";
import { runAgent, subagent, tool, type ToolContext } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { z } from "zod";

const model = "claude-sonnet-5-6";

const balance = tool({
  name: "balance",
  description: "Call for the balance of an account.",
  input: z.object({ account: z.string(), days: z.number().default(30) }),
  run: (input, { context }: ToolContext<{ tenant: string }>) => {
    // @ts-expect-error `days` is a number
    input.days satisfies string;
    return `${context.tenant}/${input.account.toUpperCase()}/${input.days.toFixed()}`;
  },
});

const api = fakeApi([
  { calls: [{ name: "balance", input: { account: 7 } }] },
  { calls: [{ name: "balance", input: { account: "main" } }] },
  { calls: [{ name: "final_answer", input: { debtor: "acme", owes: 42 } }] },
]);
const seen: unknown[] = [];

const result = await runAgent({
  model,
  client: api.client,
  prompt: "Who owes what?",
  tools: [balance],
  context: { tenant: "acme" },
  output: z.object({ debtor: z.string(), owes: z.number() }),
  hooks: {
    afterTool({ name, outcome, content, context }) {
      // @ts-expect-error `tenant` is a string
      context.tenant satisfies number;
      if (name === "balance") seen.push(outcome === "ok" ? content : `refused for ${context.tenant}`);
    },
  },
});

// @ts-expect-error only a run that is done has an output
void result.output;
assert(result.status === "done");
// @ts-expect-error `owes` is a number
result.output.owes satisfies string;

assert.deepEqual(seen, ["refused for acme", "acme/MAIN/30"]);
assert.match(JSON.stringify(api.requests[0]?.tools), /"account":\{"type":"string"\}/);
console.log(`${result.output.debtor} owes ${result.output.owes.toFixed()}`);

export function neverCalled(): void {
  // @ts-expect-error the tool needs a context with a tenant
  void runAgent({ model, tools: [balance], context: { user: 1 } });
  // @ts-expect-error the tool needs a context
  void runAgent({ model, tools: [balance] });

  const hooks = { beforeStop: ({ output }: { output: number }) => void output };
  const clerk = subagent({ name: "clerk", description: "Adds up.", tools: [balance], output: z.number(), hooks });
  void runAgent({ model, tools: [clerk], context: { tenant: "acme" } });
  // @ts-expect-error the subagent's tool needs a context with a tenant
  void runAgent({ model, tools: [clerk], context: { user: 1 } });
}
