// Parses server-sent events, and assembles them into a message.
import { createParser } from "eventsource-parser";
import type { Block, WireMessage } from "./blocks.js";
import { type Fields, fieldsOf, isObject, parseJson } from "./json.js";
import type { StreamEvent } from "./events.js";

export interface Assembly {
  message: WireMessage;
  /** False if the events say something that the message does not: a break, broken JSON, an unknown event. */
  lossless: boolean;
}

interface Draft extends Assembly {
  /** The argument text of each block that has started and not yet stopped. */
  open: Map<Block, string>;
}

export function parseSse(body: string): StreamEvent[] {
  const events: unknown[] = [];
  createParser({ onEvent: ({ data }) => events.push(parseJson(data)) }).feed(`${body}\n\n`);
  return events.filter((event): event is StreamEvent => isObject(event) && event.type !== "ping");
}

/** Folds stream events into as much of a message as they hold. It never throws, whatever they are. */
export function assemble(events: StreamEvent[]): Assembly {
  const draft: Draft = { message: { content: [] }, lossless: true, open: new Map() };
  for (const event of structuredClone(events)) if (!apply(draft, event)) draft.lossless = false;
  const frame = events.map(({ type }) => type).filter((type) => !String(type).startsWith("content_block_"));
  const complete = frame.join() === "message_start,message_delta,message_stop" && draft.open.size === 0;
  return { message: draft.message, lossless: draft.lossless && complete };
}

/** Returns whether the message now holds all that the event said. */
function apply(draft: Draft, event: StreamEvent): boolean {
  const { content } = draft.message;
  const block = content[Number(event.index)];
  switch (event.type) {
    case "message_start": {
      const message = fieldsOf(event.message);
      const given = Array.isArray(message.content) ? message.content.filter(isObject) : [];
      draft.message = { ...message, content: given as Block[] };
      return given.length === 0;
    }
    case "content_block_start": {
      const started = fieldsOf(event.content_block) as Block;
      draft.open.set(started, "");
      return content.push(started) - 1 === event.index;
    }
    case "content_block_delta":
      return block !== undefined && applyDelta(draft, block, fieldsOf(event.delta));
    case "content_block_stop":
      return block !== undefined && closeBlock(draft, block);
    case "message_delta":
      return applyEnding(draft.message, event);
    default:
      return event.type === "message_stop";
  }
}

function applyDelta(draft: Draft, block: Block, { type, ...delta }: Fields): boolean {
  if (type === "text_delta") block.text = `${block.text ?? ""}${delta.text}`;
  else if (type === "thinking_delta") block.thinking = `${block.thinking ?? ""}${delta.thinking}`;
  else if (type === "input_json_delta") draft.open.set(block, `${draft.open.get(block)}${delta.partial_json}`);
  else if (type === "citations_delta") block.citations = [block.citations ?? [], delta.citation].flat();
  else if (type === "signature_delta" || type === "compaction_delta") Object.assign(block, delta);
  else return false;
  return true;
}

function closeBlock(draft: Draft, block: Block): boolean {
  const json = draft.open.get(block);
  draft.open.delete(block);
  if (!json) return true;
  block.input = parseJson(json);
  return isObject(block.input);
}

function applyEnding(message: WireMessage, { type, delta, usage, context_management, ...rest }: StreamEvent): boolean {
  const { content, ...ending } = fieldsOf(delta);
  // Usage is cumulative: a later count replaces an earlier one, and null means no news.
  const counts = Object.entries(fieldsOf(usage)).filter(([, count]) => count !== null);
  Object.assign(message, ending, { usage: { ...fieldsOf(message.usage), ...Object.fromEntries(counts) } });
  if (context_management !== undefined) message.context_management = context_management;
  return content === undefined && Object.keys(rest).length === 0;
}
