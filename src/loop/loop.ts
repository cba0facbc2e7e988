// The loop: until there is an ending, check the fuses, query the model, and handle its reply.
import { checkCodeRounds, checkCrashes, checkTurns, limitReached } from "../guards/fuses.js";
import { Stop } from "../guards/stop.js";
import { AgentError, messageOf } from "../util/errors.js";
import { abortable } from "../util/signals.js";
import type { Ending, RunResult } from "../util/work.js";
import { takeMessages, takeMessagesIfSafe } from "./add-message.js";
import type { Agent } from "./agent.js";
import { checkPrompt } from "./check-prompt.js";
import { restoreRepeats } from "./check-repeats.js";
import { dropDanglingReferences } from "./dangling-references.js";
import { endRun, failRun, type LoopEnding } from "./end.js";
import { handleReply, parseOutput, WAIT_FOR_TASKS, type Next } from "./handle-reply.js";
import { planTurn } from "./plan-turn.js";
import { recordSetup } from "./record-setup.js";
import { refusePrompt } from "./refuse-prompt.js";
import { queryWithRepair } from "./repair.js";
import type { Start } from "./start.js";

/** Runs an agent to its ending. However that comes about, the log is left ready to go on from. */
export function runLoop(agent: Agent, start: Start): Promise<RunResult<unknown>> {
  const earlier = agent.run.earlierTotals.get(agent.path);
  if (earlier) agent.budget.countEarlierAttempts(earlier);
  return withDeadline(agent, "runMs", async () => {
    const prompt =
      start.prompt && agent.hooks.has("beforePrompt") ? await checkPrompt(agent, start.prompt, "prompt") : start.prompt;
    if (prompt && "deny" in prompt) return refusePrompt(agent, prompt.deny);
    try {
      await start.recordStart(prompt);
      const work = start.isAnswered ? onlyCompact : takeTurns;
      const ending = await work(agent, start).catch(endingOfStop);
      agent.tasks.throwIfFailed();
      return await endRun(agent, ending);
    } catch (error) {
      throw await failRun(
        agent,
        error instanceof AgentError ? error : new AgentError("unexpected", messageOf(error), { cause: error }),
      );
    }
  });
}

async function takeTurns(agent: Agent, start: Start): Promise<LoopEnding> {
  const crashLoop = !agent.parent && checkCrashes(agent.run.log.tally);
  if (crashLoop) return crashLoop;
  restoreRepeats(agent);
  agent.tasks.resume();

  // A resumed run first finishes the turn that was interrupted.
  const { exchange } = agent.conversation;
  let ending = exchange && (await runTurn(agent, () => handleReply(agent, exchange)));
  ending ??= await runTurn(agent, () => takeTurn(agent, start));
  while (!ending) ending = await runTurn(agent, () => takeTurn(agent));
  return ending.status === "paused" ? pause(agent) : ending;
}

/** Holds a turn to its deadline. A wait for tasks does not count, and afterwards the same reply is handled again. */
async function runTurn(agent: Agent, work: () => Next): Promise<LoopEnding | undefined> {
  const next = await withDeadline(agent, "turnMs", work);
  if (next !== WAIT_FOR_TASKS) return next;
  await abortable(agent.signal, () => Promise.race([agent.tasks.settled(), agent.inbox.whenSteered()]));
  return runTurn(agent, () => handleReply(agent, agent.conversation.exchange!));
}

/** One reply and its tool calls. `start` is given for a run's first turn. */
async function takeTurn(agent: Agent, start?: Start): Next {
  const { budget, config, compaction, conversation } = agent;
  agent.signal.throwIfAborted();
  const overLimit =
    checkTurns(budget.totals, config.limits) ?? checkCodeRounds(budget.codeRounds, config.limits) ?? budget.check();
  if (overLimit) return overLimit;

  await takeMessagesIfSafe(agent);
  if (start) await recordSetup(agent);
  const turn = budget.totals.turns + 1;
  let isAnnounced = false;
  await agent.fallbacks.run(await planTurn(agent, turn), turn, async (plan) => {
    const sizes = await compaction.runIfNeeded(plan);
    if (!isAnnounced) agent.emit({ type: "turn_started", turn, model: plan.model, ...sizes });
    isAnnounced = true;
    await queryWithRepair(agent, plan, start?.wasLeftUnanswered === true);
  });
  return handleReply(agent, conversation.exchange!);
}

/** Tasks that are still at work finish first, and may come to wait for something themselves. */
async function pause(agent: Agent): Promise<Ending> {
  await abortable(agent.signal, () => agent.tasks.settled());
  return { status: "paused", pending: agent.run.log.pendingCalls(agent.path) };
}

/** The model has already answered, so a run with no prompt can only have come to compact. */
async function onlyCompact(agent: Agent, start: Start): Promise<LoopEnding> {
  const { ended } = agent.conversation;
  const output = ended && (await parseOutput(agent, ended.answer));
  // Imported messages have no setup of their own, so their summary is asked for with today's tools.
  if (!agent.conversation.setup) await dropDanglingReferences(agent);
  await withDeadline(agent, "turnMs", () =>
    agent.compaction.runIfNeeded(agent.config.ownModel, { mayPostpone: false }),
  );
  const lengthBefore = agent.conversation.messages.length;
  if (agent.inbox.hasSteering) await takeMessages(agent);
  return agent.conversation.messages.length > lengthBefore
    ? takeTurns(agent, start)
    : { status: "done", answer: ended?.answer, output };
}

export function withDeadline<T>(agent: Agent, limit: "runMs" | "turnMs", work: () => Promise<T>): Promise<T> {
  const ms = agent.config.limits[limit];
  const what = `${limit === "runMs" ? "The run" : "One turn"} took longer than ${ms} ms.`;
  return agent.run.clock.within(agent.budget, ms, () => agent.stop(limitReached(limit, what)), work);
}

/** A fuse or an abort unwinds the turn from wherever it was waiting. That is an ending, and no failure. */
function endingOfStop(error: unknown): LoopEnding {
  if (error instanceof Stop) return error.ending;
  throw error;
}
