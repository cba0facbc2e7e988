// The events of a run or a session, which are its entries and the deltas between them, and their way to a reader.
import { plural, sizeOf } from "../util/text.js";
import { MAIN_AGENT, type Entry, type Stamp, type TaskFinished, type ToolFinished } from "./entries.js";

/** Events that are not logged. */
export type Delta =
  /** The sizes are those of the coming request, and of the one that would trigger a compaction. */
  | { type: "turn_started"; turn: number; model: string; contextTokens: number; contextLimit: number }
  | { type: "warning_raised"; code: string; message: string }
  | { type: "text_streamed"; text: string }
  | { type: "thinking_streamed"; text: string }
  /** A piece of the JSON of a call's arguments. */
  | { type: "tool_input_streamed"; callId: string; name: string; json: string }
  | { type: "tool_progress"; callId: string; name: string; data: unknown };

/** Log entries as they are written, and the deltas between them. Later releases may add types. */
export type AgentEvent =
  | Exclude<Entry, ToolFinished | TaskFinished>
  /** `error` is what was thrown, unsanitized. It is not logged. */
  | (Stamp & (Omit<ToolFinished, "full"> | Omit<TaskFinished, "full">) & { error?: unknown })
  | (Pick<Stamp, "at" | "agent"> & Delta);

/** The event of an entry. It leaves out what only the loop needs, and can be megabytes. */
export function eventOf(stored: Entry, error?: unknown): AgentEvent {
  if (stored.savedFoldAt === undefined && !("full" in stored) && error === undefined) return stored;
  const { savedFold, savedFoldAt, ...entry } = stored;
  if (entry.type !== "tool_finished" && entry.type !== "task_finished") return entry;
  const { full, ...event } = entry;
  return { ...event, ...(error !== undefined && { error }) };
}

const MAX_CHARS = 32_000_000;
/** Progress is stale by the time that a slow reader gets to it, so it has less room, and gives way first. */
const MAX_PROGRESS_CHARS = 4_000_000;

export class EventQueue<Event extends { type: string }> {
  readonly #maxEvents: number;
  /** Those before `#next` have been taken. Moving an index is much cheaper than `shift` on a long list. */
  #events: (Event | undefined)[] = [];
  /** The size of the event at the same index. */
  #sizes: number[] = [];
  #next = 0;
  #chars = 0;
  #progressChars = 0;
  #dropped = 0;

  constructor(maxEvents: number) {
    this.#maxEvents = maxEvents;
  }

  get length(): number {
    return this.#events.length - this.#next;
  }

  /** `chars` is the memory that only the queue would keep in use. */
  push(event: Event, chars = sizeOf(event)): void {
    this.#events.push(event);
    this.#sizes.push(chars);
    this.#count(event, chars);
    const isFlooded = event.type === "tool_progress" && this.#progressChars > MAX_PROGRESS_CHARS;
    if (isFlooded || this.#isFull(1)) this.#makeRoom();
  }

  peek(): Event | undefined {
    return this.#events[this.#next];
  }

  shift(): Event | undefined {
    const event = this.peek();
    if (!event) return undefined;
    this.#take(this.#next++);
    if (this.#next > this.length) this.#closeGaps();
    return event;
  }

  /** How many events other than progress have been dropped since the last time. */
  takeDropped(): number {
    const dropped = this.#dropped;
    this.#dropped = 0;
    return dropped;
  }

  /** Drops the older half of the progress, and if that is not enough, the oldest events down to half of the bounds. */
  #makeRoom(): void {
    const transient = this.#events.flatMap((event, index) => (event && isTransient(event) ? index : []));
    for (const index of transient.slice(0, transient.length / 2)) this.#take(index);
    this.#closeGaps();
    if (!this.#isFull(0.9)) return;
    while (this.length > 1 && this.#isFull(0.5)) if (!isTransient(this.shift()!)) this.#dropped++;
  }

  #isFull(share: number): boolean {
    return this.length > this.#maxEvents * share || this.#chars > MAX_CHARS * share;
  }

  #take(index: number): void {
    this.#count(this.#events[index]!, -this.#sizes[index]!);
    this.#events[index] = undefined;
  }

  #closeGaps(): void {
    this.#sizes = this.#sizes.filter((_, index) => this.#events[index]);
    this.#events = this.#events.filter(Boolean);
    this.#next = 0;
  }

