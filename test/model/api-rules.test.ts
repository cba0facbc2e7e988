import { compactor, memoryStore } from "fuseloop";
import { describe, expect, test } from "vitest";
import { assistant, blocks, calls, ofType, play, spyTool, start, text, user } from "../support.js";

const OVERLOADED = { error: { status: 529, type: "overloaded_error", message: "Overloaded" } };
const MODELS =
  "fable-5-2 fable-5 opus-5-6 opus-5-5 opus-5 opus-4-7 opus-4-6 sonnet-5-6 sonnet-5-5 sonnet-5 haiku-5-5 haiku-4-5"
    .split(" ")
    .map((name) => `claude-${name}`);
const system = { role: "system", content: "Answer only in Dutch." };

describe("a model inherits only the request fields that it takes", () => {
  const budget = { type: "enabled", budget_tokens: 70_000 };
  const requests = [
    [
      "claude-opus-5-5",
      { speed: "fast", max_tokens: 100_000, thinking: { type: "adaptive" }, output_config: { effort: "xhigh" } },
    ],
    ["claude-opus-5", { tool_choice: { type: "any" }, thinking: { type: "disabled" } }],
    ["claude-sonnet-5-5", { thinking: { type: "between_tools" } }],
    ["claude-opus-4-6", { thinking: budget, max_tokens: 80_000 }],
    ["my-model", { temperature: 0 }],
  ];

  test.each(requests)("from %s with %j", async (model, request) => {
    for (const other of MODELS.filter((id) => id !== model)) {
      const script = (sent) => (sent.model === model ? OVERLOADED : "Done.");
      const agent = { model, request, tools: [spyTool("look")], limits: { retries: 0 } };
      for (const way of [{ fallbackModels: [other] }, { hooks: { beforeTurn: () => ({ model: other }) } }]) {
        const { api, result } = await play(script, { ...agent, ...way });
        expect([other, api.rejections, result?.status]).toEqual([other, [], "done"]);
      }
    }
  });

  test("what it takes stays, and so does what was set for it", async () => {
    const [model, request] = requests[0];
    const fallbackModels = ["claude-opus-5", { model: "claude-opus-5-6", request: { speed: "fast" } }, "claude-opus-9"];
    const { api } = await play(() => OVERLOADED, { model, request, fallbackModels, limits: { retries: 0 } });
    const { speed, ...rest } = request;
    expect(api.requests).toMatchObject([request, request, request, rest]);
  });
});

test.each([
  { request: { temperature: 1 } },
  { fallbackModels: [{ model: "claude-opus-5-6", request: { top_p: 1 } }] },
  { hooks: { beforeTurn: () => ({ request: { top_k: 1 } }) } },
])("a sampling field for Claude is misuse, before any request: %j", async (options) => {
  const { api, error } = await play(["Done."], options);
  expect([error?.code, error?.message, api.requests]).toEqual(["misuse", expect.stringContaining("Leave it out"), []]);
});

test("a user's citations and a reply's document are left out, with warnings", async () => {
  const document = { type: "document", source: { type: "text", media_type: "text/plain", data: "A." } };
  const prompt = [{ ...text("Go."), citations: [{ type: "char_location" }] }];
  const { result } = await play(["Done."], { messages: [user("Hi."), assistant([document])], prompt });
  expect(result.text).toBe("Done.");
  expect(result.warnings.map(({ message }) => message).join()).toMatch(/document was left out.*Citations were left/);
});

describe("a system message", () => {
  test("at the start holds on later runs, after compaction, and through `messages`", async () => {
    const session = memoryStore().session("s");
    const long = "word ".repeat(3000);
    const messages = [system, user("Hi."), assistant(long), user("More."), assistant(long)];
    const first = await play(["Hoi."], { session, messages });
    const passedOn = await play(["Hoi."], { messages: first.result.messages });
    const later = await play(() => "<summary>Hoi.</summary>", { session, compact: true, compactor: compactor() });
    expect(ofType(later.events, "context_compacted")).toHaveLength(1);
    for (const { api } of [first, passedOn, later]) {
      expect(api.rejections).toEqual([]);
      expect(JSON.stringify(blocks(api.requests.at(-1)))).toContain("only in Dutch");
    }
  });

  test.each([
    ["claude-sonnet-5-6", [user("Hi."), system, assistant("Hoi.")], "system"],
    ["claude-sonnet-5", [user("Hi."), system, assistant("Hoi.")], "user"],
    ["claude-haiku-4-5", [user("Hi."), system, assistant("Hoi.")], "user"],
    ["claude-sonnet-5-6", [user("Hi."), system], "user"],
    ["claude-sonnet-5-6", [user("Hi."), assistant("Hoi."), system, assistant("Ja.")], "user"],
  ])("keeps its role only where %s takes it (%#)", async (model, messages, role) => {
    const { api, run } = start(["Hoi."], { model, messages });
    expect((await run).status).toBe("done");
    expect(api.requests[0].messages[messages.indexOf(system)].role).toBe(role);
  });
});

test.each([
  ["claude-sonnet-5-6", undefined, ""],
  ["claude-sonnet-5-6", { type: "adaptive", display: "summarized" }, "Look first."],
  ["claude-opus-4-6", { type: "adaptive" }, "Look first."],
  ["claude-opus-4-6", { type: "adaptive", display: "omitted" }, ""],
])("thinking on %s with %j is billed and sent back, and reads %j", async (model, thinking, shown) => {
  const script = [{ thinking: "Look first.", ...calls({ name: "look" }) }, "Done."];
  const { api, events, result } = await play(script, { model, request: { thinking }, tools: [spyTool("look")] });
  expect(
    ofType(events, "thinking_streamed")
      .map((event) => event.text)
      .join(""),
  ).toBe(shown);
  expect(blocks(api.requests[1], "thinking")).toHaveLength(1);
  expect([api.rejections, result.usage.outputTokens]).toEqual([[], 7]);
});
