// Keeps the container of code execution, and so its files, from one request to the next.
import { blocksOf, type Message } from "../messages/messages.js";
import { isCallByCode, openServerCalls } from "../messages/server-work.js";
import type { Request, RequestFields } from "../model/request.js";
import { isObject } from "../util/text.js";
import { addNotice } from "./add-message.js";
import type { Agent } from "./agent.js";

export const CONTAINER_LOST =
  "Your container is gone, with its files and any code that was running. Go on with the task.";

const idIn = ({ container }: RequestFields): unknown => (isObject(container) ? container.id : container);

/** A container that the caller names, or their `null`, stands unless unfinished server work needs the logged one. */
export function withContainer(
  request: Request,
  { conversation, config }: Agent,
  messages: readonly Message[],
): Request {
  const { container: id } = conversation;
  if (!id) return request;
  const runsCode = config.setup.tools.some(({ type }) => type?.startsWith("code_execution"));
  if (!(runsCode && idIn(request) === undefined) && openServerCalls(messages).size === 0) return request;
  return { ...request, container: isObject(request.container) ? { ...request.container, id } : id };
}

/** `messages` do not name their container, and without it the API refuses the results that its code waits for. */
export async function abandonCodeWithoutContainer(agent: Agent, fields: RequestFields): Promise<void> {
  const { container, messages } = agent.conversation;
  const lastReply = messages.findLast(({ role }) => role === "assistant");
  if (container || idIn(fields) || !lastReply || !blocksOf(lastReply).some(isCallByCode)) return;
  if (openServerCalls(messages).size === 0) return;
  agent.warn(
    "container_lost",
    "The model's code was cut off, because its container is not known. Pass request.container.",
  );
  await addNotice(agent, CONTAINER_LOST);
}
