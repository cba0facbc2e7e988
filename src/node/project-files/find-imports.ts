// Finds the `@path` words of a Markdown text that may be imports, and takes out its comments.

export interface Mention {
  /** Where the word starts and ends in the text. */
  start: number;
  end: number;
  /** The paths that it may mean, likeliest first. The last has no punctuation or #fragment. */
  paths: string[];
  /** Nothing else is on its line. */
  isAlone: boolean;
}

const CODE_OR_COMMENT = new RegExp(
  [
    // A fenced block, which may be in a list or a quote, and may lack its end.
    /^[ \t>]*(?:(?:[-*+]|\d+\.) +)?(`{3,}(?=[^`\n]*$)|~{3,})[^]*?(?:^[ \t>]*\1[`~]*[ \t]*$|(?![^]))/,
    // A code span, which ends within its paragraph.
    /(?<![`\\])(?<ticks>`+)(?!`)(?:[^\n]|\n(?![ \t]*(?:\n|```|~~~)))*?(?<!`)\k<ticks>(?!`)/,
    /<!--[^]*?-->/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gm",
);
const PATH = /(?:\\ |[^\s`<>|\0\]、。，：；（）「」])+/.source;
const MENTION = new RegExp(String.raw`(?<![\w@\\/.+-])@(${PATH})`, "g");
const ALONE = new RegExp(String.raw`^([ \t]*)@${PATH}[ \t]*$`, "gm");

/** Without the HTML comments that begin a line, which are notes for people. Those in code stay. */
export function withoutComments(text: string): string {
  const marked = text.replaceAll(CODE_OR_COMMENT, (found, _fence, _ticks, at: number) =>
    found.startsWith("<!--") && /(?:^|\n) {0,3}$/.test(text.slice(Math.max(0, at - 4), at)) ? "\0" : found,
  );
  return marked.replaceAll(/^ *\0[ \t]*\n?/gm, "");
}

export function findImports(text: string): Mention[] {
  const prose = text.replaceAll(CODE_OR_COMMENT, (code) => code.replaceAll(/[^\n]/g, "\0"));
  const alone = new Set([...text.matchAll(ALONE)].map(({ 1: indent, index }) => index + indent!.length));
  return [...prose.matchAll(MENTION)].map(({ 0: word, 1: written, index: start }) => {
    const end = start + word.length;
    const path = written!.replaceAll("\\ ", " ").replaceAll("\\", "/");
    const bare = path.replace(/#.*/, "").replace(/[.,;:!?)*_"'”’]+$/, "");
    return { start, end, paths: [...new Set([path, bare])], isAlone: alone.has(start) };
  });
}
