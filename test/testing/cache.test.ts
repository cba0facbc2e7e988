import { fakeApi } from "fuseloop/testing";
import { describe, expect, it } from "vitest";
import { ask, assistant, call, marker, result, text, user } from "./support.js";

const tokens = (count: number, extra: object = {}) => text("abcd".repeat(count), extra);
const first = { system: [tokens(600, marker())], messages: [user([tokens(100)])], ...marker() };
const plus = (...messages: object[]) => ({ ...first, messages: [...first.messages, ...messages] });

/** The last request's tokens: read, written, uncached. */
async function bill(...requests: object[]): Promise<unknown[]> {
  const { client } = fakeApi(() => "ok");
  for (const request of requests.slice(0, -1)) await ask(client, request);
  const { usage } = await ask(client, requests.at(-1));
  return [usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens];
}

describe("the prompt cache", () => {
  it.each<[string, object, number[]]>([
    ["reads the prefix and writes what is new", plus(assistant([tokens(10)]), user([tokens(5)])), [700, 15, 0]],
    ["bills what follows the last marker in full", { ...first, cache_control: undefined }, [600, 0, 100]],
    ["is not used without a marker", { system: [tokens(600)], messages: first.messages }, [0, 0, 700]],
    ["loses what follows an edit", { ...first, messages: [user([tokens(99)])] }, [600, 99, 0]],
    ["loses messages to a new tool_choice", { ...first, tool_choice: { type: "none" } }, [600, 100, 0]],
    ["loses everything to another model", { ...first, model: "claude-opus-5-6" }, [0, 700, 0]],
    ["looks back 20 positions", plus(user(Array(19).fill(tokens(1)))), [700, 19, 0]],
    ["looks no further", plus(user(Array(20).fill(tokens(1)))), [600, 120, 0]],
  ])("%s", async (_name, second, expected) => {
    expect(await bill(first, second)).toEqual(expected);
  });

  it("takes a run of calls, or of results, as one position", async () => {
    const ids = Array.from({ length: 30 }, (_, index) => `c${index}`);
    const second = plus(assistant(ids.map((id) => call(id))), user(ids.map((id) => result(id))));
    expect(await bill(first, second)).toEqual([700, 90, 0]);
  });

  it("skips a prefix under the minimum", async () => {
    const short = { messages: [user([tokens(511)])], ...marker() };
    expect(await bill(short, short)).toEqual([0, 0, 511]);
    const { usage } = await ask(fakeApi(["ok"], { minCacheTokens: 100 }).client, short);
    expect(usage.cache_creation_input_tokens).toBe(511);
  });

  it("splits writes by lifetime", async () => {
    const { usage } = await ask(fakeApi(["ok"]).client, { ...first, system: [tokens(600, marker("1h"))] });
    expect(usage.cache_creation).toEqual({ ephemeral_1h_input_tokens: 600, ephemeral_5m_input_tokens: 100 });
  });
});
