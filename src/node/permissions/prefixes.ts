// The starts of commands, such as `npm test`, that a person has allowed for the rest of a session.
import type { RunContext } from "../../tools/tool.js";
import { everyCommand, readScript, type Command } from "./script.js";
import { isHarmless } from "./harmless.js";

const KEY = "permissions.prefixes";
/** What these do depends wholly on their arguments, so one use says nothing about the next. */
const NO_PREFIX =
  /^(\w*sh|python[\d.]*|node|ruby|perl|php|lua|[gm]?awk|sed|find|env|eval|exec|source|sudo|doas|su|xargs|rm|rmdir|mv|cp|ln|dd|tee|shred|truncate|ch(mod|own|grp)|p?kill(all)?|curl|wget|ssh|scp|rsync|nc|tar|export|sort|rg)$/;
const WITH_SUBCOMMAND =
  /^(git|gh|p?npm|p?npx|yarn|bunx?|deno|cargo|go|make|just|docker|podman|kubectl|helm|terraform|aws|gcloud|az|pip3?|uvx?|poetry|bundle|rake|gem|composer|dotnet|mvnw?|gradlew?|apt(-get)?|brew|systemctl)$/;
/** Subcommands that say nothing without the next word, as in `npm run build`. */
const WITH_TARGET = /^(run|run-script|exec|x|dlx|compose|pr|issue|repo)$/;

/** One for each part of the command that needs a rule. Undefined if some part has no prefix that is safe to allow. */
export async function prefixesOf(command: string): Promise<string[] | undefined> {
  const { commands, doubts } = await readScript(command);
  const prefixes = everyCommand(commands)
    .filter(({ words }) => !isHarmless(words))
    .map(prefixOf);
  const isUsable = doubts.length === 0 && prefixes.length > 0 && prefixes.every((prefix) => prefix !== undefined);
  return isUsable ? [...new Set(prefixes)] : undefined;
}

function prefixOf({ words, wrapper }: Command): string | undefined {
  const name = words[0]!.value.split("/").at(-1)!.toLowerCase();
  if (wrapper || NO_PREFIX.test(name)) return undefined;
  const length = WITH_SUBCOMMAND.test(name) ? (WITH_TARGET.test(words[1]?.value ?? "") ? 3 : 2) : 1;
  const plain = words.slice(0, length).filter(({ value, isKnown }) => isKnown && /^[\w./@][\w./@:-]*$/.test(value));
  if (plain.length < length || plain.slice(1).some(({ value }) => NO_PREFIX.test(value))) return undefined;
  return plain.map(({ value }) => value).join(" ");
}

export const allowedPrefixes = (state: RunContext["state"]): string[] => (state.get(KEY) as string[] | undefined) ?? [];

/** `permissions()` then treats each as a rule of `allow`, so `deny` and `ask` still come first. */
export function allowPrefixes(state: RunContext["state"], prefixes: readonly string[]): void {
  state.set(KEY, [...new Set([...allowedPrefixes(state), ...prefixes])]);
}
