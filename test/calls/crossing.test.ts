// How a call ran changes nothing about what is said of it. Every pair of traits goes through pauses, compactions,
// rewinds and crashes, and each request on the way is compared with the ledger that the tools keep.
import { isDeepStrictEqual } from "node:util";
import { compactor } from "fuseloop";
import { describe, expect, test } from "vitest";
import { blocks, gate, spyTool } from "../support.js";
import { ASKED, EDITED, listedIn, toldOf } from "./told.js";
import { RECALL, repeatedly, ROWS, WAIT_FOR_TASKS, World } from "./world.js";

const FIRST = { prompt: "Settle the order.", promptId: "first" };
const SECOND = { prompt: "How is it going?", promptId: "second" };
const AROUND_A_PAUSE = ["pay", "confirm", "ship"];
const TABLE = ROWS.map((row) => [row.label, row]);
/** The pairs that change what waits, or where. All of them, in six more modes, would double the time. */
const KEPT_TABLE = TABLE.filter(
  ([label]) => !label.includes("+") || /(edited|answered).*inSubagent|background.*edited/.test(label),
);

const idsOf = (calls) => calls.map(({ callId }) => callId).sort();

/** Nobody declined anything, so each call ran once, with the input that was approved. */
function expectAllRan({ row, ledger }) {
  const input = row.decision?.input ? EDITED : ASKED;
  const expected = row.decision === false ? [] : ["pay", "ship"].map((name) => ({ name, input }));
  expect(ledger.filter(({ name }) => name !== "confirm")).toMatchObject(expected);
}

/** Each way for a waiting call to end. It plays the first prompt and the second. */
const PAUSES = {
  async "decided on the spot"(world) {
    world.plan(["pay", "ship"], world.row.inSubagent ? [WAIT_FOR_TASKS, RECALL] : []);
    await world.run("first run", { ...FIRST, ...world.onTheSpot });
    expectAllRan(world);
    await world.run("second prompt", SECOND);
  },

  async "decided in a later run"(world) {
    await pause(world);
    await world.runToEnd("resumed", world.decide(world.result.pending));
    expectAllRan(world);
    await world.run("second prompt", SECOND);
  },

  async "decided along with a new prompt"(world) {
    await pause(world);
    const before = [...world.ledger];
    const decisions = world.decide(world.result.pending);
    // A new prompt ends a paused subagent, so the answers that come with it reach nobody.
    if (world.row.inSubagent) world.ledger = before;
    await world.runToEnd("second prompt", { ...SECOND, ...decisions });
  },

  async "declined by a new prompt"(world) {
    await pause(world);
    const before = [...world.ledger];
    await world.run("second prompt", SECOND);
    expect(world.ledger).toEqual(before);
  },
};

const KEPT_BY = {
  "a prompt": { ...SECOND, whenPaused: "keep" },
  "a notification": { notification: "It is 07:00.", promptId: SECOND.promptId },
};

async function decideKept(world, kept) {
  await world.runToEnd("decided", world.decide(kept));
  const approved = kept.filter((call) => world.onTheSpot.onApproval(call) !== false);
  expect(idsOf(world.ledger)).toEqual(expect.arrayContaining(idsOf(approved)));
}

async function withdrawKept(world, kept) {
  const ids = world.row.inSubagent ? ["clerk_1"] : idsOf(kept);
  const reply = { calls: ids.map((id) => ({ name: "stop_task", input: { id } })) };
  world.script[world.row.inSubagent ? "main" : "worker"] = [reply];
  await dropKept(world, "keep");
}

async function dropKept(world, whenPaused) {
  const before = [...world.ledger];
  expect((await world.run("dropped", { prompt: "Forget it.", whenPaused })).status).toBe("done");
  expect(world.ledger).toEqual(before);
}

/** Each way for a kept call to end. */
const AFTER_KEEPING = {
  decided: decideKept,
  withdrawn: withdrawKept,
  "declined by a later prompt": (world) => dropKept(world),
};

