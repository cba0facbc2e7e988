import { childPath } from "../log/entries.js";
import type { Log } from "../log/log.js";
import type { Answer } from "../tools/host.js";

/** What a parent's model is told of a subagent that did not end as `done`. A doubt about a side effect is passed up. */
export function unfinished(log: Log, path: string, why: string): Answer {
  const family = new Map(log.family(path));
  const doubts = [...family].flatMap(([agent, { inDoubt, openCalls }]) => {
    const cutOff = openCalls.filter(({ id, name, started }) => started && !family.has(childPath(agent, name, id)));
    return [...inDoubt, ...cutOff.map(({ name }) => name)];
  });
  const text = family.get(path)?.text;
  const content = [
    `The subagent did not finish: ${why} What its tools did stands.`,
    doubts.length > 0 && `Outcome unknown: its call of ${doubts.join(", ")} was cut off. Check before you repeat it.`,
    text ? `Its last words were:\n${text}` : "It had said nothing yet.",
  ];
  return { outcome: doubts.length > 0 ? "unknown" : "error", content: content.filter(Boolean).join(" ") };
}
