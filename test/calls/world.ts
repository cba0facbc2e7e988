// Tools that keep a ledger of what they did, and a scripted model that calls them. told.ts compares the two sides.
import { setImmediate } from "node:timers/promises";
import { memoryStore, runAgent, subagent, tool } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { z } from "zod";
import { MODEL } from "../support.js";
import { ASKED, EDITED, isStillRunning, outputOf, untruthsIn } from "./told.js";

/** Each way in which a call can run: its tool's flags, what a person decides, and where the tool is. */
const TRAITS = {
  readOnly: { flags: { readOnly: true } },
  parallel: { flags: { parallel: true } },
  idempotent: { flags: { idempotent: true } },
  background: { flags: { background: true } },
  keep: { flags: { keep: true } },
  repeatable: { flags: { repeatable: () => true } },
  deferred: { flags: { deferred: true } },
  approved: { flags: { needsApproval: true }, decision: true },
  denied: { flags: { needsApproval: true }, decision: false },
  edited: { flags: { needsApproval: true }, decision: { allow: true, input: EDITED } },
  answered: { isAnswered: true },
  inSubagent: { inSubagent: true },
};

const TRIPLES = [
  ["background", "keep", "edited"],
  ["background", "idempotent", "edited"],
  ["background", "readOnly", "keep"],
  ["background", "edited", "inSubagent"],
  ["readOnly", "keep", "edited"],
];

function toRow(names) {
  const traits = names.map((name) => TRAITS[name]);
  const flags = Object.assign({}, ...traits.map((trait) => trait.flags));
  const row = Object.assign({}, ...traits, { flags, label: names.join(" + ") || "no flag" });
  const isPossible = traits.filter((trait) => "decision" in trait).length < 2 && !(row.isAnswered && flags.background);
  if (!isPossible) return [];
  // Only a read-only call can start while its reply streams.
  return flags.readOnly ? [row, { ...row, isSlow: true, label: `${row.label}, slow stream` }] : [row];
}

const NAMES = Object.keys(TRAITS);
const PAIRS = NAMES.flatMap((first, index) => NAMES.slice(index + 1).map((second) => [first, second]));
export const ROWS = [[], ...NAMES.map((name) => [name]), ...PAIRS, ...TRIPLES].flatMap(toRow);

const INPUT = { type: "object", properties: { cents: { type: "number" } }, required: ["cents"] };
const CLERK = "You are the clerk.";
const WHOLE = { chunkChars: 100_000 };

export const RECALL = {
  calls: [{ id: "pay_1" }, { id: "ship_1" }, {}].map((input) => ({ name: "recall", input })),
  pace: WHOLE,
};

/** A step of a script that is repeated for as long as `reply` gives one. */
export const repeatedly = (reply) => ({ repeated: reply });
export const WAIT_FOR_TASKS = repeatedly((request) => isStillRunning(request) && "I will wait.");

/**
 * `pay` succeeds and `ship` fails, and both have the row's traits. `confirm` needs approval whatever the row, so that
 * any call can stand before a pause or behind one. The worker is the agent that has these tools.
 */
export class World {
  /** Each time that a tool really ran. */
  ledger = [];
  /** The calls that a crash cut off, whose outcome nobody can know. */
  cutOff = new Set();
  /** All that was untrue so far. */
  faults = [];
  /** The replies to come. "Done." follows the last. */
  script = { main: [], worker: [] };
  /** A background task ends once this has settled. */
  tasksMayEnd;
  summaries = 0;
  #heard = [];

  constructor(row, session = memoryStore().session("s"), options = {}) {
    this.row = row;
    this.session = session;
    this.api = fakeApi((request) => this.#reply(request), { keepRequests: false });
    const tools = [this.#tool("pay", row), this.#tool("ship", row), this.#tool("confirm", TRAITS.approved)];
    tools.push(...(options.tools ?? []));
    const clerk = row.inSubagent && subagent({ name: "clerk", description: "Settles orders.", system: CLERK, tools });
    this.agent = { model: MODEL, client: this.api.client, ...options, tools: clerk ? [clerk] : tools };
  }

  #tool(name, { flags, isAnswered }) {
    const run = async (input, { callId }) => {
      const result = this.#act({ callId, name, input });
      if (flags.background) await (this.tasksMayEnd ?? setImmediate());
      if (result instanceof Error) throw result;
      return result;
    };
    const how = isAnswered ? { answer: z.string() } : { run };
    return tool({ name, description: `Handles an order: ${name}.`, input: INPUT, ...flags, ...how });
  }

  #act({ callId, name, input }) {
    const act = { callId, name, input, outcome: name === "ship" ? "error" : "ok" };
    this.ledger.push(act);
    return act.outcome === "ok" ? outputOf(act) : new Error(outputOf(act));
  }