async function keepAndEnd(world, message, ending) {
  await pause(world);
  const [{ pending }, before] = [world.result, [...world.ledger]];
  expect(await world.run("kept", message)).toMatchObject({ status: "paused", text: "Done.", pending });
  expect(world.ledger).toEqual(before);
  await AFTER_KEEPING[ending](world, pending);
  checkRanOnce(world, ending);
}

for (const [by, message] of Object.entries(KEPT_BY))
  for (const ending of Object.keys(AFTER_KEEPING))
    PAUSES[`kept by ${by}, then ${ending}`] = (world) => keepAndEnd(world, message, ending);

async function pause(world) {
  world.plan(AROUND_A_PAUSE);
  expect((await world.run("first run", FIRST)).status).toBe("paused");
}

async function compactAndRecall(world, stage, options = {}) {
  if (!world.row.inSubagent) world.script.worker = [RECALL];
  await compact(world, stage, options);
}

async function compact(world, stage, options = {}) {
  const { compactions } = await world.runToEnd(stage, { prompt: "Sum it up.", compact: true, ...options });
  expect(compactions, `compactions when ${stage}`).toBe(1);
}

/** Every call belongs to the first prompt, even one that ran along with the second. */
async function rewind(world, stage, before) {
  const { sideEffects } = await world.session.rewind({ before });
  const takenBack = before === "first" ? world.ledger.splice(0) : [];
  const acted = takenBack.filter(({ name }) => world.hasSideEffects(name));
  for (const { callId, name, input, outcome } of sideEffects) {
    const isTrue = acted.some((act) => isDeepStrictEqual(act, { callId, name, input, outcome }));
    // A question that is still open may have been acted on by whoever was asked.
    const isOpenQuestion = world.row.isAnswered && world.result.status === "paused" && outcome === "unknown";
    if (isTrue || isOpenQuestion) continue;
    const stays = idsOf(world.ledger).includes(callId);
    const what = stays ? "which stays in the history" : `as ${outcome} with ${JSON.stringify(input)}, which is untrue`;
    world.fault(stage, `sideEffects has ${callId}, ${what}`);
  }
  for (const id of idsOf(acted)) if (!idsOf(sideEffects).includes(id)) world.fault(stage, `sideEffects lacks ${id}`);
}

/** What may happen to a conversation afterwards. Each gets a fork of its own. */
const LATER = {
  async "compacted twice"(world) {
    await compact(world, "compacted");
    await compactAndRecall(world, "compacted twice");
  },

  async "handed over as messages"(world) {
    const handOver = () => ({ session: undefined, messages: world.result.messages, ...world.onTheSpot });
    await compactAndRecall(world, "handed over", handOver());
    await compact(world, "handed over twice", handOver());
  },

  async "rewound to the second prompt"(world, stage) {
    await rewind(world, stage, "second");
    await world.runToEnd(stage, SECOND);
    await compactAndRecall(world, "rewound, then compacted");
  },

  async "rewound to the first prompt"(world, stage) {
    await rewind(world, stage, "first");
    await world.run(stage, FIRST);
    expect(world.ledger).toEqual([]);
  },
};

function checkRanOnce(world, stage, mayRerun = () => false) {
  const ids = idsOf(world.ledger.filter(({ name }) => world.hasSideEffects(name)));
  for (const id of ids.filter((id, index) => ids.indexOf(id) < index && !mayRerun(id)))
    world.fault(stage, `${id} ran twice`);
}

describe.each(Object.keys(PAUSES))("%s", (mode) => {
  test.each(mode.startsWith("kept") ? KEPT_TABLE : TABLE)("%s", async (_, row) => {
    const world = new World(row);
    await PAUSES[mode](world);
    for (const [stage, goOn] of Object.entries(LATER)) {
      const fork = await world.fork();
      await goOn(fork, stage);
      checkRanOnce(fork, stage);
    }
    expect(world.faults.length, `${world.faults.join("\n")}\n`).toBe(0);
  });
});

describe("rewound while paused", () => {
  test.each(TABLE)("%s", async (_, row) => {
    const world = new World(row);
    await pause(world);
    await LATER["rewound to the first prompt"](world, "rewound");
    expect(world.faults.length, `${world.faults.join("\n")}\n`).toBe(0);
  });
});

