import { expect, test } from "vitest";
import { gate, ofType } from "../support.js";
import { ANSWER, EFFECTS, longTask, shortTask } from "./scripts.js";
import { useChildren } from "./spawn.js";
import { approve, callIds, expectSound, setStage } from "./stage.js";

const startChild = useChildren();
const RACERS = ["ann", "bob", "cem", "dia"];

/** The fake answers nobody until all racers but one were turned away, so every race is a real one. */
async function setRace(script) {
  let contested;
  const stage = await setStage((request) => contested.opened.then(() => script(request)));

  async function race(optionsOf) {
    contested = gate();
    const children = RACERS.map(() => startChild());
    let turnedAway = 0;
    for (const child of children) child.says("busy").then(() => ++turnedAway === RACERS.length - 1 && contested.open());
    await Promise.all(children.map((child) => child.says("ready")));
    const jobs = RACERS.map((name) => ({ ...stage.job, options: optionsOf(name), retryWhenBusy: true }));
    const reports = await Promise.all(children.map((child, index) => child.run(jobs[index])));
    expect(reports.filter(({ busy }) => busy > 0)).toHaveLength(RACERS.length - 1);
    return reports;
  }
  return { stage, race };
}

/** The log is whole runs laid end to end, each as one child saw it. */
function expectOneWriterAtATime(log, reports) {
  const runs = reports.map(({ entries }) => entries).filter(([first]) => first?.type === "run_started");
  expect(runs.sort(([a], [b]) => a.seq - b.seq).flat()).toEqual(log);
}

test("four processes that send one prompt, and then one approval, do the task once", async () => {
  const { stage, race } = await setRace(longTask);
  const prompted = await race(() => ({ prompt: "Ship it.", promptId: "request-1" }));
  for (const { result } of prompted) expect(result).toMatchObject({ status: "paused", pending: [{ name: "deploy" }] });
  expect(await stage.effects()).not.toContain("deploy_3_1");

  const approved = await race(() => ({ approvals: approve(prompted[0].result) }));
  for (const { result } of approved) expect(result).toMatchObject({ status: "done", text: ANSWER });

  const log = await stage.session.read();
  await expectSound(stage, [...prompted, ...approved]);
  expectOneWriterAtATime(log, [...prompted, ...approved]);
  expect((await stage.effects()).sort()).toEqual(EFFECTS.toSorted());
  expect(ofType(log, "message_added")).toHaveLength(1);
  expect(callIds(log, "approval_requested")).toEqual(["deploy_3_1"]);
  expect(callIds(log, "approval_decided")).toEqual(["deploy_3_1"]);
});

test("four processes with different prompts take turns, and each gets its own answer", async () => {
  const { stage, race } = await setRace(shortTask);
  const reports = await race((name) => ({ prompt: name, promptId: name }));
  expect(reports.map(({ result }) => result.text)).toEqual(RACERS.map((name) => `Did ${name}.`));

  await expectSound(stage, reports);
  expectOneWriterAtATime(await stage.session.read(), reports);
  expect((await stage.effects()).sort()).toEqual(RACERS);
  expect(stage.api.requests.at(-1).messages, "the last saw the others' work").toHaveLength(4 * RACERS.length - 1);
});

test.runIf(process.platform !== "win32")("a frozen writer keeps the session, which can still be read", async () => {
  const [writer, rival] = [startChild(), startChild()];
  const frozen = gate();
  const stage = await setStage((request, { index }) => {
    if (index === 0) frozen.open(writer.kill("SIGSTOP"));
    return shortTask(request);
  });
  const writing = writer.run({ ...stage.job, options: { prompt: "ann" } });
  await frozen.opened;

  const before = await stage.session.read();
  expect(before.map(({ type }) => type)).toContain("message_added");
  expect(await stage.session.info()).toMatchObject({ status: "unfinished" });
  expect(await rival.run({ ...stage.job, options: { prompt: "bob" } })).toMatchObject({ busy: 1, entries: [] });
  await expect(stage.session.delete()).rejects.toMatchObject({ code: "busy" });
  expect(await stage.session.read()).toEqual(before);

  writer.kill("SIGCONT");
  const report = await writing;
  expect(report.result).toMatchObject({ status: "done", text: "Did ann." });
  await expectSound(stage, [report]);
  expect(await stage.effects()).toEqual(["ann"]);
});
