// Finds secrets in text, by their form or by the name that stands before them.

const VARIANT = String.raw`(?:_?(?:base|hash|value|string|data|json|b64|base64|hex|pem|confirm(?:ation)?|prod(?:uction)?|live|test|dev|staging|old|new|v?\d{1,4})){0,3}$`;
const PASSWORD = new RegExp(String.raw`(?:ssword|passwd|pass_?(?:phrase|code)|pwd|(?:_|store|key)pass|_pw)${VARIANT}`);
const SECRET = new RegExp(
  String.raw`(?:secret|token|credentials?|signature|authorization|cookie|(?:api|access|account|private|secret|signing|encryption|master|license|auth|client|consumer|subscription|shared|hmac)_?key(?:_?id)?)${VARIANT}`,
);
const PERHAPS_SECRET = /password|secret|token|api_?key|(?:^|_)(?:pass|auth|jwt|otp|pat|sid|session_?id)$|._key$/;
// These describe a secret, or are keys and tokens of another sort.
const NO_SECRET =
  /_(?:file|path|dir|name|arn|ur[li]|type|count|length|limit|at|(?<!(?:key|session|secret)_)id)$|(?:^|_)(?:page|continuation|next|sync|idempotency|max|min|stop|eos|bos|pad)_token$|(?:^|_)(?:primary|foreign|unique|duplicate|partition|sort|range|row|cache|idempotency|object|s3|routing|public|issue|project|translation)_key$/;

/** How surely a name is that of a secret. After a `perhaps`, the look of the value decides. */
export function kindOfName(name: string): "password" | "secret" | "perhaps" | undefined {
  const words = name
    .slice(-80)
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[ .-]/g, "_")
    .toLowerCase();
  if (NO_SECRET.test(words)) return undefined;
  if (PASSWORD.test(words)) return "password";
  if (SECRET.test(words) || /[A-Z\d]_KEY$|^[Xx]-.*-[Kk]ey$|^_auth$/.test(name)) return "secret";
  return PERHAPS_SECRET.test(words) ? "perhaps" : undefined;
}

/** Whether a value has the mix of characters of a key, which words, numbers and dates lack. */
function looksRandom(value: string): boolean {
  return (value.match(/[A-Za-z\d+=]{8,}/g) ?? []).some(
    (run) =>
      (/\d/.test(run) && /[A-Za-z]/.test(run) && !/^[a-z]{1,7}\d\d?$/i.test(run)) ||
      /^[A-Za-z]{32}|[A-Z]{2}[a-z]{1,2}[A-Z]{2}/.test(run),
  );
}

/** What stands in for a value, as `undefined` and `$TOKEN` do. */
const NO_VALUE =
  /^(?:(?:undefined|null|nil|None|true|false|True|False|YES|NO)[)}\].]*$|\*+$|\[redacted\]|<[a-zA-Z_ -]+>?$|\$\{?[A-Z_]+\}?$|process\.env\.)/;
