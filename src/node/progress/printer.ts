import { MAIN_AGENT } from "../../log/entries.js";
import type { AgentEvent } from "../../loop/events.js";
import { isToolError } from "../../tools/tool.js";
import { turnLine, VOICES, Wording, type Line } from "./wording.js";
import { oneLine, printableLines, type Paint } from "../terminal.js";

interface OpenLine {
  agent: string;
  voice: Line;
}

/** Turns events into text. The main agent streams. Subagents may speak at once, so they get whole lines. */
export class ProgressPrinter {
  readonly #wording = new Wording();
  readonly #paint: Paint;
  readonly #write: (text: string) => void;
  /** The unfinished line that is on the screen. */
  #open: OpenLine | undefined;
  /** What each agent has said that is not on the screen yet. */
  readonly #held = new Map<string, { voice: Line; text: string }>();

  constructor(paint: Paint, write: (text: string) => void) {
    this.#paint = paint;
    this.#write = write;
  }

  show(event: AgentEvent): void {
    switch (event.type) {
      case "text_streamed":
        return this.#hear(event.agent, VOICES.text, event.text);
      case "thinking_streamed":
        return this.#hear(event.agent, VOICES.thinking, event.text);
      case "turn_started":
        return this.print(event.agent, [turnLine(event.turn)]);
      case "run_started":
      case "setup_changed":
        return;
      default: {
        const lines = this.#wording.lines(event, { streamed: true });
        if ("error" in event && event.outcome === "error") lines.push(...whereThrown(event.error));
        // A call that starts early must not break the sentence that is streaming.
        if (lines.length > 0 || event.type !== "tool_started") this.print(event.agent, lines);
      }
    }
  }

  print(agent: string, lines: Line[]): void {
    this.#release(agent);
    this.#endLine();
    const margin = this.#wording.margin(agent);
    for (const { text, style } of lines) this.#write(`${margin}${this.#paint(text, style)}\n`);
  }

  #hear(agent: string, voice: Line, delta: string): void {
    if (this.#held.get(agent)?.voice !== voice) this.#release(agent);
    const text = (this.#held.get(agent)?.text ?? "") + delta;
    const halfACharacter = /[\ud800-\udbff]$/.test(text) ? 1 : 0;
    const ready = agent === MAIN_AGENT ? text.length - halfACharacter : text.lastIndexOf("\n") + 1;
    this.#held.set(agent, { voice, text: text.slice(ready) });
    this.#speak({ agent, voice }, text.slice(0, ready));
  }

  #release(agent: string): void {
    const held = this.#held.get(agent);
    this.#held.delete(agent);
    if (held) this.#speak({ agent, voice: held.voice }, held.text);
  }

  #speak({ agent, voice }: OpenLine, said: string): void {
    const pieces = printableLines(said);
    for (const [index, piece] of pieces.entries()) {
      const isLast = index === pieces.length - 1;
      if (isLast && !piece) return;
      if (this.#open?.agent === agent && this.#open.voice === voice) this.#write(this.#paint(piece, voice.style));
      else {
        this.#endLine();
        this.#write(this.#wording.margin(agent) + this.#paint(voice.text + piece, voice.style));
        this.#open = { agent, voice };
      }
      if (!isLast) this.#endLine();
    }
  }

  #endLine(): void {
    if (this.#open) this.#write("\n");
    this.#open = undefined;
  }
}

/** The log keeps no stack, so this is the one place that leads from a tool's bug to its line. */
function whereThrown(error: unknown): Line[] {
  if (!(error instanceof Error) || isToolError(error)) return [];
  const frames = String(error.stack).replace(error.message, "");
  const frame = /^ +at (?!.*(?:node:|node_modules)).*:\d+.*$/m.exec(frames)?.[0];
  return frame ? [{ text: `    ${oneLine(frame)}`, style: "dim" }] : [];
}
