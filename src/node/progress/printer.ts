// Turns the events of a run into terminal lines, including text that is still streaming.
import { isUnused } from "../../guards/budget.js";
import { sanitizeError } from "../../guards/sanitize.js";
import { newCall, type Call } from "../../log/calls.js";
import { MAIN_AGENT, type Entry } from "../../log/entries.js";
import type { AgentEvent } from "../../log/events.js";
import { applyEntry, conversationOf, newFold } from "../../log/fold.js";
import { isToolError } from "../../tools/tool.js";
import { AgentError } from "../../util/errors.js";
import type { Warning } from "../../util/work.js";
import { oneLine, printableLines, type Paint } from "../terminal.js";
import { EntryFormatter, LINE_STARTS, turnLine, warningLine, type Line } from "./wording.js";

const PROGRESS_EVERY_MS = 1000;
/** How long the line for a failed request waits, in case the run ends on it and the closing line says the same. */
const HOLD_FAILURE_MS = 250;

interface OpenLine {
  agent: string;
  lineStart: Line;
}

/** Turns events into text. The main agent streams. Subagents may speak at once, so they get whole lines. */
export class ProgressPrinter {
  readonly #formatter = new EntryFormatter();
  readonly #fold = newFold();
  readonly #paint: Paint;
  readonly #write: (text: string) => void;
  /** The unfinished line that is on the screen. */
  #open: OpenLine | undefined;
  /** What each agent has said that is not on the screen yet. */
  readonly #buffered = new Map<string, { lineStart: Line; text: string }>();

  /** The warnings that came as events. */
  readonly #warned = new Set<string>();
  /** When each running call last got a line of progress. */
  readonly #progressShownAt = new Map<string, number>();
  /** The agents whose reply was just interrupted. The notice that follows only quotes what is on the screen. */
  readonly #interrupted = new Set<string>();
  /** Only these agents can have a call that starts before its reply is logged. */
  readonly #hasHadTurn = new Set<string>();
  #heldFailure: { reason: string; lines: Line[]; timer: NodeJS.Timeout } | undefined;

  constructor(paint: Paint, write: (text: string) => void) {
    this.#paint = paint;
    this.#write = write;
  }