describe("compacted in the middle of a run", () => {
  test.each(TABLE)("%s", async (_, row) => {
    const look = spyTool("look", { readOnly: true });
    const world = new World(row, undefined, { tools: [look], compactor: compactor({ maxTokens: 8000 }) });
    let page = 0;
    const ramble = () => ({
      text: "I am still reading. ".repeat(600),
      calls: [{ name: "look", input: { page: page++ } }],
      pace: { chunkChars: 100_000 },
    });
    const untilSummary = (count) => repeatedly(() => world.summaries < count && ramble());
    const tasks = gate();
    world.tasksMayEnd = tasks.opened;
    let afterFirst;
    const endTasks = repeatedly((request) => void ((afterFirst = request), tasks.open()));
    world.plan(["pay", "ship"], [untilSummary(1), endTasks, WAIT_FOR_TASKS, untilSummary(2), RECALL]);
    await world.run("compacted", { ...FIRST, ...world.onTheSpot });

    expectAllRan(world);
    expect(world.summaries).toBe(2);
    const isStillShown = blocks(afterFirst, "tool_use").some(({ id }) => id === "pay_1");
    expect(isStillShown && !row.flags.keep, "the call has left the context").toBe(false);
    for (const { callId } of row.flags.background ? world.ledger : [])
      for (const { form, outcome } of toldOf(afterFirst, callId).statements)
        if (outcome !== "running") world.fault("compacted", `${callId} still runs, and a ${form} says ${outcome}`);
    expect(listedIn(afterFirst).filter((line) => line.running && "ok" in line)).toEqual([]);
    expect(world.faults.length, `${world.faults.join("\n")}\n`).toBe(0);
  });
});

/** The world as a crash after the last of `entries` leaves it. A call is taken to act as soon as its start is stored. */
async function crash(world, entries) {
  const fork = await world.fork(entries.at(-1).seq);
  const has = (id, isWanted) => entries.some((entry) => entry.callId === id && isWanted(entry));
  const hasEnded = (id) => has(id, ({ outcome, background }) => outcome && !background);
  const hasStarted = (id) => has(id, ({ type }) => type === "tool_started");
  fork.ledger = world.ledger.filter(({ callId }) => hasStarted(callId) || hasEnded(callId));
  fork.cutOff = new Set(idsOf(fork.ledger).filter((id) => !hasEnded(id)));
  return fork;
}

describe("after a crash", () => {
  test.each(TABLE)("%s", async (_, row) => {
    const world = new World(row);
    world.plan(["pay", "ship"]);
    await world.run("first run", { ...FIRST, ...world.onTheSpot });
    const entries = await world.session.read();
    const reply = entries.findIndex(({ content }) => content?.some?.(({ id }) => id === "pay_1"));
    const startsEarly = row.isSlow && !row.isAnswered && !row.flags.background && !row.flags.needsApproval;
    expect(!startsEarly || entries.findIndex(({ callId }) => callId === "pay_1") < reply, "an early start").toBe(true);

    const points = entries.filter(({ seq, callId, taskId }) => seq === reply || (seq > reply && (callId ?? taskId)));
    for (const { seq, type, callId = "" } of points) {
      const where = `crash after ${type} ${callId}`.trim();
      const resumed = await crash(world, entries.slice(0, seq + 1));
      const { cutOff } = resumed;
      const mayRerun = row.flags.idempotent || row.flags.readOnly;
      // A call that runs again has a result after all.
      if (mayRerun) resumed.cutOff = new Set();
      await resumed.run(`${where}, resumed`, resumed.onTheSpot);
      await compact(resumed, `${where}, resumed and compacted`);
      checkRanOnce(resumed, where, (id) => mayRerun && cutOff.has(id));

      const prompted = await crash(world, entries.slice(0, seq + 1));
      const before = prompted.ledger.length;
      await prompted.run(`${where}, new prompt`, { ...SECOND, ...prompted.onTheSpot });
      for (const act of prompted.ledger.slice(before)) world.fault(where, `${act.callId} ran under a new prompt`);
      await compact(prompted, `${where}, new prompt and compacted`);
    }
    expect(world.faults.length, `${world.faults.join("\n")}\n`).toBe(0);
  });
});
