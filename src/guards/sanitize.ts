// Takes stacks, secrets and the host's directories out of an error before the model or the log gets it.
import { messageOf } from "../util/errors.js";
import { shorten } from "../util/text.js";
import { hideSecrets } from "./secrets.js";

const MAX_ERROR_CHARS = 2000;
// Only this much is searched, so the work is bounded however large the error is.
const SEARCHED_CHARS = 4 * MAX_ERROR_CHARS;
// oxlint-disable-next-line no-control-regex
const COLORS = /(?:\x1b|\\u001b)\[[\d;]*m/g;

/** A thrown value as the model may see it: no stack, secrets or host directories, and not too long. */
export function sanitizeError(thrown: unknown): string {
  const whole = messageOf(thrown);
  let text = whole.slice(0, SEARCHED_CHARS);
  // Half a secret at the cut would match no pattern.
  if (whole.length > SEARCHED_CHARS) text = `${text.replace(/\s\S{1,500}$/, " ")}…`;
  return shorten(clean(text).trim(), MAX_ERROR_CHARS).toWellFormed() || "The error had no message.";
}

/** Whether a text is short enough to be searched, and holds nothing that would be taken out. */
export const isHarmless = (text: string): boolean => text.length <= SEARCHED_CHARS && clean(text) === text;

function clean(text: string): string {
  // A color code between a name and its value, or before a path, would defeat the patterns.
  const uncolored = text.replace(COLORS, "");
  const cleaned = hideDirectories(hideSecrets(removeStacks(uncolored)));
  return cleaned === uncolored ? text : cleaned;
}

// What follows "at" in a frame.
const AFTER_AT = [
  /^(?:async |new )?\S+(?: \[as \S+\])? ?\((?:.*[^\d\s:](?::\d+)+|native|<anonymous>|index \d+|Native Method|Unknown Source)\)/,
  /^(?:async )?(?:[^\s:]*[^\d\s:]|[a-z]+:\S*|(?:\/|[A-Za-z]:\\).*):\d+(?::\d+)?(?: \{|,)?\s*$/,
  /\(.*:\d+:\d+\)(?: \{|,)?\s*$/,
  /^(?:async|new) [\w$.<>]+\s*$|^<anonymous>/,
  // Java and .NET
  /^[\w$]+[./][\w$.<>/`+[\]]+\(/,
];

const OTHER_FRAMES = [
  /^(?: {4}|\t)\s*at [A-Za-z_$][\w$.<>]*\s*$/,
  /^\s+\.\.\. \d+ (?:lines matching cause stack trace \.\.\.|common frames omitted)|^\t\.\.\. \d+ more\s*$/,
  // Firefox and Safari, Python, Ruby, Go, PHP
  /^[\w$.<>/*]*@(?:[a-z]+:\/\/|\/)\S+:\d+:\d+\s*$/,
  /^\s*File ".*", line \d+/,
  /^\s+from \S+:\d+:in /,
  /^\t\S+\.go:\d+(?: \+0x[\da-f]+)?\s*$/,
  /^#\d+ \S+\.php\(\d+\): /,
];

// A stack inside a JSON string or an inspected object has "\n" written out.
const ESCAPED_LINE = /(?:\\{1,4}r)?\\{1,4}n((?: {2,16}|\\{1,4}t)at (?:[^\\"'\n]|\\{2}(?!n {2}))+)/g;
// Some loggers join the lines of a stack with spaces, or make a list of them.
const JOINED_FRAME =
  /[ \t]{0,16}\bat (?:async |new )?[\w$.<>]+ (?:\[as \w+\] )?\((?:\/|file:|node:|[A-Z]:\\)[^()\n]{1,300}:\d+:\d+\)/g;

function removeStacks(text: string): string {
  return text
    .split(/(?<=\n)/)
    .filter((line) => !isFrame(line))
    .join("")
    .replace(ESCAPED_LINE, (all, line: string) => (isFrame(line.replace(/^\\+t/, "\t")) ? "" : all))
    .replace(JOINED_FRAME, "");
}

function isFrame(line: string): boolean {
  const afterAt = /^[ \t]+(?:'\s+)?at (.{1,600})/.exec(line)?.[1]?.replace(/(?:\\n)?'(?: \+|,)?$/, "");
  if (afterAt && AFTER_AT.some((pattern) => pattern.test(afterAt))) return true;
  return OTHER_FRAMES.some((pattern) => pattern.test(line));
}

const SEGMENT = String.raw`[^\s/\\'"\x60<>|:,;()]+`;
const FOLDER = `${SEGMENT}(?: [A-Z(][^\\s/\\\\'":]*){0,2}`;
const WINDOWS = new RegExp(
  String.raw`(?:file:\/\/\/?|\b)[A-Za-z]:(?!\\n\s)[\\/]+(?:${FOLDER}[\\/]+)*|(?<![^\s'"(=])\\{2,4}(?![nrt"]\W)(?:${FOLDER}\\+)+`,
  "g",
);
// The memory tool's paths are the model's own, and no place on the host.
const POSIX = new RegExp(
  String.raw`(?:file:\/\/|(?<=\w:)\/\/\/?|(?<=^|[\s'"\x60(=,;[{|‘“]|\s[<>@]|[\w"]>|\\[nt]|\s-[A-Za-z]|[\w)]:(?!\/\/))~?)\/(?!api\/|v\d+\/|memories\/)(?:${FOLDER}\/)+(?=(${SEGMENT})?)`,
  "g",
);
// The last part of a home directory is the name of a user, not of a file.
const HOME = /(?<![\w/.])(?:\/home\/|\/Users\/|[A-Z]:\\{1,2}Users\\{1,2})[\w.-]*\w(?=$|['"`,:)\n]| [a-z])/g;

const HOST_ROOT =
  /^(?:[~f]|\/\/|\/(?:home|Users|root|srv|var|tmp|opt|usr|etc|mnt|app|data|work|workspaces?|private|Volumes|proc|run|nix|builds?)\/)/;
const ABOUT_FILES = /\bE(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR)\b|\b(?:[Ff]ile|[Dd]irectory|[Ff]older|module|cwd)\b/;
const AFTER_METHOD = /\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)[ :]$/;
const AFTER_ROUTE_WORD = /(?:route|endpoint|url|uri|pointer|instancePath|request to|redirect(?:ed)? to)\W{1,5}$/i;
const ABOUT_HTTP_OR_SCHEMA = /\bHTTP\b|(?<![\w:./-])[45][0-2]\d(?![\w:/-])|\bmust (?:be|have|match|NOT)\b/;
const ROUTE_PARTS = /\/(?:\d+(?:\/|$)|\{\w+\})|\?\w+=/;
const REGULAR_EXPRESSION = /^\/\^|[$+*\]}]\/[dgimsuy]*$/;

function hideDirectories(text: string): string {
  return text
    .replace(HOME, (home, at: number) => (AFTER_METHOD.test(before(text, at)) ? home : "…/"))
    .replace(WINDOWS, "…/")
    .replace(POSIX, (folders, name: string | undefined, at: number, whole: string) =>
      isHostPath(folders + (name ?? ""), before(whole, at), whole.slice(Math.max(0, at - 100), at + 200))
        ? "…/"
        : folders,
    );
}

const before = (text: string, at: number): string => text.slice(Math.max(0, at - 20), at);

/** Routes, JSON pointers and regular expressions have slashes too. In doubt, it is a path of the host. */
function isHostPath(path: string, lead: string, around: string): boolean {
  if (AFTER_METHOD.test(lead)) return false;
  if (HOST_ROOT.test(path)) return true;
  if (AFTER_ROUTE_WORD.test(lead) || REGULAR_EXPRESSION.test(path)) return false;
  if (/\.[a-z]\w{0,6}\.?$/i.test(path) || ABOUT_FILES.test(around)) return true;
  return !ROUTE_PARTS.test(path) && !ABOUT_HTTP_OR_SCHEMA.test(around);
}
