// Remembers which content of a file an agent has seen, so that `write` replaces nothing unseen. It is kept in `state`,
// which survives a resume. Every change logs its key's whole value, so the files are spread over 256 short lists.
import type { RunContext } from "../../tools/tool.js";
import { hashOf } from "../files.js";

/** A file that drops out of its list has to be read again. */
const FILES_PER_LIST = 8;
const MAX_GAPS = 20;

/** The first and the last line, counted from 1. */
export type Lines = [number, number];

export interface Seen {
  hash: string;
  /** The lines of that content which the agent has not been shown. */
  unread: Lines[];
}

function placeOf({ state, agent }: RunContext, path: string): { key: string; id: string; list: [string, Seen][] } {
  const id = hashOf(JSON.stringify([agent, path])).slice(0, 16);
  const key = `workspace.seen.${id.slice(0, 2)}`;
  return { key, id, list: state.get(key) ?? [] };
}

export function seenOf(call: RunContext, path: string): Seen | undefined {
  const { id, list } = placeOf(call, path);
  return new Map(list).get(id);
}

export function setSeen(call: RunContext, path: string, { hash, unread }: Seen): void {
  const { key, id, list } = placeOf(call, path);
  const gaps = unread.length > MAX_GAPS ? [[unread[0]![0], unread.at(-1)![1]]] : unread;
  call.state.set(key, [...list.filter(([other]) => other !== id), [id, { hash, unread: gaps }]].slice(-FILES_PER_LIST));
}

export const without = (ranges: Lines[], [first, last]: Lines): Lines[] =>
  ranges
    .flatMap(([from, to]): Lines[] => [
      [from, Math.min(to, first - 1)],
      [Math.max(from, last + 1), to],
    ])
    .filter(([from, to]) => from <= to);
