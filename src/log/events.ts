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

/** The one bound of a queue. An event weighs as many characters as it holds, and at least its share of `maxEvents`. */
const MAX_WEIGHT = 32_000_000;
/** Progress is stale by the time that a slow reader gets to it, so it counts several times over. */
const PROGRESS_FACTOR = 8;

/** A full queue frees a tenth of its room, oldest first: of the transient events, and only then of the others. */
export class EventQueue<Event extends { type: string }> {
  /** How many events that are not transient have been dropped. Whoever reports them resets it. */
  dropped = 0;
  /** A reader that waits sets this. Each push calls it. */
  wake = (): void => {};
  readonly #minWeight: number;
  #weight = 0;
  /** Events are pushed on `#newer` and popped off `#older`, which is reversed, since `shift` is slow on a long list. */
  #newer: { event: Event; weight: number }[] = [];
  #older: { event: Event; weight: number }[] = [];

  constructor(maxEvents: number) {
    this.#minWeight = MAX_WEIGHT / maxEvents;
  }

  /** `chars` is the memory that only the queue would keep in use. */
  push(event: Event, chars = sizeOf(event)): void {
    if (this.#weight > MAX_WEIGHT) for (const mayGo of [isTransient, () => true]) this.#makeRoom(mayGo);
    const weight = Math.max(this.#minWeight, event.type === "tool_progress" ? chars * PROGRESS_FACTOR : chars);
    this.#newer.push({ event, weight });
    this.#weight += weight;
    this.wake();
  }

  peek(): Event | undefined {
    return (this.#older.at(-1) ?? this.#newer[0])?.event;
  }

  shift(): Event | undefined {
    if (this.#older.length === 0) [this.#older, this.#newer] = [this.#newer.reverse(), this.#older];
    const oldest = this.#older.pop();
    this.#weight -= oldest?.weight ?? 0;
    return oldest?.event;
  }

  #makeRoom(mayGo: (event: Event) => boolean): void {
    this.#newer = [...this.#older.splice(0).reverse(), ...this.#newer].filter(({ event, weight }) => {
      if (this.#weight <= MAX_WEIGHT * 0.9 || !mayGo(event)) return true;
      this.#weight -= weight;
      if (!isTransient(event)) this.dropped++;
      return false;
    });
  }
}

/** A later event tells all that these do. */
const isTransient = ({ type }: { type: string }): boolean => type === "tool_progress" || type === "tool_input_streamed";

/** Most runs are only awaited, so less is kept for a reader who may never come. */
const MAX_BACKLOG_EVENTS = 2000;
const MAX_READER_EVENTS = 100_000;

/** Hands events to any number of readers, and never waits for one. */
export class EventStream {
  readonly #backlog = new EventQueue<AgentEvent>(MAX_BACKLOG_EVENTS);
  /** One for each reader, or the backlog until the first has come. */
  readonly #queues = new Set([this.#backlog]);
  #closed = false;
  /** Hears each event at once, and must not keep it unless it is a delta. */
  listener: ((event: AgentEvent) => void) | undefined;

  /** `chars` is the memory that the event holds while it waits for a reader. */
  push(event: AgentEvent, chars = charsOf(event)): void {
    if (this.#closed) return;
    this.listener?.(event);
    for (const queue of this.#queues) queue.push(event, chars);
  }

  close(): void {
    this.#closed = true;
    for (const queue of this.#queues) queue.wake();
  }

  /** The first reader also gets what happened before it came. After the last event, `outcome` may throw. */
  read(outcome: Promise<unknown>): AsyncGenerator<AgentEvent, void> {
    const queue = new EventQueue<AgentEvent>(MAX_READER_EVENTS);
    while (this.#backlog.peek()) queue.push(this.#backlog.shift()!);
    this.#queues.add(queue).delete(this.#backlog);
    return this.#drain(queue, outcome);
  }

  async *#drain(queue: EventQueue<AgentEvent>, outcome: Promise<unknown>): AsyncGenerator<AgentEvent, void> {
    try {
      while (queue.peek() || !this.#closed) {
        const event = droppedWarning(queue) ?? queue.shift();
        if (event) yield copyOf(event);
        else await new Promise<void>((resolve) => (queue.wake = resolve));
      }
      await outcome;
    } finally {
      this.#queues.delete(queue);
    }
  }
}

/** Most events are small deltas, which are too many to walk field by field. */
function charsOf(event: AgentEvent): number {
  if (event.type === "text_streamed" || event.type === "thinking_streamed") return event.text.length;
  return event.type === "tool_input_streamed" ? event.json.length : sizeOf(event);
}

/** Entries share their objects with the conversation, which a reader must not be able to edit. */
function copyOf(event: AgentEvent): AgentEvent {
  if (!("seq" in event)) return event;
  if (!("error" in event)) return structuredClone(event);
  const { error, ...entry } = event;
  return { ...structuredClone(entry), error };
}

/** It concerns one reader, so it is not among the run's warnings. */
function droppedWarning(queue: EventQueue<AgentEvent>): AgentEvent | undefined {
  if (queue.dropped === 0) return undefined;
  const message = `This reader fell behind, and missed ${plural(queue.dropped, "event")}. A session's log has the entries among them.`;
  queue.dropped = 0;
  return { at: Date.now(), agent: MAIN_AGENT, type: "warning_raised", code: "events_dropped", message };
}
