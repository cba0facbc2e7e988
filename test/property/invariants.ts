import { AgentError } from "fuseloop";
import { expect } from "vitest";
import { listedIn } from "../calls/told.js";
import { blocksOf } from "./model.js";
import { VERY_SLOW_MS } from "./scenario.js";

export const ENDINGS = [
  "done",
  "stuck",
  "refused",
  "aborted",
  ...["turns", "usd", "runMs", "turnMs", "stallMs", "window", "maxTokens"].map((limit) => `limit: ${limit}`),
  ...["auth", "quota", "rejected", "unavailable", "hook"].map((code) => `error: ${code}`),
];

export function endingOf({ result, error }) {
  if (error) return `error: ${error instanceof AgentError ? error.code : error}`;
  return result.status === "limit" ? `limit: ${result.limit}` : result.status;
}

const ofType = (items, wanted) => items.filter(({ type }) => type === wanted);
export const unmarked = (value) =>
  JSON.parse(JSON.stringify(value, (key, field) => (key === "cache_control" ? undefined : field)));
const sideEffects = (toolRuns) => toolRuns.filter(({ flags }) => !flags.readOnly);
const finalResults = (events) => events.filter(({ outcome, background }) => outcome && !background);
const callIdsOf = (events) => events.map(({ callId }) => callId).sort();

/** The successful results of `keep` tools that the model had been told of when a history was compacted. */
export function keepResultsIn({ events, scenario }) {
  const keeps = ({ name }) =>
    Object.hasOwn(scenario.tools, name) && !scenario.tools[name].isAnswered && scenario.tools[name].flags.keep;
  const toldAt = (result) =>
    (result.type === "task_finished" ? events.find(({ taskId }) => taskId === result.callId) : result)?.seq;
  const results = finalResults(events).filter((result) => result.outcome === "ok" && keeps(result));
  return ofType(events, "context_compacted").flatMap((compaction, index, all) =>
    results
      .filter((result) => toldAt(result) < compaction.seq)
      .map((result) => ({ result, compaction, upToIt: all.slice(0, index + 1) })),
  );
}

