import { admitBlocks } from "../log/admit.js";
import { misuse } from "../log/errors.js";
import { textBlock, type Block } from "../log/messages.js";
import { isPrompt } from "./check-options.js";
import type { Prompt } from "./options.js";

export const promptBlocks = (prompt: Prompt): Block[] =>
  admitBlocks(typeof prompt === "string" ? [textBlock(prompt)] : prompt);

/** The user's steering, waiting for the next point where the conversation can take it. */
export class Inbox {
  readonly waiting: Block[][] = [];
  open = true;

  add(words: Prompt): boolean {
    if (!this.open) return false;
    if (!isPrompt(words)) throw misuse("steer takes text or a list of content blocks, and not an empty one.");
    this.waiting.push(promptBlocks(words));
    return true;
  }
}
