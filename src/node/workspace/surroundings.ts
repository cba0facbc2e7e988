// Tells the model the platform, the date and whether it works in a git repository. A notice is appended to the
// conversation, so it leaves the cache warm, which a date in the system prompt would not.
import { withBriefing } from "../../tools/subagent.js";
import { looksLikeNotice } from "../../messages/authors.js";
import { textOf, type Block, type Message } from "../../messages/messages.js";
import type { Hooks } from "../../tools/hooks.js";
import { topOfRepository } from "../files.js";

const FACTS = /Platform: \w+\. Today's date: [\d-]+\. The workspace is (not )?in a git repository\./;

/** Adds the notice to `hooks`, for the agent that has them and for its subagents. */
export const withSurroundings = (directory: string, hooks: Hooks): Hooks =>
  withBriefing(withNotice(directory, hooks), { topic: "surroundings", hooks: withNotice(directory, {}) });

/** The notice is given again only when it changes, or has left the context. */
function withNotice(directory: string, hooks: Hooks): Hooks {
  // By run and agent, what was last found in the context. It saves copying the history on every turn.
  const found = new WeakMap<AbortSignal, Map<string, string | undefined>>();
  return {
    ...hooks,
    beforeCompact(compaction) {
      found.get(compaction.runSignal)?.delete(compaction.agent);
      return hooks.beforeCompact?.(compaction);
    },
    async beforeTurn(turn) {
      const change = (await hooks.beforeTurn?.(turn)) ?? {};
      const facts = factsOf(directory);
      const told = found.get(turn.runSignal) ?? new Map<string, string | undefined>();
      found.set(turn.runSignal, told);
      if (told.get(turn.agent) !== facts) told.set(turn.agent, lastTold(turn.messages));
      if (told.get(turn.agent) === facts) return change;
      return { ...change, notice: change.notice ? `${facts}\n${change.notice}` : facts };
    },
  };
}

function factsOf(directory: string): string {
  const now = new Date();
  const date = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  const not = topOfRepository(directory) ? "" : "not ";
  return `Platform: ${process.platform}. Today's date: ${date}. The workspace is ${not}in a git repository.`;
}

const lastTold = (messages: readonly Message[]): string | undefined =>
  messages
    .flatMap(({ role, content }) => (role === "user" && Array.isArray(content) ? (content as Block[]) : []))
    .flatMap((block) => (looksLikeNotice(block) && FACTS.exec(textOf([block]))?.[0]) || [])
    .at(-1);
