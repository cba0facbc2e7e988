// The tools with which the model reads and updates its notes.
import { join } from "node:path";
import { sanitizeError } from "../../guards/sanitize.js";
import { NON_BLANK, withNonBlank } from "../../tools/schema.js";
import type { Tool } from "../../tools/tool.js";
import { changeFeatures, type FeatureChange } from "./features.js";
import { editNote, FEATURES, PROGRESS } from "./files.js";
import { changeProgress, type ProgressChange } from "./progress.js";
import { NO_NOTES, renderNotes } from "./render.js";

const list = (description: string, items: object = NON_BLANK) => ({ type: "array", items, description });
const object = (properties: object, required: string[] = []) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const input = (properties: object, required?: string[]) => withNonBlank(object(properties, required));

export const readNotes = (root: string): Tool => ({
  name: "read_notes",
  description: `Call to read ${PROGRESS} and ${FEATURES} in full, as they are now. People may have edited them.`,
  readOnly: true,
  run: async () => (await renderNotes(root, Infinity, sanitizeError)) ?? NO_NOTES,
});

export const updateProgress = (root: string): Tool<ProgressChange> => ({
  name: "update_progress",
  description: `Call when you learn the goal or a constraint, plan steps, or finish one. Edits ${PROGRESS}, which outlasts your context and lets another run take over. Send only what changed: the rest stays.`,
  input: input({
    goal: { ...NON_BLANK, description: "Replaces the goal." },
    constraints: list("Constraints to add."),
    todo: list("Steps to add, one line each."),
    done: list("Finished steps. Repeat the words of a step to do, and it is moved."),
    remove: list("Items that no longer apply, word for word."),
  }),
  idempotent: true,
  metadata: { needsPermission: false },
  async run(change) {
    const { unknown } = await editNote(join(root, PROGRESS), (text) => changeProgress(text, change));
    return `Saved ${PROGRESS}.${unknown.length > 0 ? ` Not there to remove: ${JSON.stringify(unknown)}.` : ""}`;
  },
});

export const updateFeatures = (root: string): Tool<{ features: FeatureChange[] }> => ({
  name: "update_features",
  description: `Call to list what the finished work must do, and when you have checked whether a feature works. Adds to or updates ${FEATURES}. Send only what changed: the rest stays.`,
  input: input(
    {
      features: list(
        "The features to add or update.",
        object(
          {
            id: {
              ...NON_BLANK,
              description: "A short name. For a listed feature with no id, its name or description.",
            },
            description: NON_BLANK,
            passes: { type: "boolean", description: "True only once you have seen it work." },
          },
          ["id"],
        ),
      ),
    },
    ["features"],
  ),
  idempotent: true,
  metadata: { needsPermission: false },
  async run({ features }) {
    const { added } = await editNote(join(root, FEATURES), (text) => changeFeatures(text, features));
    return `Saved ${FEATURES}.${added.length > 0 ? ` New: ${JSON.stringify(added)}.` : ""}`;
  },
});
