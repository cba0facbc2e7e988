// Real agent runs, reduced to hashes, are played as scripts to count the repeat fuse's false stops.
import { runAgent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { describe, expect, test } from "vitest";
import { hasData, readData } from "./data.js";

/** The replies between one user message and the next. A user message resets the fuse, so each is a run of its own. */
function stretchesOf(steps) {
  const stretches = [[]];
  for (const step of steps) {
    if (step.calls?.length > 0) stretches.at(-1).push(step.calls);
    else if ("userChars" in step) stretches.push([]);
  }
  return stretches.filter((replies) => replies.length > 0);
}

async function playStretch(replies) {
  const recorded = new Map();
  const script = replies.map((calls) => ({
    calls: calls.map((call) => {
      const id = `call_${recorded.size}`;
      recorded.set(id, call);
      return { id, name: call.name, input: { hash: call.input } };
    }),
  }));
  let calls = 0;
  function run(_input, { callId }) {
    const { result, isError } = recorded.get(callId);
    calls++;
    if (isError) throw new Error(result);
    return result;
  }
  const names = new Set(replies.flat().map(({ name }) => name));
  const tools = [...names].map((name) => tool({ name, description: name, input: { type: "object" }, run }));
  const { client } = fakeApi([...script, "Done."], { keepRequests: false });
  const limits = { turns: Infinity };
  const result = await runAgent({ model: "claude-sonnet-5-6", prompt: "Do the task.", client, tools, limits });
  const warned = JSON.stringify(result.messages).includes("Repeating it again will stop the run");
  return { status: result.status, warned, calls };
}

async function playRun({ steps }) {
  const played = [];
  for (const replies of stretchesOf(steps)) played.push(await playStretch(replies));
  return {
    stops: played.map(({ status }) => status).filter((status) => status !== "done"),
    warned: played.some(({ warned }) => warned),
    calls: played.reduce((sum, { calls }) => sum + calls, 0),
  };
}

const callsIn = ({ steps }) => steps.flatMap(({ calls = [] }) => calls).length;

function tally(outcomes) {
  const warned = outcomes.filter((outcome) => outcome.warned).length;
  const stopped = outcomes.filter((outcome) => outcome.stops.length > 0).length;
  return `${outcomes.length} (${warned} warned, ${stopped} stopped)`;
}

describe.skipIf(!hasData)("run shapes (need FUSELOOP_TEST_DATA)", () => {
  test.each(readData("run-shapes"))("no solved run in $file is stopped", async ({ file, runs }) => {
    const outcomes = [];
    for (const run of runs) outcomes.push(await playRun(run));
    const solved = outcomes.filter((_, index) => runs[index].solved);
    const unsolved = outcomes.filter((_, index) => !runs[index].solved);
    process.stdout.write(`${file}: solved runs ${tally(solved)}, unsolved runs ${tally(unsolved)}\n`);

    expect(solved.length).toBeGreaterThan(0);
    expect(solved.flatMap(({ stops }) => stops)).toEqual([]);
    expect(solved.map(({ calls }) => calls)).toEqual(runs.filter((run) => run.solved).map(callsIn));
    expect(unsolved.flatMap(({ stops }) => stops).filter((status) => status !== "stuck")).toEqual([]);
  });

  test("a shape that does loop is warned and stopped, so the count above can tell", async () => {
    const steps = Array.from({ length: 6 }, () => ({ calls: [{ name: "look", input: "a", result: "b" }] }));
    expect(await playRun({ steps })).toEqual({ stops: ["stuck"], warned: true, calls: 4 });
  });
});
