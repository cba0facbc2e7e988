import { Stop } from "../guards/abort.js";
import { limitReached, turnsFuse } from "../guards/limits.js";
import { AgentError, messageOf } from "../log/errors.js";
import type { Ending, RunResult } from "../log/result.js";
import type { Agent } from "./agent.js";
import { ask } from "./ask.js";
import type { Start } from "./begin.js";
import { chooseModel } from "./config.js";
import { end, fail } from "./end.js";
import { readOutput, respond } from "./respond.js";

/** Runs an agent to its ending. However that comes about, the log is left ready to go on from. */
export async function runLoop(agent: Agent, { isFinished, write }: Start): Promise<RunResult<unknown>> {
  agent.countEarlierAttempts();
  try {
    await write();
    const work = isFinished ? onlyCompact : takeTurns;
    const ending = await within(agent, "runMs", () => work(agent)).catch(endingOfStop);
    return await end(agent, ending);
  } catch (error) {
    throw await fail(
      agent,
      error instanceof AgentError ? error : new AgentError("unexpected", messageOf(error), { cause: error }),
    );
  }
}

async function takeTurns(agent: Agent): Promise<Ending> {
  // A resumed run first finishes the turn that was interrupted.
  const { exchange } = agent.conversation;
  let ending = exchange && (await within(agent, "turnMs", () => respond(agent, exchange)));
  while (!ending) ending = await within(agent, "turnMs", () => takeTurn(agent));
  return ending;
}

/** Check the fuses, let the model reason, and act on its reply. What the tools return is logged for its next turn. */
async function takeTurn(agent: Agent): Promise<Ending | undefined> {
  const { conversation, totals, limits } = agent;
  agent.signal.throwIfAborted();
  const blown = turnsFuse(totals, limits);
  if (blown) return blown;
  agent.checkBudget();

  await agent.listen();
  await ask(agent);
  return respond(agent, conversation.exchange!);
}

/** The model has already answered, so a run with no prompt can only have come to compact. */
async function onlyCompact(agent: Agent): Promise<Ending> {
  const { ended } = agent.conversation;
  if (ended) agent.answer = { input: ended.answer, output: await readOutput(agent, ended.answer) };
  await within(agent, "turnMs", () => agent.room.make(chooseModel(agent.config.options)));
  return agent.inbox.waiting.length > 0 ? takeTurns(agent) : { status: "done" };
}

function within<T>(agent: Agent, limit: "runMs" | "turnMs", work: () => Promise<T>): Promise<T> {
  const ms = agent.limits[limit];
  const what = `${limit === "runMs" ? "The run" : "One turn"} took longer than ${ms} ms.`;
  return agent.shared.clock.within(ms, () => agent.stop(limitReached(limit, what)), work);
}

/** A fuse or an abort unwinds the turn from wherever it was waiting. That is an ending, and no failure. */
function endingOfStop(error: unknown): Ending {
  if (error instanceof Stop) return error.ending;
  throw error;
}
