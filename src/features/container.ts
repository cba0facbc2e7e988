// Keeps the container of code execution, and so its files, from one request to the next.
import type { Feature } from "../loop/agent.js";
import { addNotice } from "../loop/inbox.js";
import { blocksOf } from "../messages/messages.js";
import { isCallByCode, openServerCalls } from "../messages/server-work.js";
import { isContainerGone } from "../model/api-errors.js";
import type { RequestFields } from "../model/request.js";
import { isObject } from "../util/text.js";

const LOST = "Your container is gone, with its files and any code that was running. Go on with the task.";

const idIn = ({ container }: RequestFields): unknown => (isObject(container) ? container.id : container);

export function container(): Feature {
  let wasLost = false;
  return {
    // `messages` do not name their container, and without it the API refuses the results that its code waits for.
    async prepare(agent, fields) {
      const { container: id, messages } = agent.conversation;
      const lastReply = messages.findLast(({ role }) => role === "assistant");
      if (id || idIn(fields) || !lastReply || !blocksOf(lastReply).some(isCallByCode)) return;
      if (openServerCalls(messages).size === 0) return;
      agent.warn(
        "container_lost",
        "The model's code was cut off, because its container is not known. Pass request.container.",
      );
      await addNotice(agent, LOST);
    },

    // A container that the caller names, or their `null`, stands unless unfinished server work needs the logged one.
    request(request, { conversation, config }, messages = conversation.messages) {
      const { container: id } = conversation;
      const runsCode = config.setup.tools.some(({ type }) => type?.startsWith("code_execution"));
      if (!id || (!(runsCode && idIn(request) === undefined) && openServerCalls(messages).size === 0)) return request;
      return { ...request, container: isObject(request.container) ? { ...request.container, id } : id };
    },

    onEntry(entry, agent, error) {
      if (entry.type !== "reply_discarded") return;
      wasLost = !entry.trial && agent.conversation.container !== undefined && isContainerGone(error);
      if (!wasLost) return;
      entry.containerLost = true;
      agent.warn("container_lost", "The container of code execution has expired, and its files are gone.");
    },

    async remedy(_fault, attempt, agent) {
      if (!wasLost) return false;
      wasLost = false;
      await addNotice(agent, LOST);
      attempt.waitMs = 0;
      return true;
    },
  };
}
