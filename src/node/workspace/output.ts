// Holds what a command prints, as plain text and in bounded memory: its start and its end.
/* oxlint-disable no-control-regex */

/** A terminal's commands: those with parameters, those with a string, and the short ones. Then the bell and the shifts. */
const ESCAPES =
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x07\x0e\x0f]/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]{0,64}|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,4})$/;
const TO_FIRST_COLUMN = /\x1b\[[01]?G/g;
/** These may separate fields, as NUL does for `find -print0`, so each is shown by its Unicode symbol. */
const OTHER_CONTROLS = /[\0-\x06\x0b\x0c\x10-\x1f]/g;
const HIGH_CONTROLS = /[\x7f-\x9f]/g;
/** How a manual page writes a bold or an underlined letter. */
const OVERSTRUCK = /_\x08(?=[^\n])|(.)\x08(?=\1)/gu;
const KEPT_AT_EACH_END = 400_000;

export class Output {
  /** How many characters were printed, those that were not kept included. */
  length = 0;
  #start = "";
  #end = "";
  #unfinished = "";

  /** Returns what it added. An escape sequence that is cut in two waits for its other half. */
  add(piece: string, isLast = false): string {
    const raw = this.#unfinished + piece;
    this.#unfinished = isLast ? "" : (UNFINISHED_ESCAPE.exec(raw)?.[0] ?? "");
    const text = raw
      .slice(0, raw.length - this.#unfinished.length)
      .replaceAll(TO_FIRST_COLUMN, "\r")
      .replaceAll(ESCAPES, "")
      .replaceAll(HIGH_CONTROLS, (control) => `\\x${control.charCodeAt(0).toString(16)}`)
      .replaceAll(OTHER_CONTROLS, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)));
    const room = KEPT_AT_EACH_END - this.#start.length;
    this.length += text.length;
    this.#start += text.slice(0, room);
    this.#end += text.slice(room);
    // Cutting copies the text, so it is not done for every piece.
    if (this.#end.length > 2 * KEPT_AT_EACH_END) this.#end = this.#end.slice(-KEPT_AT_EACH_END);
    return text;
  }

  /** What was printed from this character on. */
  from(offset: number): string {
    const text = this.raw(offset).replaceAll(OVERSTRUCK, "").replaceAll("\b", "␈");
    return text.split("\n").map(splitAtReturns).join("\n").toWellFormed().trimEnd();
  }

  /** The same, with its carriage returns and backspaces. */
  raw(offset: number): string {
    const end = this.#end.slice(-KEPT_AT_EACH_END);
    const endOffset = this.length - end.length;
    const lost = endOffset - Math.max(offset, this.#start.length);
    const gap = lost > 0 ? `\n[${lost} characters were not kept]\n` : "";
    return this.#start.slice(offset) + gap + end.slice(Math.max(0, offset - endOffset));
  }
}

/**
 * A bare CR may end a line of data, so it counts as a line break. Only a progress bar is shortened, and that is said. Its
 * states all have a percentage and the same first word.
 */
function splitAtReturns(line: string, index: number, lines: string[]): string {
  if (!line.includes("\r")) return line;
  const states = line.split("\r").filter(Boolean);
  const firstWord = (state: string): string | undefined => /^[^\p{L}%]*(\p{L}*)/u.exec(state)![1];
  const isUnendedData = index === lines.length - 1 && line.endsWith("\r") && !line.startsWith("\r");
  const isBar = (state: string): boolean => /\d ?%/.test(state) && firstWord(state) === firstWord(states[0]!);
  if (states.length < 3 || isUnendedData || !states.every(isBar)) return states.join("\n");
  return `${states.at(-1)} [${states.length - 1} earlier states of this line, each ended by CR, are left out]`;
}
