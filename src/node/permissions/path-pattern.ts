// The pattern of a `Read(...)` or `Edit(...)` rule, which is in the syntax of .gitignore, and the paths that it meets.
import { readlink, realpath } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, parse, resolve, sep } from "node:path";
import type { Ignore } from "ignore";
import { wayDown } from "../files.js";
import { exists, once } from "./named-files.js";

const MAX_LINKS = 40;

/** A path that a call names. */
export interface Place {
  /** The directory that relative paths and patterns start from. */
  root: string;
  realRoot: string;
  /** Absolute, with its links unresolved. */
  written: string;
  /** Where it leads. There are two if `..` follows a link, which programs read in two ways. */
  real: string[];
  follow: (path: string) => Promise<string>;
}

export const locate = (root: string, path: string): Promise<Place> => locator(root)(path);

/** For the many paths of one check: it follows each link once. */
export function locator(root: string): (path: string) => Promise<Place> {
  const follow: Place["follow"] = once((path) => followLinks(path, 0, follow));
  return once(async (path) => {
    const written = resolve(root, path);
    const readings = new Set([written, isAbsolute(path) ? path : root + sep + path]);
    const [realRoot, ...real] = await Promise.all([root, ...readings].map((reading) => follow(reading)));
    return { root, realRoot: realRoot!, written, real: [...new Set(real)], follow };
  });
}

/** Each name of the file: from the root if it is inside, and otherwise absolute. */
export const namesOf = ({ root, realRoot, written, real }: Place): string[] =>
  [written, ...real].map((path) => wayDown(root, path) ?? wayDown(realRoot, path) ?? path.replaceAll(sep, "/"));

export const isInsideRoot = ({ realRoot, real }: Place): boolean =>
  real.every((path) => wayDown(realRoot, path) !== undefined);

/** Like `realpath`, but also for a file that does not exist yet, and for a link to one. */
async function followLinks(path: string, links = 0, follow?: Place["follow"]): Promise<string> {
  const real = exists(path) ? await realpath(path).catch(() => undefined) : undefined;
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const parent = await (follow?.(dirname(path)) ?? followLinks(dirname(path), links));
  const here = join(parent, basename(path));
  const target = exists(here) ? await readlink(here).catch(() => undefined) : undefined;
  if (target === undefined) return here;
  if (links >= MAX_LINKS) throw new Error("The path has a loop of links.");
  return followLinks(isAbsolute(target) ? target : parent + sep + target, links + 1);
}

export class PathPattern {
  /** The part before the first wildcard: absolute, or relative to the root. */
  readonly #base: string;
  /** The rest, as a line of a .gitignore in the base. Empty if there is no wildcard. */
  readonly #below: string;
  /** Set if the pattern is one name, which matches at any depth. */
  readonly #name: string | undefined;
  readonly #isAnchored: boolean;
  readonly #exceptions: PathPattern[] = [];
  readonly #matchers = new Map<string, Ignore>();