  #count({ type }: Event, chars: number): void {
    this.#chars += chars;
    if (type === "tool_progress") this.#progressChars += chars;
  }
}

/** A later event tells all that these do. */
const isTransient = ({ type }: { type: string }): boolean => type === "tool_progress" || type === "tool_input_streamed";

/** Most runs are only awaited, so less is kept for a reader who may never come. */
const MAX_BACKLOG_EVENTS = 2000;
const MAX_READER_EVENTS = 100_000;
/** What `sizeOf` gives for the short fields of a delta, roughly. */
const CHARS_PER_DELTA = 128;

interface Reader {
  queue: EventQueue<AgentEvent>;
  wake?: () => void;
}

/** Hands events to any number of readers, and never waits for one. */
export class EventStream {
  readonly #readers = new Set<Reader>();
  #backlog: EventQueue<AgentEvent> | undefined = new EventQueue(MAX_BACKLOG_EVENTS);
  #closed = false;
  /** Hears each event at once, and must not keep it unless it is a delta. */
  listener: ((event: AgentEvent) => void) | undefined;

  /** `chars` is the memory that the event holds while it waits for a reader. */
  push(event: AgentEvent, chars = charsOf(event)): void {
    if (this.#closed) return;
    this.listener?.(event);
    this.#backlog?.push(event, chars);
    for (const reader of this.#readers) {
      reader.queue.push(event, chars);
      reader.wake?.();
    }
  }

  close(): void {
    this.#closed = true;
    for (const reader of this.#readers) reader.wake?.();
  }

  /** The first reader also gets what happened before it came. After the last event, `outcome` may throw. */
  read(outcome: Promise<unknown>): AsyncGenerator<AgentEvent, void> {
    const reader: Reader = { queue: new EventQueue(MAX_READER_EVENTS) };
    for (let event; (event = this.#backlog?.shift());) reader.queue.push(event);
    this.#backlog = undefined;
    this.#readers.add(reader);
    return this.#drain(reader, outcome);
  }

  async *#drain(reader: Reader, outcome: Promise<unknown>): AsyncGenerator<AgentEvent, void> {
    try {
      while (reader.queue.length > 0 || !this.#closed) {
        const dropped = reader.queue.takeDropped();
        if (dropped > 0) yield droppedWarning(dropped);
        const event = reader.queue.shift();
        if (event) yield copyOf(event);
        else await new Promise<void>((resolve) => (reader.wake = resolve));
      }
      await outcome;
    } finally {
      this.#readers.delete(reader);
    }
  }
}

/** Most events are small deltas, which are too many to walk field by field. */
function charsOf(event: AgentEvent): number {
  if (event.type === "text_streamed" || event.type === "thinking_streamed") return CHARS_PER_DELTA + event.text.length;
  if (event.type === "tool_input_streamed") return CHARS_PER_DELTA + event.json.length;
  return event.type === "turn_started" ? CHARS_PER_DELTA : sizeOf(event);
}

/** Entries share their objects with the conversation, which a reader must not be able to edit. */
function copyOf(event: AgentEvent): AgentEvent {
  if (!("seq" in event)) return event;
  if (!("error" in event)) return structuredClone(event);
  const { error, ...entry } = event;
  return { ...structuredClone(entry), error };
}

/** It concerns one reader, so it is not among the run's warnings. */
function droppedWarning(count: number): AgentEvent {
  const message = `This reader fell behind, and missed ${plural(count, "event")}. A session's log has the entries among them.`;
  return { at: Date.now(), agent: MAIN_AGENT, type: "warning_raised", code: "events_dropped", message };
}