  #reply(request) {
    if (JSON.stringify(request.messages.at(-1)).includes("<summary>")) {
      this.summaries++;
      return "<summary>Nothing of note.</summary>";
    }
    const isWorker = !this.row.inSubagent || JSON.stringify(request.system ?? "").includes(CLERK);
    this.#heard.push({ request, isWorker, ranBefore: this.ledger.map(({ callId }) => callId) });
    const script = isWorker ? this.script.worker : this.script.main;
    for (; script[0]?.repeated; script.shift()) {
      const reply = script[0].repeated(request);
      if (reply) return reply;
    }
    return script.shift() ?? "Done.";
  }

  /** Scripts one reply that calls the named tools, and then the steps in `after`. */
  plan(names, after = []) {
    const { flags, isSlow } = this.row;
    const calls = names.map((name) => ({ type: "tool_use", id: `${name}_1`, name, input: ASKED }));
    const reply = { content: [...calls, { type: "text", text: "On it." }], pace: isSlow ? { blockMs: 1 } : WHOLE };
    const search = flags.deferred ? [{ calls: [{ name: "find_tools", input: { query: "pay ship" } }] }] : [];
    this.script = {
      main: [{ calls: [{ name: "clerk", id: "clerk_1", input: { prompt: "Settle it." } }] }],
      worker: [...search, reply, ...after],
    };
  }

  hasSideEffects = (name) => name === "confirm" || !this.row.flags.readOnly;

  /** The options of a run that decides as the calls come. */
  onTheSpot = {
    onApproval: ({ name }) => name === "confirm" || this.row.decision,
    onAnswer: (call) => this.#act(call),
  };

  /** The options of a later run that brings the decisions and answers. */
  decide(pending) {
    const reply = (needs, give) =>
      Object.fromEntries(pending.filter((call) => call.needs === needs).map((call) => [call.callId, give(call)]));
    return {
      approvals: reply(undefined, this.onTheSpot.onApproval),
      answers: reply("answer", this.onTheSpot.onAnswer),
    };
  }

  /** Runs the agent, and judges every request that it sends. */
  async run(stage, options) {
    this.result = await runAgent({ ...this.agent, session: this.session, ...options });
    const { status, reason } = this.result;
    const heard = this.#heard.splice(0);
    const last = status === "done" && heard.findLast(({ isWorker }) => isWorker);
    this.lastRequest = heard.at(-1)?.request;
    const faults = heard.flatMap((one) => untruthsIn(this, { ...one, isLast: one === last }));
    if (!["done", "paused"].includes(status)) faults.push(`the run ended as ${status}: ${reason}`);
    for (const fault of [...faults, ...this.api.rejections.splice(0)]) this.fault(stage, fault);
    return this.result;
  }

  /** Brings decisions and answers until nothing waits. */
  async runToEnd(stage, options) {
    let result = await this.run(stage, options);
    for (let pauses = 0; result.status === "paused" && pauses < 8; pauses++)
      result = await this.run(stage, this.decide(result.pending));
    if (result.status === "paused") this.fault(stage, "the run pauses for ever");
    return result;
  }

  fault(stage, what) {
    if (!this.faults.includes(`${stage}: ${what}`)) this.faults.push(`${stage}: ${what}`);
  }

  /** Goes on apart, from the log up to `at`. Faults still go to the same list. */
  async fork(at) {
    const session = await this.session.fork(crypto.randomUUID(), at === undefined ? {} : { at });
    return Object.assign(new World(this.row, session), {
      ledger: [...this.ledger],
      faults: this.faults,
      result: this.result,
    });
  }
}
