// Repeats are judged by a call's real result and its tool's word on polling, however the call ran.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { workspace } from "fuseloop/node";
import { describe, expect, onTestFinished, test } from "vitest";
import { blocks, calls, play, playFast, spyTool, text, wait } from "../support.js";

const ROUNDS = 9;

/** Text follows the call, so that a read-only one starts before its reply is whole. */
const slowCall = (name, index, input = {}) => ({
  content: [{ type: "tool_use", id: `call_${index}`, name, input }, text("One moment.")],
  pace: { blockMs: 5 },
});

describe.each([
  ["in order", {}],
  ["started early", { readOnly: true }],
  ["after an approval", { needsApproval: true }],
  ["in the background", { background: true }],
  ["in the background, read-only", { background: true, readOnly: true }],
])("the same call over and over, %s,", (_, flags) => {
  async function repeat(moreFlags, answer) {
    let [asked, answered] = [0, 0];
    const queue = spyTool("queue", { ...flags, ...moreFlags }, () => wait(100).then(() => answer(++answered)));
    function script(request) {
      if (JSON.stringify(request.messages.at(-1)).includes("Started in the background")) return "Waiting.";
      return asked < ROUNDS ? slowCall("queue", asked++) : "Done.";
    }
    const { result } = await playFast(script, { tools: [queue], onApproval: () => true });
    return { status: result.status, answered };
  }

  test("goes on while its results differ", async () => {
    expect(await repeat({}, (n) => `${"item ".repeat(n)}left`)).toEqual({ status: "done", answered: ROUNDS });
  });

  test("is stopped when they do not", async () => {
    expect(await repeat({}, () => "Empty.")).toMatchObject({ status: "stuck" });
  });

  test.each([
    ["true", true],
    ["a function", () => true],
  ])("goes on if `repeatable` is %s", async (_, repeatable) => {
    expect(await repeat({ repeatable }, () => "Empty.")).toEqual({ status: "done", answered: ROUNDS });
  });
});

test("a model may wait on a quiet command of the workspace", async () => {
  const directory = mkdtempSync(join(tmpdir(), "fuseloop-poll-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  function script(_request, { index }) {
    if (index === 0)
      return calls({ name: "bash", id: "build", input: { command: "sleep 60", run_in_background: true } });
    return index <= ROUNDS ? slowCall("bash_output", index, { id: "build", wait_ms: 5 }) : "Still building.";
  }
  const { result } = await play(script, { plugins: [workspace(directory)] });
  expect(blocks(result, "tool_result").filter((block) => block.is_error)).toEqual([]);
  expect(result.status).toBe("done");
});
