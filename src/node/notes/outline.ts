// Finds the sections of progress.md, in whichever style of Markdown a person wrote them.

export const TITLES = { goal: "Goal", constraints: "Constraints", done: "Done", todo: "To do" };
export const BULLET = /^\s*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s+)?/;

export interface Span {
  start: number;
  end: number;
}

/** The lines from below a heading to the next one. A subheading has the name of the section that it is in. */
interface Section extends Span {
  name: string | undefined;
}

export const indentOf = (line: string): number => line.search(/\S/);

export function sectionsOf(lines: readonly string[]): Section[] {
  const sections: Section[] = [];
  let open: { name: string; level: number } | undefined;
  for (const [at, line] of withoutCode(lines).entries()) {
    const marks = /^ {0,3}(#{1,6})\s/.exec(line)?.[1];
    const underline = /^\w/.test(line) && !BULLET.test(line) && /^(?:=+|-{2,})\s*$/.exec(lines[at + 1] ?? "")?.[0];
    if (!marks && !underline) continue;
    const level = marks?.length ?? (String(underline).startsWith("=") ? 1 : 2);
    const name = line.toLowerCase().replaceAll(/\P{L}/gu, "");
    const known = Object.keys(TITLES).find((title) => [title, `${title}s`].includes(name));
    if (known) open = { name: known, level };
    else if (open && level <= open.level) open = undefined;
    if (sections.length > 0) sections.at(-1)!.end = at;
    sections.push({ name: open?.name, start: at + (marks ? 1 : 2), end: lines.length });
  }
  return sections;
}

/** The same lines with fenced code masked, since a `#` or `-` in there is neither a heading nor an item. */
export function withoutCode(lines: readonly string[]): string[] {
  let fence: { marks: string; at: number } | undefined;
  const masked = lines.map((line, at) => {
    const marks = /^\s*(`{3,}(?!.*`)|~{3,})/.exec(line)?.[1];
    if (!fence && !marks) return line;
    if (!fence) fence = { marks: marks!, at };
    const mask = "`".padStart(indentOf(lines[fence.at]!) + 1);
    if (at > fence.at && marks?.startsWith(fence.marks) && marks === line.trim()) fence = undefined;
    return mask;
  });
  if (fence) throw new Error(`the code block on line ${fence.at + 1} is never closed`);
  return masked;
}