/** Each takes what `play` saw. */
export const INVARIANTS = {
  "the fake refuses no request"({ rejections }) {
    expect(rejections).toEqual([]);
  },

  "the run ends with a typed status or an AgentError"(seen) {
    const { result, events, asked, scenario } = seen;
    expect(ENDINGS).toContain(endingOf(seen));
    // While afterRun works, it may fail, and a tool that ignores its signal may still warn.
    const mayFollow = scenario.hooks.afterRun ? ["after_run_failed", "odd"] : [];
    expect(events.findLast(({ code }) => !mayFollow.includes(code))).toMatchObject({
      type: "run_ended",
      status: result.status,
    });
    expect(result.turns).toBeLessThanOrEqual(Math.min(asked.length, scenario.options.limits.turns ?? 50));
    if (result.status === "done") expect(result.output).toEqual(scenario.output && { n: expect.any(Number) });
    else expect(result.reason).toMatch(/\w/);
    expect(result.reason ?? "").not.toContain("fakeApi");
  },

  "messages can be sent again"({ again }) {
    const accepted = Object.keys(again).map((way) => [way, { status: "done", rejections: [] }]);
    expect(again).toEqual(Object.fromEntries(accepted));
  },

  "between rewrites a request only grows at its end"({ asked }) {
    for (const [index, { request, rewrites }] of asked.entries()) {
      const earlier = asked[index - 1];
      if (earlier?.rewrites !== rewrites) continue;
      const [before, now] = [earlier.request, request].map(unmarked);
      expect(now.messages.slice(0, before.messages.length)).toEqual(before.messages);
      expect([now.system, now.tools]).toEqual([before.system, before.tools]);
    }
  },

  "the task and the pins are in every request, summaries included"({ asked, summaryRequests, scenario }) {
    const { prompt, pins = [] } = scenario.options;
    const task = typeof prompt === "string" ? prompt.toWellFormed() : prompt[0].text;
    for (const { system, messages } of [...asked.map(({ request }) => request), ...summaryRequests]) {
      expect(messages[0].content[0].text).toBe(task);
      for (const pin of pins) expect(JSON.stringify(system)).toContain(pin.toWellFormed());
    }
  },

  "a compaction lands below its trigger"({ events, scenario }) {
    for (const { tokensAfter } of ofType(events, "context_compacted")) {
      expect(tokensAfter).toBeLessThan(scenario.compactor?.maxTokens ?? 150_000);
    }
  },

  "side effects run at most once, in the model's order, and only for a whole reply that asks for tools"(seen) {
    const replies = ofType(seen.events, "reply_received").filter(({ stopReason }) =>
      ["tool_use", "end_turn"].includes(stopReason),
    );
    const wanted = ofType(blocksOf(replies), "tool_use").map(({ id }) => id);
    const effects = sideEffects(seen.toolRuns);
    const ran = effects.map(({ callId }) => callId);
    expect(new Set(ran).size).toBe(ran.length);
    expect(wanted).toEqual(expect.arrayContaining(ran));

    const placeOf = ({ callId }) => wanted.indexOf(callId);
    for (const [index, effect] of effects.entries()) {
      const overtakers = effects.slice(0, index).filter((earlier) => placeOf(earlier) > placeOf(effect));
      expect(overtakers.filter((other) => !(other.flags.parallel && effect.flags.parallel))).toEqual([]);
    }
  },

  "a tool without flags runs alone, and no tool starts after the end"({ toolRuns }) {
    const mayOverlap = ({ flags }) => flags.readOnly || flags.parallel;
    const isAwaited = ({ flags }) => !flags.background;
    const overlapping = toolRuns
      .filter(isAwaited)
      .flatMap((run) => (run.beside.some(isAwaited) ? [run, ...run.beside.filter(isAwaited)] : []));
    expect(overlapping.filter((run) => !mayOverlap(run))).toEqual([]);
    expect(toolRuns.filter(({ late }) => late)).toEqual([]);
  },

  "the model is told the truth about side effects"({ events, toolRuns, scenario }) {
    const ran = new Set(sideEffects(toolRuns).map(({ callId }) => callId));
    for (const { callId, name, outcome } of finalResults(events)) {
      const spec = Object.hasOwn(scenario.tools, name) && scenario.tools[name];
      if (!spec || spec.flags.readOnly || spec.isAnswered) continue;
      expect(ran.has(callId) ? ["ok", "error", "unknown"] : ["invalid", "denied", "not_run", "unknown"]).toContain(
        outcome,
      );
    }
  },

  "the list of side effects has only calls that ran, with their real input and outcome"({ asked, events }) {
    for (const { request, toolRuns } of asked) {
      for (const { tool, id, ok, running, input } of listedIn(request)) {
        if (id === undefined || id.startsWith("srvtoolu_") || ["stop_task", "final_answer"].includes(tool)) continue;
        const isAnswered = ofType(events, "answer_requested").some(({ callId }) => callId === id);
        if (isAnswered) continue;
        const run = sideEffects(toolRuns).find(({ callId }) => callId === id);
        const outcome = finalResults(events).findLast(({ callId }) => callId === id)?.outcome;
        expect(run, `${id} is listed, and was ${outcome}`).toMatchObject({ name: tool });
        if (input !== undefined) expect(JSON.parse(input), `the input of ${id}`).toEqual(run.input);
        if (running) expect([run.flags.background, ok]).toEqual([true, undefined]);
        else expect(ok, `${id} was ${outcome}`).toBe(outcome === "ok");
        if (ok) expect(run.succeeded, `${id} succeeded`).toBe(true);
      }
    }
  },

  "a call with side effects that ran is in every later request, as a call, a line or a count"({ asked, events }) {
    // These rewrites take a history back to before what the API would not accept.
    if (events.some(({ cause }) => cause === "refusal" || cause === "rejection")) return;
    for (const { request, toolRuns } of asked) {
      const lines = listedIn(request);
      const shown = [...lines, ...ofType(blocksOf(request.messages), "tool_use")].map(({ id }) => id);
      const gone = sideEffects(toolRuns).filter(({ callId }) => !shown.includes(callId));
      for (const name of new Set(gone.map((run) => run.name))) {
        const counted = lines.find(({ tool, earlierCalls }) => tool === name && earlierCalls)?.earlierCalls ?? 0;
        expect(counted, `earlier calls of ${name}`).toBeGreaterThanOrEqual(
          gone.filter((run) => run.name === name).length,
        );
      }
    }
  },

  "a `keep` result survives a compaction verbatim, or the model is told to recall it"(seen) {
    for (const { result, compaction, upToIt } of keepResultsIn(seen)) {
      const { callId, content } = result;
      if (typeof content !== "string") continue;
      const isWhole = blocksOf(compaction.messages).some((block) =>
        block.tool_use_id === callId
          ? block.content === content
          : block.text?.includes(`Task ${callId} (`) && block.text.includes(content),
      );
      const pointsToIt = ({ text, content }) =>
        String(text ?? content)
          .split("recall")
          .slice(1)
          .some((rest) => rest.split("\n")[0].includes(callId));
      const wasLeftOut = upToIt.some(({ messages }) => blocksOf(messages).some(pointsToIt));
      expect(isWhole || wasLeftOut, `the result of ${callId}`).toBe(true);
    }
  },

  "a call that needs approval runs only with it"({ toolRuns, verdicts }) {
    for (const { callId, input } of toolRuns.filter(({ flags }) => flags.needsApproval)) {
      const decisions = verdicts.filter((verdict) => verdict.name === "onApproval" && verdict.callId === callId);
      expect(decisions.map(({ word }) => word)).toBeOneOf([["allow"], ["slow"], ["edit"]]);
      if (decisions[0].word === "edit") expect(input).toEqual({ n: 8 });
    }
  },

  "every task gets one result, which the model has read before the run is done"({ events, result }) {
    const started = callIdsOf(events.filter(({ background }) => background));
    const told = events.filter(({ taskId }) => taskId !== undefined);
    expect(callIdsOf(ofType(events, "task_finished"))).toEqual(started);
    expect(told.map(({ taskId }) => taskId).sort()).toEqual(started);
    if (result.status !== "done") return;
    for (const { seq } of told) expect(seq).toBeLessThan(ofType(events, "reply_received").at(-1).seq);
  },

  "a tool that was not active does not run"({ events, toolRuns }) {
    const inactive = events.flatMap((event) => event.inactive ?? []);
    const logged = ofType(events, "tool_started").filter(({ callId }) => inactive.includes(callId));
    // A discarded reply frees the ids of its calls.
    const discardedAt = ofType(events, "reply_discarded").at(-1)?.seq ?? -1;
    expect(logged.filter(({ seq }) => seq > discardedAt)).toEqual([]);
    expect(sideEffects(toolRuns).filter(({ callId }) => inactive.includes(callId))).toEqual([]);
  },

  "a tool's state is stored with its result, and is never sent"({ events, result, asked, summaryRequests }) {
    const writes = events.filter(({ state }) => state);
    for (const { state, callId } of writes) expect(Object.keys(state)).toEqual([`wrote ${callId}`]);
    expect(finalResults(writes)).toEqual(writes);
    expect(result.state).toEqual(Object.assign({}, ...writes.map(({ state }) => state)));
    expect(JSON.stringify([asked, summaryRequests])).not.toContain("Kept from the model");
  },

  "afterRun hears of the ending once"({ scenario, verdicts }) {
    expect(verdicts.filter(({ name }) => name === "afterRun")).toHaveLength(scenario.hooks.afterRun ? 1 : 0);
  },

  "accepted steering is kept in order, and the model has read it before the run is done"(seen) {
    const { steered, result, asked, verdicts } = seen;
    const steeringIn = (messages) => JSON.stringify(messages).match(/Steering \d/g) ?? [];
    const kept = steeringIn(result.messages);
    // Only its own deadline or a stop cuts a slow beforePrompt short. The steering is then lost, with a warning.
    const mayBeCutShort =
      seen.scenario.options.limits.toolMs < VERY_SLOW_MS ||
      ["aborted", "limit: runMs", "limit: turnMs", "error: hook"].includes(endingOf(seen));
    if (mayBeCutShort && verdicts.some(({ word }) => word === "verySlow") && kept.length < steered.length) {
      expect(kept).toEqual(steered.filter((label) => kept.includes(label)));
      expect(result.warnings.map(({ message }) => message).join(" ")).toMatch(/beforePrompt|steering/i);
    } else expect(kept).toEqual(steered);
    if (result.status === "done") expect(steeringIn(asked.at(-1).request.messages)).toEqual(kept);
  },
};
