// One rule says what a rewind takes back: for the history, the state, stored results and the files alike.
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { memoryStore } from "fuseloop";
import { checkpoints } from "fuseloop/node";
import { describe, expect, onTestFinished, test } from "vitest";
import { blocks, calls, play, spyTool } from "../support.js";

/** Each plays a prompt on one session. Its text is also its id. */
function chat(options) {
  const session = options.session ?? memoryStore().session("s");
  const say = async (prompt, replies, more) =>
    (await play(replies, { ...options, session, prompt, promptId: prompt, ...more })).result;
  return { session, say };
}

const sign = spyTool("sign", { needsApproval: true });

describe.each([
  ["was answered", ["Hello."], {}],
  ["was refused", [{ text: "No.", stopReason: "refusal" }], {}],
  ["failed", [{ error: { status: 401 } }], {}],
  ["met a limit", [calls("look")], { limits: { turns: 1 } }],
  ["paused", [calls("sign")], {}],
])("when the prompt before %s,", (_, replies, options) => {
  const tools = [sign, spyTool("look")];

  test("a rewind takes back what beforePrompt stored for the rewound prompt", async () => {
    const beforePrompt = ({ content, state }) => void state.set(content[0].text, true);
    const { session, say } = chat({ tools, hooks: { beforePrompt } });
    const { state } = await say("one", replies, options);
    await say("two", ["Fine."]);
    await session.rewind({ before: "two" });
    expect((await say("three", ["Fine."])).state).toEqual({ ...state, three: true });
  });

  test("a retry of the prompt that replaced a rewound one gets the same messages", async () => {
    const { session, say } = chat({ tools });
    await say("one", replies, options);
    await say("two", ["Fine."]);
    await session.rewind({ before: "two" });
    const { messages } = await say("three", ["Good."]);
    await say("four", ["Bye."]);
    expect((await say("three", [])).messages).toEqual(messages);
  });
});

test.each([
  ["in order", {}],
  ["in the background", { background: true }],
])("after an undo, the files are those that the history shows as written %s", async (_, flags) => {
  const root = mkdtempSync(join(tmpdir(), "fuseloop-undo-"));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const directory = join(root, "work");
  mkdirSync(directory);
  const touch = spyTool("touch", { ...flags, needsApproval: ({ file }) => file === "early" }, ({ file }) =>
    writeFileSync(join(directory, file), "x"),
  );
  const touching = (file) => calls({ name: "touch", id: file, input: { file } });
  const session = memoryStore().session("s");
  const history = checkpoints({ directory, gitDir: join(root, "shadow"), session });
  const { say } = chat({ session, tools: [touch], plugins: [history] });

  await say("one", [touching("early")]);
  // The model lets a task end before it makes the next call, so that no snapshot holds the work of both.
  const script = [touching("late")];
  const hasEnded = (request) => !flags.background || JSON.stringify(request).includes("Task early");
  await say("two", (request) => (hasEnded(request) && script.shift()) || "Fine.", { approvals: { early: true } });
  expect(readdirSync(directory).sort()).toEqual(["early", "late"]);
  await history.rewind({ before: "two" });
  const { sideEffects } = await session.rewind({ before: "two" });

  const results = blocks(await say("three", () => "Fine."), "tool_result");
  const written = results.filter((block) => !block.is_error).map((block) => block.tool_use_id);
  expect({ written, onDisk: readdirSync(directory), undone: sideEffects.map(({ callId }) => callId) }).toEqual({
    written: ["early"],
    onDisk: ["early"],
    undone: ["late"],
  });
});