  show(event: AgentEvent): void {
    const calls = "seq" in event ? this.#callsOf(event) : [];
    const waited = "seq" in event ? this.#formatter.keepAlives(event) : [];
    if (waited.length > 0) this.print(event.agent, waited);
    if (event.type === "cache_warmed") return;
    if (this.#interrupted.delete(event.agent) && event.type === "message_added" && event.source === "loop") return;
    if (event.type === "reply_discarded" && event.text !== undefined) this.#interrupted.add(event.agent);
    this.releaseFailure();
    if (event.type === "reply_discarded" && event.agent === MAIN_AGENT && isUnused(event.usage)) {
      const lines = this.#formatter.lines(event, calls, this.#fold, { streamed: true });
      const timer = setTimeout(() => this.releaseFailure(), HOLD_FAILURE_MS);
      this.#heldFailure = { reason: event.reason, lines, timer };
      return;
    }
    switch (event.type) {
      case "text_streamed":
        return this.#addDelta(event.agent, LINE_STARTS.text, event.text);
      case "thinking_streamed":
        return this.#addDelta(event.agent, LINE_STARTS.thinking, event.text);
      case "turn_started":
        this.#hasHadTurn.add(event.agent);
        return this.print(event.agent, [turnLine(event.turn)]);
      case "warning_raised":
        this.#warned.add(keyOf(event));
        return this.print(event.agent, [warningLine(event)]);
      case "tool_progress":
        return this.#showProgress(event);
      case "run_started":
        return void this.#formatter.lines(event, calls, this.#fold);
      // A call's input is printed once it is whole.
      case "tool_input_streamed":
      case "setup_changed":
      // The closing line tells of this.
      case "prompt_denied":
        return;
      default: {
        if ("outcome" in event) this.#progressShownAt.delete(event.callId);
        const lines = this.#formatter.lines(event, calls, this.#fold, { streamed: true });
        if ("error" in event && event.outcome === "error") lines.push(...whereThrown(event.error));
        // A call that starts early must not break the sentence that is streaming.
        if (lines.length > 0 || event.type !== "tool_started") this.print(event.agent, lines);
      }
    }
  }

  /** Prints the failed request that was held back, unless it is the cause of the run's error. */
  releaseFailure({ unless: error }: { unless?: unknown } = {}): void {
    if (!this.#heldFailure) return;
    const { reason, lines, timer } = this.#heldFailure;
    this.#heldFailure = undefined;
    clearTimeout(timer);
    const isCause = error instanceof AgentError && (error.code === "auth" || sanitizeError(error).includes(reason));
    if (!isCause) this.print(MAIN_AGENT, lines);
  }

  /** A result that comes from the log has warnings that this run sent no events for. */
  showMissedWarnings(warnings: readonly Warning[]): void {
    for (const warning of warnings)
      if (!this.#warned.has(keyOf(warning))) this.print(warning.agent, [warningLine(warning)]);
  }

  print(agent: string, lines: Line[]): void {
    this.#flush(agent);
    this.#endLine();
    const margin = this.#formatter.margin(agent);
    for (const { text, style } of lines) this.#write(`${margin}${this.#paint(text, style)}\n`);
  }

  #callsOf(entry: Entry): Call[] {
    // A run's events lack the reply that made a call, if an earlier run paused on it. So such a call gets a record here,
    // which the start of a resumed subagent would drop as that of a call that started early.
    if (entry.type === "run_started") return [];
    const { calls } = conversationOf(this.#fold, entry.agent);
    const mayBeEarly = entry.type === "tool_started" && entry.readOnly && this.#hasHadTurn.has(entry.agent);
    if ("callId" in entry && !calls.has(entry.callId) && !mayBeEarly)
      calls.set(entry.callId, newCall(entry.agent, { id: entry.callId, name: entry.name, input: undefined }));
    return applyEntry(this.#fold, entry) ?? [];
  }

  #showProgress(event: Extract<AgentEvent, { type: "tool_progress" }>): void {
    // Progress is not worth breaking a sentence that is streaming.
    if (this.#open || event.at - (this.#progressShownAt.get(event.callId) ?? -Infinity) < PROGRESS_EVERY_MS) return;
    this.#progressShownAt.set(event.callId, event.at);
    this.print(event.agent, this.#formatter.progress(event));
  }

  #addDelta(agent: string, lineStart: Line, delta: string): void {
    if (this.#buffered.get(agent)?.lineStart !== lineStart) this.#flush(agent);
    const text = (this.#buffered.get(agent)?.text ?? "") + delta;
    const halfACharacter = /[\ud800-\udbff]$/.test(text) ? 1 : 0;
    const ready = agent === MAIN_AGENT ? text.length - halfACharacter : text.lastIndexOf("\n") + 1;
    this.#buffered.set(agent, { lineStart, text: text.slice(ready) });
    this.#writeStreamed({ agent, lineStart }, text.slice(0, ready));
  }

  #flush(agent: string): void {
    const buffered = this.#buffered.get(agent);
    this.#buffered.delete(agent);
    if (buffered) this.#writeStreamed({ agent, lineStart: buffered.lineStart }, buffered.text);
  }

  #writeStreamed({ agent, lineStart }: OpenLine, modelText: string): void {
    const pieces = printableLines(modelText);
    for (const [index, piece] of pieces.entries()) {
      const isLast = index === pieces.length - 1;
      if (isLast && !piece) return;
      if (this.#open?.agent === agent && this.#open.lineStart === lineStart)
        this.#write(this.#paint(piece, lineStart.style));
      else {
        this.#endLine();
        this.#write(this.#formatter.margin(agent) + this.#paint(lineStart.text + piece, lineStart.style));
        this.#open = { agent, lineStart };
      }
      if (!isLast) this.#endLine();
    }
  }

  #endLine(): void {
    if (this.#open) this.#write("\n");
    this.#open = undefined;
  }
}

const keyOf = ({ agent, code, message }: Warning): string => JSON.stringify([agent, code, message]);

/** The log keeps no stack, so this is the one place that leads from a tool's bug to its line. */
function whereThrown(error: unknown): Line[] {
  if (!(error instanceof Error) || isToolError(error)) return [];
  const frames = String(error.stack).replace(error.message, "");
  const frame = /^ +at (?!.*(?:node:|node_modules)).*:\d+.*$/m.exec(frames)?.[0];
  return frame ? [{ text: `    ${oneLine(frame)}`, style: "dim" }] : [];
}
