// Holds what a command prints, as plain text and in bounded memory: its start and its end.
/* oxlint-disable no-control-regex */

/** A terminal's commands: those with parameters, those with a string, and the short ones. Then the bell and the shifts. */
const ESCAPES =
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x07\x0e\x0f\x7f-\x9f]/g;
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]{0,64}|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,4})$/;
const TO_FIRST_COLUMN = /\x1b\[[01]?G/g;
/** These may separate fields, as NUL does for `find -print0`, so each is shown by its Unicode symbol. */
const OTHER_CONTROLS = /[\0-\x06\x0b\x0c\x10-\x1f]/g;
const KEPT_AT_EACH_END = 400_000;

export class Output {
  /** How many characters were printed, those that were not kept included. */
  length = 0;
  #start = "";
  #end = "";
  #unfinished = "";

  /** Returns what it added. An escape sequence that is cut in two waits for its other half. */
  add(piece: string): string {
    const raw = this.#unfinished + piece;
    this.#unfinished = UNFINISHED_ESCAPE.exec(raw)?.[0] ?? "";
    const text = raw
      .slice(0, raw.length - this.#unfinished.length)
      .replaceAll(TO_FIRST_COLUMN, "\r")
      .replaceAll(ESCAPES, "")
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
    const end = this.#end.slice(-KEPT_AT_EACH_END);
    const endOffset = this.length - end.length;
    const lost = endOffset - Math.max(offset, this.#start.length);
    const gap = lost > 0 ? `\n[${lost} characters were not kept]\n` : "";
    const text = this.#start.slice(offset) + gap + end.slice(Math.max(0, offset - endOffset));
    return text.split("\n").map(lastWritten).join("\n").toWellFormed().trimEnd();
  }
}

/** What is left of a line that was written over, as by a progress bar. */
function lastWritten(line: string): string {
  const last = line.split("\r").findLast(Boolean) ?? "";
  if (!last.includes("\b")) return last;
  const kept: string[] = [];
  for (const character of last) {
    if (character === "\b") kept.pop();
    else kept.push(character);
  }
  return kept.join("");
}
