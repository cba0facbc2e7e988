// Adds messages in the user's role: the user's own words, the loop's notices, notifications and the results of tasks.
import type { MessageAdded } from "../log/entries.js";
import { notice } from "../messages/authors.js";
import type { UserMessage } from "../messages/normalize.js";
import { openServerCalls, withoutServerCalls } from "../messages/server-work.js";
import { mediaOf } from "../tools/clip.js";
import { describeTaskResult } from "../tools/tasks.js";
import { plural } from "../util/text.js";
import type { Agent } from "./agent.js";
import { checkSteering } from "./check-prompt.js";

/** The user's words start the counts of repeats and nudges again. */
export function addUserMessage(
  agent: Agent,
  source: "prompt" | "steer",
  { content, problems }: UserMessage,
  promptId?: string,
): Promise<void> {
  for (const problem of problems) agent.warn("invalid_content", `In the user's message: ${problem}`);
  agent.repeats.reset();
  agent.nudges.reset();
  return addMessage(agent, { type: "message_added", source, content, ...(promptId !== undefined && { promptId }) });
}

export function addNotice(
  agent: Agent,
  text: string,
  about: Pick<MessageAdded, "from" | "taskId" | "activeTools"> = {},
): Promise<void> {
  return addMessage(agent, { type: "message_added", source: "loop", ...about, content: [notice(text)] });
}

/** Moves all that has arrived into the log: the results of tasks, notifications, and then the user's steering. */
export async function takeMessages(agent: Agent): Promise<void> {
  const { inbox, conversation, config } = agent;
  for (const { result } of conversation.tasks.values()) {
    if (!result) continue;
    if (!config.canRecall && mediaOf(result.content).length > 0)
      agent.warn(
        "media_dropped",
        `The images or documents from the task ${result.name} need recall to reach the model.`,
      );
    await addNotice(agent, describeTaskResult(result, config.canRecall), { from: "task", taskId: result.callId });
  }

  const { notifications, dropped } = inbox.takeNotifications();
  if (dropped > 0)
    agent.warn(
      "notifications_dropped",
      `Too much came between two turns, so ${plural(dropped, "notification")} did not reach the model whole.`,
    );
  for (const from of new Set(notifications.map((one) => one.from))) {
    const texts = notifications.flatMap((one) => (one.from === from ? one.text : []));
    await addNotice(
      agent,
      `From ${from === "host" ? "the host" : `a ${from}`}, not from the user:\n${texts.join("\n")}`,
      { from },
    );
  }

  for (let words; (words = inbox.nextSteering());) {
    const checked = agent.hooks.has("beforePrompt") ? await checkSteering(agent, words) : words;
    if (checked) await addUserMessage(agent, "steer", checked);
  }
}

export const hasTaskResults = ({ conversation }: Agent): boolean =>
  conversation.tasks.size > conversation.openTasks.length;

/** Leaves the messages waiting while a server tool is at work, because a message would end that work. */
export async function takeMessagesIfSafe(agent: Agent): Promise<void> {
  const hasAny = agent.inbox.hasSteering || agent.inbox.hasNotifications || hasTaskResults(agent);
  if (hasAny && openServerCalls(agent.conversation.messages).size === 0) await takeMessages(agent);
}

/** The API accepts no text after a server tool call that has no result, so such calls are taken out. */
export async function abandonServerCalls(agent: Agent): Promise<void> {
  const { messages } = agent.conversation;
  const open = openServerCalls(messages);
  if (open.size === 0) return;
  await agent.record({ type: "context_rewritten", cause: "server_call", messages: withoutServerCalls(messages, open) });
}

async function addMessage(agent: Agent, entry: MessageAdded): Promise<void> {
  await Promise.all([abandonServerCalls(agent), agent.record(entry)]);
}
