import { misuse } from "../log/errors.js";
import { admitHistory } from "../log/history.js";
import type { Agent } from "./agent.js";
import { promptBlocks } from "./inbox.js";

/** Puts what the caller brought into the log. */
export async function begin(agent: Agent): Promise<{ isFinished: boolean }> {
  const { model, prompt, compact, messages = [] } = agent.config.options;
  const history = admitHistory(messages, agent.shared.log.callIds);
  if (prompt === undefined && history.length === 0)
    throw misuse("There is nothing to do: pass `prompt`, or `messages` to go on from.");
  const isFinished = prompt === undefined && history.at(-1)?.role === "assistant";
  if (isFinished && !compact) {
    throw misuse("`messages` ends with the model's reply, so a `prompt` is needed to go on.");
  }

  await agent.record({ type: "run_started", model });
  if (history.length > 0) await agent.record({ type: "history_imported", messages: history });
  if (prompt !== undefined) await agent.say("prompt", promptBlocks(prompt));
  return { isFinished };
}
