// `notes()`: a plugin with which an agent keeps its progress in files.
import { resolve } from "node:path";
import { sanitizeError } from "../../guards/sanitize.js";
import type { Plugin } from "../../options/options.js";
import type { Hooks } from "../../tools/hooks.js";
import type { Tool } from "../../tools/tool.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { NO_NOTES, renderNotes } from "./render.js";
import { readNotes, updateFeatures, updateProgress } from "./tools.js";

const MIN_CHARS = 500;

// The text is fixed, so it keeps the cache. A hook cannot bring the briefing, since `hooks` is also used on its own.
const INSTRUCTIONS =
  "You keep working notes that outlast this conversation. Unless they are already in it, call read_notes before anything else, and take over from where they end. Keep them current with update_progress and update_features.";

export interface NotesOptions {
  /** The most characters of the notes that go into a compaction or a briefing. Default 8,000. */
  maxChars?: number;
}

/** As a plugin, it also tells the model to start by reading the notes. */
export interface Notes extends Pick<Plugin, "name" | "instructions"> {
  /** `read_notes`, `update_progress` and `update_features`. */
  tools: Tool[];
  /** Carries the notes through every compaction. */
  hooks: Pick<Hooks, "beforeCompact">;
  /** The text with which a fresh run takes over. Rejects if a file is damaged. */
  briefing(): Promise<string>;
}

/**
 * Keeps progress.md and features.json in `directory`.
 *
 * @example
 * ```ts
 * await runAgent({ model: "claude-sonnet-5-6", plugins: [notes("work")], prompt: "Go on." });
 * ```
 */
export function notes(directory: string, options: NotesOptions = {}): Notes {
  if (typeof directory !== "string" || !directory) throw misuse('notes needs a directory, such as ".".');
  checkOptions("notes", options, ["maxChars"]);
  const { maxChars = 8000 } = options;
  if (typeof maxChars !== "number" || !(maxChars >= MIN_CHARS))
    throw misuse(`notes: \`maxChars\` must be a number from ${MIN_CHARS}.`);
  const root = resolve(directory);

  return {
    name: "notes",
    instructions: INSTRUCTIONS,
    tools: [readNotes(root), updateProgress(root), updateFeatures(root)],
    hooks: { beforeCompact: async () => ({ carry: await renderNotes(root, maxChars, sanitizeError) }) },
    briefing: async () => (await renderNotes(root, maxChars)) ?? NO_NOTES,
  };
}
