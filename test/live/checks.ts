import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import { memoryStore, runAgent, tool, type AgentOptions, type Client, type Entry, type Session } from "fuseloop";
import { z } from "zod";
import { blocksOf, isThinking } from "../../src/messages/messages.js";
import type { Request } from "../../src/model/request.js";

export const PROMPT = "Look up the code of locker 7, and tell me the code in digits.";
const PUZZLE = `My locker's number is the sum of the primes between 40 and 75, modulo 37. Work it out with care, then look
up its code, and tell me the code in digits.`;

/** One check's session, with a tool whose answer the model cannot guess. */
export class Probe {
  readonly code = String(randomInt(100_000, 1_000_000));
  readonly requests: Request[] = [];
  readonly model: string;
  lookups = 0;
  readonly #session: Session = memoryStore().session("live");
  readonly #client: Client;

  constructor(client: Client, model: string) {
    this.model = model;
    this.#client = client;
  }

  agent({ needsApproval = false } = {}): Pick<
    AgentOptions,
    "model" | "client" | "session" | "tools" | "limits" | "modelInfo"
  > {
    const create: Client["beta"]["messages"]["create"] = (request, options) => {
      this.requests.push(request);
      return this.#client.beta.messages.create(request, options);
    };
    const lookup = tool({
      name: "lookup",
      description: "Call to get the code of a locker.",
      input: z.object({ locker: z.number() }),
      needsApproval,
      run: () => (this.lookups++, this.code),
    });
    return {
      model: this.model,
      client: { beta: { messages: { create } } },
      session: this.#session,
      tools: [lookup],
      limits: { turns: 4, retries: 2, runMs: 120_000 },
      modelInfo: { maxOutput: 2048 },
    };
  }

  async logged<Type extends Entry["type"]>(type: Type): Promise<Extract<Entry, { type: Type }>[]> {
    return (await this.#session.read()).filter((entry): entry is Extract<Entry, { type: Type }> => entry.type === type);
  }

  /** The loop mends some rejections by itself, which must not make a check pass. */
  async expectAnswer(result: { status: string; text: string; reason?: string }, answer = result.text): Promise<void> {
    assert(result.status === "done", `The run ended as ${result.status}. ${result.reason ?? ""}`);
    const rejection = (await this.logged("reply_discarded")).find(({ reason }) => /^4(?!08|09|29)\d\d /.test(reason));
    assert(!rejection, `The API rejected a request: ${rejection?.reason}`);
    assert(answer.includes(this.code), `The answer lacks the tool's result, ${this.code}: ${JSON.stringify(answer)}`);
  }
}

/** Long enough for any model's cache, and new each time, so that no earlier run has cached it. */
export function longSystemPrompt(): string {
  const lockers = Array.from({ length: 480 }, (_, n) => `Locker ${n + 1} is in row ${(n % 9) + 1}, on floor ${n % 4}.`);
  return [`You mind the lockers of site ${randomUUID()}.`, ...lockers].join("\n");
}

/** Each throws if it fails, and otherwise says what it saw. */
export const CHECKS: Record<string, (probe: Probe) => Promise<string>> = {
  async thinking(probe) {
    const request: AgentOptions["request"] = probe.model.includes("haiku-4-5")
      ? { thinking: { type: "enabled", budget_tokens: 1024 } }
      : { thinking: { type: "adaptive" }, output_config: { effort: "high" } };
    await probe.expectAnswer(await runAgent({ ...probe.agent(), prompt: PUZZLE, request }));
    const sent = probe.requests.at(-1)?.messages.flatMap(blocksOf) ?? [];
    assert(sent.some(isThinking), "No thinking was sent back. The model may have skipped it.");
    return "signed thinking went back with a tool's result";
  },

  async output(probe) {
    const output = z.object({ locker: z.number().int(), code: z.string() });
    const result = await runAgent({ ...probe.agent(), prompt: PROMPT, output });
    await probe.expectAnswer(result, result.status === "done" ? result.output.code : "");
    return "the answer matched its schema";
  },

  async cache(probe) {
    await probe.expectAnswer(await runAgent({ ...probe.agent(), system: longSystemPrompt(), prompt: PROMPT }));
    const [first, second] = await probe.logged("reply_received");
    const [written, read] = [first?.usage.cacheWriteTokens ?? 0, second?.usage.cacheReadTokens ?? 0];
    const seen = `turn 1 wrote ${written} tokens, and turn 2 read ${read}`;
    assert(written > 0 && read >= written, `The cache missed: ${seen}.`);
    return seen;
  },

  async resume(probe) {
    const agent = probe.agent({ needsApproval: true });
    const first = await runAgent({ ...agent, prompt: PROMPT });
    assert(first.status === "paused" && probe.lookups === 0, `The run did not pause: it ended as ${first.status}.`);
    const approvals = Object.fromEntries(first.pending.map(({ callId }) => [callId, true]));
    await probe.expectAnswer(await runAgent({ ...agent, approvals }));
    return "a paused call was approved, and the run went on from its log";
  },

  async compaction(probe) {
    const agent = { ...probe.agent(), system: longSystemPrompt() };
    await probe.expectAnswer(await runAgent({ ...agent, prompt: PROMPT }));
    await probe.expectAnswer(await runAgent({ ...agent, compact: true, prompt: "Tell me that code again." }));
    const summary = (await probe.logged("summary_received")).at(-1);
    assert(summary && !summary.problem, `There was no usable summary. ${summary?.problem ?? ""}`);
    assert(summary.usage.cacheReadTokens > 0, "The request for a summary missed the cache.");
    return `the summary read ${summary.usage.cacheReadTokens} cached tokens, and the run went on from it`;
  },

  async threads(probe) {
    await probe.expectAnswer(await runAgent({ ...probe.agent(), prompt: PROMPT, threads: true }));
    assert(probe.requests.at(-1)?.thread?.type === "continue", "The last request uploaded the whole history.");
    return "only the new message was uploaded";
  },
};