  constructor(pattern: string, restricts: boolean) {
    if (pattern.startsWith("!")) throw new Error("only `deny` and `ask` take exceptions");
    if (/\{.*,.*\}|\n/.test(pattern)) throw new Error("a pattern has no alternatives, so write a rule for each");
    if (/\[[^\]]*$|\\$|\*.*\/\.\.(\/|$)/.test(pattern)) throw new Error("it is no pattern of a .gitignore");
    const [, anchor = "", written = ""] = /^(\/\/|~\/|~$|\/)?(.*)$/.exec(
      restricts ? pattern.replace(/^\$(HOME|\{HOME\})(?=\/|$)/, "~") : pattern,
    )!;
    // To restrict all that is in a folder is to restrict the folder, and so `secrets/**` holds at any depth.
    const path = restricts ? written.replace(/(?<=[^*])\/(\*\*(\/\*)?)?$/, "") : written;
    this.#isAnchored = anchor !== "";
    const names = path.split("/");
    const firstWildcard = names.findIndex((name) => /[*?[\\]/.test(name));
    const fixed = firstWildcard < 0 ? names : names.slice(0, firstWildcard);
    this.#base = join(anchor === "//" ? sep : anchor.startsWith("~") ? homedir() : ".", ...fixed);
    this.#below = firstWildcard < 0 ? "" : `/${names.slice(firstWildcard).join("/")}`;
    this.#name = !anchor && /^(?!\.\.?\/?$)[^/]+\/?$/.test(path) ? `**/${path}` : undefined;
  }

  /** Takes paths out of a pattern that has no anchor, as a later `!` line of a .gitignore does. */
  except(exception: PathPattern): void {
    if (!this.#isAnchored) this.#exceptions.push(exception);
  }

  /** For allowing: only where the path really leads counts, so a link cannot bring another file under the rule. */
  async surelyMatches({ realRoot, real }: Place): Promise<boolean> {
    // A base outside the root was named by whoever wrote the rule, and may be a link, as /tmp is on macOS.
    const base = isAbsolute(this.#base) ? await followLinks(this.#base) : resolve(realRoot, this.#base);
    const matches = await Promise.all(
      real.map((path) =>
        this.#name ? this.#isMatch(realRoot, this.#name, path) : this.#isMatch(base, this.#below, path),
      ),
    );
    return matches.every(Boolean);
  }

  /** For restricting: any name of the file counts, in upper or lower case. */
  async mightMatch(place: Place): Promise<boolean> {
    for (const path of new Set([place.written, ...place.real])) {
      if (!(await this.#covers(place, path))) continue;
      const excepted = await Promise.all(this.#exceptions.map((exception) => exception.#covers(place, path)));
      // No exception reopens part of a folder that is restricted whole.
      if (!excepted.includes(true) || (await this.#covers(place, dirname(path)))) return true;
    }
    return false;
  }

  /** For restricting: whether it could match something in this folder, whatever is there. */
  async mightMatchBelow({ root, written, real, follow }: Place): Promise<boolean> {
    const base = resolve(root, this.#base);
    const isAtAnyDepth = this.#name !== undefined || (this.#base === "." && this.#below !== "");
    const meet = (a: string, b: string): boolean => (wayDown(a, b) ?? wayDown(b, a)) !== undefined;
    const bases = [base, await follow(base)].map((path) => path.toLowerCase());
    return isAtAnyDepth || [written, ...real].some((folder) => bases.some((one) => meet(one, folder.toLowerCase())));
  }

  async #covers({ root, realRoot, follow }: Place, path: string): Promise<boolean> {
    const base = resolve(root, this.#base);
    const anyName = this.#name ?? (this.#base === "." && this.#below.startsWith("/**/") ? this.#below : undefined);
    if (anyName) {
      const top = [root, realRoot].find((candidate) => wayDown(candidate, path) !== undefined) ?? parse(path).root;
      if (await this.#isMatch(top, anyName, path, true)) return true;
    }
    for (const candidate of new Set([base, resolve(realRoot, this.#base), await follow(base)]))
      if (await this.#isMatch(candidate, this.#below, path, true)) return true;
    return false;
  }

  async #isMatch(base: string, line: string, path: string, inAnyCase = false): Promise<boolean> {
    const fold = (text: string): string => (inAnyCase ? text.normalize().toLowerCase() : text);
    const way = wayDown(fold(base), fold(path));
    if (way === undefined || !line) return way !== undefined;
    if (!this.#matchers.has(line)) {
      const { default: ignore } = await import("ignore");
      // In a restriction, the brackets of `app/[id]/**` may be part of a folder's name.
      const lines = inAnyCase ? [line, line.replaceAll(/(?<!\\)[[\]]/g, "\\$&")] : [line];
      this.#matchers.set(line, ignore({ ignorecase: inAnyCase, allowRelativePaths: true }).add(lines.map(fold)));
    }
    return way !== "" && this.#matchers.get(line)!.ignores(way);
  }
}
