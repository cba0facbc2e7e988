import type Anthropic from "@anthropic-ai/sdk";
import type { FakeRequest } from "fuseloop/testing";
import { vi } from "vitest";

export type Event = Anthropic.Beta.BetaRawMessageStreamEvent;

export const MODEL = "claude-sonnet-5-6";

export const user = (content: unknown) => ({ role: "user", content });
export const assistant = (content: unknown) => ({ role: "assistant", content });
export const text = (words: string, extra: object = {}) => ({ type: "text", text: words, ...extra });
export const call = (id: string, extra: object = {}) => ({ type: "tool_use", id, name: "look", input: {}, ...extra });
export const result = (id: string, extra: object = {}) => ({
  type: "tool_result",
  tool_use_id: id,
  content: "ok",
  ...extra,
});
export const tool = (name: string, extra: object = {}) => ({ name, input_schema: { type: "object" }, ...extra });
export const marker = (ttl?: string) => ({ cache_control: { type: "ephemeral", ttl } });

/** Loosely typed, since many tests send what the SDK's types forbid. */
export function params(fields: object = {}): FakeRequest & { stream: true } {
  return { model: MODEL, max_tokens: 100, messages: [user("Hi")], stream: true, ...fields } as never;
}

export function ask(client: Anthropic, fields: object = {}): Promise<Anthropic.Beta.BetaMessage> {
  return client.beta.messages.create({ ...params(fields), stream: false });
}

/** Reads a stream to its end or its error. */
export async function drain(stream: PromiseLike<AsyncIterable<Event>>): Promise<{ events: Event[]; error?: Error }> {
  const events: Event[] = [];
  try {
    for await (const event of await stream) events.push(event);
    return { events };
  } catch (error) {
    return { events, error: error as Error };
  }
}

/** Runs `work` on fake timers, a second at a time, so that the fake can answer in between. */
export async function onFastClock<T>(work: () => Promise<T>): Promise<T> {
  vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] });
  const state = { isSettled: false };
  const outcome = work();
  const settle = () => (state.isSettled = true);
  outcome.then(settle, settle);
  while (!state.isSettled) await vi.advanceTimersByTimeAsync(1000);
  vi.useRealTimers();
  return outcome;
}
