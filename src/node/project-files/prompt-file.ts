// Parses a skill or a slash command. The two have one format: optional front matter, and a body with placeholders.
import { shorten } from "../../util/text.js";
import { looseName, parseOptionalFrontMatter, textOf } from "./front-matter.js";

export interface PromptFile {
  name: string;
  description: string;
  argumentHint?: string;
  /** The names that the body may use for its arguments, in their order. */
  argumentNames: string[];
  body: string;
  path: string;
  isForModel: boolean;
  isForUser: boolean;
}

export interface Command extends PromptFile {
  /** A shorter name that also finds it, unless that is ambiguous. */
  alias: string;
  expand(typed: string): string;
}

const MAX_DESCRIPTION_CHARS = 1536;

/** `ownName` is the `name` field, which only a skill goes by. */
export async function parsePromptFile(
  text: string,
  name: string,
  path: string,
): Promise<PromptFile & { ownName?: string }> {
  const { fields, body } = await parseOptionalFrontMatter(text);
  // `allowed-tools` is not among these: it grants permissions, and is ignored.
  const restriction = ["hooks", "disallowed-tools", "agent"].find((field) => {
    const value = fields.get(looseName(field));
    return value && value !== "general-purpose" && (typeof value === "string" || Object.keys(value).length > 0);
  });
  if (restriction) throw new Error(`"${restriction}" may restrict what it does, and cannot be enforced`);
  if (!body) throw new Error("it has no text");

  const firstLine = body.split("\n", 1)[0]!.replace(/^#+\s*/, "");
  const description = [wordsOf(fields, "description") || firstLine, wordsOf(fields, "when_to_use")].join(" ");
  const argumentHint = wordsOf(fields, "argument-hint");
  return {
    name,
    ownName: wordsOf(fields, "name").replaceAll(/\s+/g, "-") || undefined,
    description: shorten(description.replaceAll(/\s+/g, " ").trim(), MAX_DESCRIPTION_CHARS),
    ...(argumentHint && { argumentHint }),
    argumentNames: wordsOf(fields, "arguments").match(/[a-z_][\w-]*/gi) ?? [],
    body,
    path,
    isForModel: !flagOf(fields, "disable-model-invocation"),
    isForUser: flagOf(fields, "user-invocable") ?? true,
  };
}

/** A text, or a list of texts. */
const wordsOf = (fields: Map<string, unknown>, field: string): string =>
  [fields.get(looseName(field))]
    .flat()
    .filter((item) => typeof item === "string")
    .join(" ")
    .trim();

function flagOf(fields: Map<string, unknown>, field: string): boolean | undefined {
  const value = textOf(fields, field);
  if (value && !/^(?:true|yes|on|1|false|no|off|0)$/i.test(value)) throw new Error(`"${field}" must be true or false`);
  return value === undefined ? undefined : /^(?:true|yes|on|1)$/i.test(value);
}
