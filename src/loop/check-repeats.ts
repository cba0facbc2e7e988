// Shows each reply's calls to the repeat detector, and warns the model or ends the run as it says.
import type { Repeat } from "../guards/repeats.js";
import type { Call, PastCall } from "../log/calls.js";
import { openServerCalls } from "../messages/server-work.js";
import { resultText } from "../tools/clip.js";
import { shorten } from "../util/text.js";
import type { Ending } from "../util/work.js";
import { addNotice } from "./add-message.js";
import type { Agent } from "./agent.js";

const MAX_QUOTED_CHARS = 200;

const countRepeats = ({ repeats, config }: Agent, calls: readonly PastCall[]): Repeat | undefined =>
  repeats.check(
    calls,
    (name) => config.tools.get(name)?.repeatable === true,
    (name) => config.tools.get(name)?.readOnly === true,
  );

/** Repeats count from the user's last message, so a resumed run first counts those of the runs before it. */
export function restoreRepeats(agent: Agent): void {
  const { pastCalls, exchange, openCalls } = agent.conversation;
  // The loop is about to handle the latest reply itself, even if all of its calls have their results.
  const includesLatest = exchange && exchange.calls.length > 0 && openCalls.length === 0;
  for (const calls of includesLatest ? pastCalls.slice(0, -1) : pastCalls) countRepeats(agent, calls);
}

export async function checkRepeats(agent: Agent, calls: Call[]): Promise<Ending | undefined> {
  // While the server's own code is calling our tools, the model is not choosing them and cannot be told.
  if (openServerCalls(agent.conversation.messages).size > 0) return undefined;
  const repeat = countRepeats(agent, calls);
  if (!repeat) return undefined;
  const what = `${shorten(repeat.names.join(", "), 4 * MAX_QUOTED_CHARS)} ${repeat.rounds} times in a row with the same input and the same result`;
  if (repeat.verdict === "stop") return { status: "stuck", reason: `The model called ${what}. ${remedyFor(repeat)}` };
  await addNotice(
    agent,
    `You have called ${what}. Repeating it again will stop the run. Try something else, or give your answer.`,
  );
  return undefined;
}

function remedyFor({ failure }: Repeat): string {
  if (!failure) return "If that is polling, mark the tool `repeatable`, or raise limits.repeats.";
  const said = shorten(resultText(failure.content), MAX_QUOTED_CHARS).replaceAll(/\s+/g, " ");
  return `That is past limits.repeats. Find out why ${failure.name} keeps failing (${failure.outcome}): ${said}`;
}