/** What a validator or a type says about a field. */
const COMPLAINT =
  /^(?:must|should|is|was|has|does|cannot|can't|not|no|too|expected|invalid|incorrect|required|missing|expired|revoked|malformed|empty|failed|string|number|boolean|include|omit|same-origin)(?:$|\s|[.:;)}\]]+(?:$|\s))/i;

export const HIDDEN = "[redacted]";

// A quote that is never closed, as in a message that was cut, runs to the end of its line.
const QUOTED = String.raw`\\{1,3}"(?:(?!\\{1,3}").)*(?:\\{1,3}")?|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|\x60[^\x60\n]*\x60?`;
// A separator or a quote belongs to the value unless the next field, or nothing, comes after it.
const BARE = String.raw`(?:[^\s,;&"']|[,;&]+(?!(?:[A-Za-z]{1,20} ){0,3}[\w.-]{1,40}[=:])(?=[^\s,;&"'\\{[])|["'](?=\w))+`;
const YAML_BLOCK = String.raw`[|>][+-]?\r?\n([ \t]+)\S.*(?:\r?\n\1.*)*`;
const BRACKETED = String.raw`\[[^[\]]{0,1000}\]|\{[^{}]{0,1000}\}|<Buffer [^>]{0,300}>|[\w.]{1,40}\((?:${QUOTED})\)`;
const VALUE = new RegExp(`${YAML_BLOCK}|(?:${BRACKETED})(?!\\w)|[bru]?(?:${QUOTED})|${BARE}`, "y");
const ARGUMENT = new RegExp(String.raw`${QUOTED}|(?:\\ |[^\s"']|["'](?=\w))+`, "y");

const NAME = String.raw`(?<![\w.-])((?:(?:api|access|account|private|secret|signing|encryption|license) (?=key))?[\w.-]+)`;
const ASSIGNMENT = new RegExp(
  String.raw`${NAME}(?:\\{0,3}["'])?[\])]?[ \t]*(: string =|=>|:=|={1,3}|:(?!:)|%3D)[ \t]*(?:\r?\n[ \t]+(?![\w-]+:))?`,
  "gi",
);
const FLAG = /(?<![\w-])--?([a-z][\w.-]*)(?:[ \t]+|\\?["'],\s*)(?!-)/gi;
const TAG = /<(?:[\w-]+:)?([\w.-]+)(?:\s[^<>]{0,300})?(?<!\/)>\s*(?=\S)/g;
const TAG_CONTENT = /<!\[CDATA\[[^]{0,2000}?\]\]>|[^<]+(?=<\/)|[^<\s]+$/y;
// A list of pairs, or a name and a value that are fields of their own.
const PAIR = /\[\s*["']([\w.-]+)["'],\s*(?=(?:"[^"\n]*"|'[^'\n]*')\s*\])/g;
const NAME_THEN_VALUE =
  /\b(?:name|key)\\?["']?\s?[:=]\s?\\?["']?([\w.-]+)\\?["']?,?\s*(?:\\?["'])?value\\?["']?\s?[:=]\s?/gi;
const MENTION = new RegExp(`${NAME}(?: (?:is|was|provided|given|supplied|used|value):?)? (?=\\S)`, "gi");

const AFTER_PARSER_WORD =
  /\b(?:unexpected|expected|unknown|unrecogni[sz]ed|illegal|offending|stray|found|got|near|last|next) $/i;
const CODE = /^(?:await |new |[\w.]+\((?!["'`]))/;

/** Gives the length of the secret that starts at `at`, or 0. `lead` is the match that ends there. */
type Measure = (lead: RegExpExecArray, text: string, at: number) => number;

export function hideSecrets(given: string): string {
  let text = SHAPES.reduce((rest, shape) => rest.replace(shape, `$1${HIDDEN}`), given);
  text = hideAfter(text, NAME_THEN_VALUE, measurePaired);
  text = hideAfter(text, PAIR, (lead, all, at) =>
    looksRandom(read(VALUE, all, at)) ? measurePaired(lead, all, at) : 0,
  );
  text = hideAfter(text, TAG, measureTagged);
  text = hideAfter(text, ASSIGNMENT, measureAssigned);
  text = hideAfter(text, FLAG, measureArgument);
  return hideAfter(text, MENTION, measureMentioned);
}

// Only the name is matched at first, so that the value of a harmless name is searched too.
function hideAfter(text: string, leads: RegExp, measure: Measure): string {
  let kept = "";
  let from = 0;
  for (const lead of text.matchAll(leads)) {
    const kind = lead.index < from ? undefined : kindOfName(lead[1]!);
    const at = lead.index + lead[0].length;
    // A first look at the start saves reading one long value again for each name inside it.
    if (!kind || (kind === "perhaps" && !looksRandom(text.slice(at, at + 60)))) continue;
    const length = text.startsWith(HIDDEN, at) && !isHeader(lead[1]!) ? 0 : measure(lead, text, at);
    if (length === 0) continue;
    kept += text.slice(from, at) + HIDDEN;
    from = at + length;
  }
  return kept + text.slice(from);
}

function read(sticky: RegExp, text: string, at: number): string {
  sticky.lastIndex = at;
  return sticky.exec(text)?.[0] ?? "";
}

const isHeader = (name: string): boolean => /(?:authorization|cookie)$/i.test(name);

const unquoted = (value: string): string =>
  value.replace(/^(?:\{\s*\\?"?\w+\\?"?:\s*)?(?:\[\s*(?=\\?["']))?\\{0,3}["'`]|\\{0,3}["'`](?:\s?\])?(?:\s?\})?$/g, "");

function isSecret(name: string, value: string): boolean {
  const inner = unquoted(value);
  if (inner === "" || NO_VALUE.test(inner)) return false;
  if (kindOfName(name) === "perhaps") return !/^[{[]/.test(value) && looksRandom(inner);
  return !COMPLAINT.test(inner) || looksRandom(inner);
}

const measurePaired: Measure = (lead, text, at) => {
  const value = read(VALUE, text, at);
  return isSecret(lead[1]!, value) ? value.length : 0;
};

const measureTagged: Measure = (lead, text, at) => {
  const value = read(TAG_CONTENT, text, at).trimEnd();
  // In a usage line, `<token>` is followed by other words and never closed.
  const closer = text.slice(at + value.length, at + value.length + 100);
  return (closer.includes(`${lead[1]}>`) || looksRandom(value)) && isSecret(lead[1]!, value) ? value.length : 0;
};

const measureAssigned: Measure = (lead, text, at) => {
  const [all, name = "", separator] = lead;
  const before = text.slice(Math.max(0, lead.index - 20), lead.index);
  const after = text.slice(at, at + 80);
  const value = read(VALUE, text, at);
  // The fields of a nested object are judged one by one.
  if (/^[{[]$/.test(value) || !isSecret(name, value)) return 0;
  if (all.endsWith("= ") && CODE.test(after)) return 0;
  // The password of this URL is hidden already.
  if (/^\w+:\/\/[^\s@]*\[redacted\]@/.test(value)) return 0;
  if (separator === ":" && kindOfName(name) !== "password" && !looksRandom(value)) {
    if (/^token$/i.test(name) && (AFTER_PARSER_WORD.test(before) || !/\w/.test(value))) return 0;
    if (/^signature$/i.test(name) && /^['"]?[\w.]*[(<]/.test(after)) return 0;
    // "Could not refresh token: connection refused" names a step and why it failed.
    const goesOn = /^(?!Bearer|Basic|Digest|Token)(?:[A-Za-z][a-z]* [A-Za-z]+\b|E[A-Z]{4,}\b)/i.exec(after)?.[0];
    if (/[a-z] $/.test(before) && all.endsWith(" ") && goesOn && !looksRandom(goesOn)) return 0;
  }
  if (/^(?:\\*["'`]|[[{|])/.test(value)) return value.length;
  if (isHeader(name)) return headerLength(before.at(-1), text, at);
  if (/phrase$/i.test(name)) return Math.max(value.length, read(/[^\r\n,;"']*/y, text, at).length);
  // In a connection string, only a semicolon ends a value.
  if (before.endsWith(";")) return Math.max(value.length, read(/[^\r\n;=]*(?=;)/y, text, at).length);
  return value.length;
};

/** A header's value has spaces in it. It runs to the end of the line, or of the quotes that the header stands in. */
function headerLength(opener: string | undefined, text: string, at: number): number {
  const line = read(/.*/y, text, at);
  const end =
    opener === '"' || opener === "'" ? line.search(new RegExp(`\\\\?${opener}(?=$|[\\s\\]}]|,\\s?["'])`)) : -1;
  return end < 0 ? line.length : end;
}

const measureArgument: Measure = (lead, text, at) => {
  const value = read(ARGUMENT, text, at);
  if (lead[1]!.startsWith("no-") || /^(?:or|and|flag|option|argument|to|requires|needs|instead)$/.test(value)) return 0;
  return isSecret(lead[1]!, value) ? value.length : 0;
};

const measureMentioned: Measure = (lead, text, at) => {
  const name = lead[1]!;
  if (kindOfName(name) === "perhaps") return 0;
  const value = read(ARGUMENT, text, at).replace(/[.,;:)]$/, "");
  if (!isSecret(name, value)) return 0;
  if (kindOfName(name) === "password" && /^(?:'.+'|".+")$/.test(value)) return value.length;
  if (AFTER_PARSER_WORD.test(text.slice(Math.max(0, lead.index - 20), lead.index))) return 0;
  return !/[=:(]./.test(value.replace(/=+$/, "")) && looksRandom(value) ? value.length : 0;
};

const SHELL_WORD = String.raw`(?:${QUOTED}|[^\s"']+)`;

/** A short flag means a password only to some programs: `-p` is a port to ssh, and takes no value in mkdir. */
const flagOf = (programs: string, flag: string): RegExp =>
  new RegExp(String.raw`(\b(?:${programs})\b[^\n|;]{0,300}? ${flag})(?!-)${SHELL_WORD}`, "g");

// Group 1 of each pattern stays, and the rest of the match is hidden.
const SHAPES = [
  /()-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,40}-----[\s\S]*?(?:-----END [A-Z ]*-----|$)/g,
  // A port and a path are no password, even if an @ comes later.
  /(:\/\/[^\s:/"[]*:)(?!\d{2,5}[/?,'])(?:(?!:\/\/)[^\s"])*(?=@[\w[])/g,
  /(:\/\/)[^\s:/@"]{16,}(?=@)/g,
  /(\w:)[^\s:]{1,200}(?=@(?:tcp|unix)\()/g,
  /(hooks\.slack\.com\/(?:services|workflows|triggers)\/|discord(?:app)?\.com\/api\/webhooks\/|api\.telegram\.org\/bot)[\w/:-]{16,}/g,
  /([?&](?:key|sig|auth|code(?!=\w{1,4}\b))=)[^\s&"']+/gi,
  /(\bbearer )(?!(?:tokens?|auth[a-z]*|scheme|headers?|credentials?|prefix|format|undefined|missing|required)\b|(?:realm|error|scope)=)[\w.~+/=-]{6,}/gi,
  /(\bBasic )(?![A-Z][a-z]+\b(?![+/=]))(?=[a-z]*[A-Z\d])[\w+/]{8,}=*/g,
  /(\bIDENTIFIED (?:WITH \w+ )?BY )'[^'\n]*'/gi,
  /((?<!\S)(?:-[uU] ?|-[a-zA-Z]{1,4}u |--(?:proxy-)?user[ =])(?!\d+:\d|\w+:\/\/|root:root\b)(["'])?[^\s:"']{0,100}:)(?:(?<=["'][^\s:]{0,100}:)[^"'\n]+|[^\s"']+)/g,
  /(-pass(?:in|out)? pass:)\S+/g,
  // Elsewhere, these words are too common to count as the names of secrets.
  new RegExp(
    String.raw`(\b(?:pass|PASS)=(?!\d{1,3}\b|true|false)|\bpass["']?: ?(?=["'])|--pass )(?!-)${SHELL_WORD}`,
    "g",
  ),
  /(<pass>)[^<]+(?=<\/)/g,
  /((?:--auth[ =]|\bauth["']?: ?["'])[^\s:"']{1,100}:)[^\s"']+/g,
  /(--key[ =])(?=[a-z]*[A-Z])(?=[A-Za-z]*\d)[\w+=-]{12,}(?![\w./])/g,
  flagOf("mysql(?:dump|admin)?|mariadb|7za?", "-p"),
  flagOf("sshpass|(?:docker|podman|az|oc|registry) login|mongo(?:sh|dump|restore|export|import)?", "-p ?"),
  flagOf("redis-cli", "-a "),
  flagOf("sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub", "-P ?"),
  flagOf("ldap(?:search|add|modify|delete)", "-w ?"),
  // Keys that their issuers mark with a prefix, and JSON web tokens.
  /()\b(?:[sr]k[-_](?=live|test|ant-|proj-|[\w-]{0,40}[A-Z\d]|[a-z]{20})|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|whsec_|ya29\.|GOCSPX-|shp(?:at|ss|ca)_|do[por]_v1_|dckr_pat_|hvs\.|lin_api_|sb_secret_)[\w.-]{8,}/g,
  /()\b(?:npm_(?!config_|package_)|hf_|gsk_|xai-|pypi-Ag|AIza|SG\.)[\w.-]{30,}/g,
  /()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  /()(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]*/g,
];
