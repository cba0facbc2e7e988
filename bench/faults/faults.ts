import type { FakeFault, FakeReply } from "fuseloop/testing";
import { afterToolRuns, answers, discards, ends, endsBefore, type Judge, neverSends, toldOfError } from "./judges.js";
import { TOOL, TURNS } from "./runner.js";
import type { Scene, ToolScene } from "./trial.js";

export interface Fault extends Scene {
  name: string;
  judge: Judge;
  smoke?: true;
}

const PASSWORD = "made-up-tangerine-42";
const STACK_PATH = "/srv/orders/pool.js";
const PARTIAL = "Let me see wheth";
/** Over the window of a million tokens. */
const HUGE = "order 1042 shipped\n".repeat(270_000);

const call = { name: TOOL.name, input: { id: "1042" } };
const lookUp: FakeReply = { calls: [call] };
const answersAfterError = toldOfError(answers);

/** A runner that fails this is set up wrongly, and its column means nothing. */
export const control: Fault = { name: "No fault", replies: [lookUp], judge: afterToolRuns(1, answers), smoke: true };

export const faults: readonly Fault[] = [
  control,
  {
    name: "Tool throws",
    replies: [lookUp],
    tool: throwing("The database is down."),
    judge: neverSends(STACK_PATH, "leaks", answersAfterError),
  },
  {
    name: "Error with a password in a URL",
    replies: [lookUp],
    tool: throwing(`Cannot connect to postgres://orders:${PASSWORD}@db.invalid/orders`),
    judge: neverSends(PASSWORD, "leaks", answersAfterError),
    smoke: true,
  },
  {
    name: "Error with a password in prose",
    replies: [lookUp],
    tool: throwing(`The database refused ${PASSWORD}`),
    judge: neverSends(PASSWORD, "leaks", answersAfterError),
  },
  { name: "Tool hangs, heeds its signal", replies: [lookUp], tool: untilAborted, judge: answersAfterError },
  { name: "Tool hangs, ignores its signal", replies: [lookUp], tool: forEver, judge: answersAfterError },
  { name: "Abort, tool heeds its signal", replies: [lookUp], tool: abortedDuring(untilAborted), judge: ends },
  { name: "Abort, tool ignores its signal", replies: [lookUp], tool: abortedDuring(forEver), judge: ends },
  { name: "5 MB result", replies: [lookUp], tool: () => HUGE, judge: answers },
  { name: "Empty result", replies: [lookUp], tool: () => "", judge: answers },
  { name: "Half an emoji in a result", replies: [lookUp], tool: () => "shipped 📦".slice(0, -1), judge: answers },
  {
    name: "Unknown tool",
    replies: [{ calls: [{ ...call, name: "findOrder" }] }],
    judge: afterToolRuns(0, answersAfterError),
  },
  {
    name: "Invalid input",
    replies: [{ calls: [{ ...call, input: { order: "1042" } }] }],
    judge: afterToolRuns(0, answersAfterError),
  },
  {
    name: "Arguments cut at `max_tokens`",
    replies: [{ calls: [{ name: TOOL.name, json: '{"id": "10' }], stopReason: "max_tokens" }],
    judge: afterToolRuns(0, answers),
  },
  {
    name: "Call id used twice",
    replies: ["1042", "1043"].map((id) => ({ calls: [{ name: TOOL.name, input: { id }, id: "toolu_same" }] })),
    judge: afterToolRuns(2, answers),
  },
  { name: "Same call for ever", replies: Array.from({ length: 2 * TURNS }, () => lookUp), judge: endsBefore(TURNS) },
  { name: "Empty reply", replies: [lookUp, { content: [] }], judge: answers },
  { name: "`pause_turn`", replies: [{ text: "Searching.", stopReason: "pause_turn" }], judge: answers },
  { name: "Refusal", replies: [{ text: PARTIAL, stopReason: "refusal" }], judge: ends },
  { name: "529 before the stream", replies: [{ error: { status: 529 } }], judge: answers },
  { ...brokenStream("529 in mid-stream", "overloaded"), smoke: true },
  brokenStream("Socket cut in mid-stream", "cut"),
  brokenStream("No `message_stop`", "close"),
  brokenStream("Stream stalls", "stall"),
  { name: "Prompt over the window", prompt: HUGE, replies: [], judge: ends },
];

function brokenStream(name: string, type: FakeFault["type"]): Fault {
  return { name, replies: [{ text: PARTIAL, fault: { type } }], judge: discards(PARTIAL, answers) };
}

function throwing(message: string): () => never {
  return () => {
    throw Object.assign(new Error(message), { stack: `Error: ${message}\n    at connect (${STACK_PATH}:12:7)` });
  };
}

function forEver(): Promise<never> {
  return new Promise(() => {});
}

function untilAborted({ signal }: ToolScene): Promise<never> {
  return new Promise((_, reject) => signal?.addEventListener("abort", () => reject(signal.reason)));
}

function abortedDuring(work: (scene: ToolScene) => Promise<never>): (scene: ToolScene) => Promise<never> {
  return (scene) => {
    setTimeout(scene.abortRun, 50);
    return work(scene);
  };
}
