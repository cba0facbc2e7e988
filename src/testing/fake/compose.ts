// Builds a complete API message from a scripted reply.
import { type Block, isThinking, type WireMessage } from "../wire/blocks.js";
import { isObject, parseJson } from "../wire/json.js";
import type { PromptCache } from "./cache.js";
import type { AcceptedRequest } from "./check-request.js";
import type { Meter } from "./meter.js";
import { usageOf } from "./server-work.js";
import { type Binding, bindingAfter, showsThinking, sign } from "./thinking.js";
import type { FakeMessage } from "./types.js";

export interface ComposedReply {
  message: WireMessage;
  rawJson: Map<Block, string>;
}

/** Turns scripted replies into API messages, with ids, signatures and usage. */
export class Composer {
  readonly #meter: Meter;
  readonly #cache: PromptCache;
  #messages = 0;
  #calls = 0;

  constructor(meter: Meter, cache: PromptCache) {
    this.#meter = meter;
    this.#cache = cache;
  }

  compose(reply: FakeMessage, { request, prefixes, binding }: AcceptedRequest, startedAt: number): ComposedReply {
    const rawJson = new Map<Block, string>();
    const content = reply.content ? (structuredClone(reply.content) as Block[]) : shorthandBlocks(reply, rawJson);
    const calls = content.filter(({ type }) => type === "tool_use");
    const taken = new Set([...request.blocks.map(({ block }) => block.id), ...calls.map(({ id }) => id)]);
    for (const call of calls) call.id ??= this.#callId(taken);
    this.#signThinking(content, binding, !reply.content && !showsThinking(request));
    const setupTokens = prefixes[prefixes.length - request.blocks.length - 1]?.tokens ?? 0;
    const simulated = usageOf(content, this.#meter, setupTokens, () => this.#cache.bill(prefixes, startedAt));
    // Scripted counters stand for the whole reply, so no simulated pass is billed beside them.
    if (reply.usage) delete simulated.iterations;
    const message = {
      id: `msg_fake_${++this.#messages}`,
      type: "message",
      role: "assistant",
      model: request.model,
      content,
      stop_reason: reply.stopReason ?? (calls.length > 0 ? "tool_use" : "end_turn"),
      stop_sequence: null,
      stop_details: reply.stopDetails ?? null,
      container: reply.container ?? null,
      usage: { ...simulated, ...reply.usage },
    };
    return { message, rawJson };
  }

  /** A history from another fake has ids of the same form, which are skipped. */
  #callId(taken: Set<unknown>): string {
    for (;;) {
      const id = `toolu_fake_${++this.#calls}`;
      if (!taken.has(id)) return id;
    }
  }

  #signThinking(content: Block[], first: Binding, isHidden: boolean): void {
    let binding = first;
    for (const block of content.filter(isThinking)) {
      if (isHidden && block.thinking) {
        const signature = `${sign("", binding)}~${this.#meter({ ...block }).tokens}`;
        Object.assign(block, { thinking: "", signature });
      }
      if (block.type === "thinking") block.signature ??= sign((block.thinking ??= ""), binding);
      binding = bindingAfter(block, binding, this.#meter);
    }
  }
}

function shorthandBlocks({ thinking, text, calls = [] }: FakeMessage, rawJson: Map<Block, string>): Block[] {
  const blocks: Block[] = [];
  if (thinking !== undefined) blocks.push({ type: "thinking", thinking });
  if (text !== undefined) blocks.push({ type: "text", text });
  for (const { id, name, input = {}, json } of calls) {
    const block: Block = { type: "tool_use", id, name, input };
    blocks.push(block);
    if (json === undefined) continue;
    const parsed = parseJson(json);
    block.input = isObject(parsed) ? parsed : {};
    rawJson.set(block, json);
  }
  return blocks;
}
