import { compactor } from "fuseloop";
import { describe, expect, test } from "vitest";
import { blocks, calls, ofType, play, spyTool, text } from "../support.js";
import { find, loadedIn, SERVER_SEARCH, serverSearch } from "../tools/deferred-support.js";

const catalogue = (count, words = 100) =>
  Array.from({ length: count }, (_, n) =>
    spyTool(`tool_number_${n}`, { description: "word ".repeat(words), deferred: true }),
  );
const names = (count) => Array.from({ length: count }, (_, n) => `tool_number_${n}`);
const read = () => spyTool("read", { readOnly: true }, () => "data ".repeat(1000));
const reads = (count) => Array.from({ length: count }, (_, n) => calls({ name: "read", input: { n } }));

/** Plays the replies in order, and answers any request for a summary. */
function summarizing(replies) {
  const left = [...replies];
  return ({ messages }) =>
    JSON.stringify(messages.at(-1)).includes("<summary>") ? "<summary>Work went on.</summary>" : left.shift();
}

test("the gauge counts a deferred tool only once it is loaded", async () => {
  const { events } = await play([find("tool_number_1"), "Done."], { tools: catalogue(50, 4000) });
  const gauged = ofType(events, "turn_started").map(({ contextTokens }) => contextTokens);
  const billed = ofType(events, "reply_received").map(({ contextTokens }) => contextTokens);
  expect(Math.max(gauged[0], billed[0])).toBeLessThan(2000);
  expect(billed[1]).toBeGreaterThan(5000);
  expect(gauged[1] / billed[1]).toBeGreaterThan(0.8);
  expect(gauged[1] / billed[1]).toBeLessThan(1.5);
});

describe.each([
  ["the built-in compactor", compactor({ maxTokens: 12_000 })],
  ["a compactor that keeps nothing", { maxTokens: 12_000, compact: () => ({ messages: [] }) }],
  [
    "a compactor that blanks every result",
    {
      maxTokens: 12_000,
      compact: ({ messages }) => ({
        messages: messages.map(({ role, content }) => ({
          role,
          content: content.map((block) => (block.type === "tool_result" ? { ...block, content: "Gone." } : block)),
        })),
      }),
    },
  ],
])("through %s", (_, chosen) => {
  const own = (flags) =>
    spyTool("find_tools", flags, () => names(6).map((tool_name) => ({ type: "tool_reference", tool_name })));
  test.each([
    ["find_tools", [], find(names(6).join())],
    [
      "the API's search",
      [SERVER_SEARCH],
      {
        content: [...serverSearch(...names(6)), { type: "tool_use", id: "r", name: "read", input: {} }],
        stopReason: "tool_use",
      },
    ],
    ["a `keep` search of the caller's", [own({ keep: true })], find("any")],
  ])("what %s loaded is in every later request, once", async (_search, search, first) => {
    const { api, result } = await play(summarizing([first, ...reads(24), "Done."]), {
      tools: [...search, read(), ...catalogue(120)],
      compactor: chosen,
    });
    expect(result).toMatchObject({ status: "done", warnings: [] });
    expect(result.compactions).toBeGreaterThan(1);
    for (const request of api.requests.slice(1)) expect(loadedIn(request).sort()).toEqual(names(6));
  });
});

describe("when not all loaded tools fit", () => {
  const options = () => ({ tools: [read(), ...catalogue(30, 600)], compactor: compactor({ maxTokens: 20_000 }) });

  test("those that were called stay, through several compactions", async () => {
    const script = [find(names(15).join()), calls("tool_number_0"), calls("tool_number_7"), ...reads(30), "Done."];
    const { result } = await play(summarizing(script), options());
    expect(result.status).toBe("done");
    expect(result.compactions).toBeGreaterThan(1);
    expect(loadedIn(result)).toEqual(expect.arrayContaining(["tool_number_0", "tool_number_7"]));
    expect(loadedIn(result).length).toBeLessThan(15);
  });

  test("a search that alone passes the trigger does not end the run", async () => {
    const { result } = await play(summarizing([find(names(30).join()), "Done."]), options());
    expect(result).toMatchObject({ status: "done", compactions: 1 });
    expect(loadedIn(result).length).toBeGreaterThan(0);
  });
});

test("a tool that was found twice is carried once", async () => {
  const tools = catalogue(2);
  const { messages } = (await play([find("tool_number_0"), find(names(2).join()), "Done."], { tools })).result;
  const forgetful = { compact: () => ({ messages: [] }) };
  const { result } = await play(["Done."], { tools, messages, compact: true, compactor: forgetful });
  expect(loadedIn(result).sort()).toEqual(names(2));
  expect(blocks(result, "text")).toContainEqual(text("Go."));
});

test("recalling a search loads its tools again", async () => {
  const search = calls({ name: "find_tools", id: "s", input: { query: "tool_number_1" } });
  const { result } = await play([search, calls({ name: "recall", input: { id: "s" } }), "Done."], {
    tools: catalogue(2),
  });
  expect(loadedIn(result)).toEqual(["tool_number_1", "tool_number_1"]);
  expect(result.warnings).toEqual([]);
});

test("a run that only compacts imported messages refers to no tool that it lacks", async () => {
  const first = await play([find("rare"), "Done."], { tools: [spyTool("rare", { deferred: true })] });
  const options = { messages: first.result.messages, prompt: undefined, compact: true };
  const { api, result } = await play(["<summary>A rare tool was found, and the task is done.</summary>"], options);
  expect(api.rejections).toEqual([]);
  expect(result.warnings.map(({ code }) => code)).toContain("tool_reference_dropped");
});
