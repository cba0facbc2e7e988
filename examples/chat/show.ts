import type { AgentEvent, Entry } from "fuseloop";
import type { Terminal } from "../shared/terminal.js";

export const PROMPT = "you> ";
const EXCHANGES_SHOWN = 3;

export function showEvent(terminal: Terminal, event: AgentEvent): void {
  switch (event.type) {
    case "text_streamed":
      return terminal.write(event.text);
    case "reply_discarded":
      return terminal.say("  (that reply was discarded)");
    case "warning_raised":
      return terminal.say(`  (warning: ${event.message})`);
    case "tool_finished":
    case "task_finished":
      return terminal.say(`  (${event.name}: ${"background" in event ? "started" : event.outcome})`);
    case "context_compacted":
      return terminal.say(`  (compacted from ${event.tokensBefore} to about ${event.tokensAfter} tokens)`);
    case "run_ended":
      // A failure is also thrown, and is reported where it is caught.
      if (event.status === "paused" || event.status === "failed") return;
      return terminal.say(`  [#${event.seq}]${"reason" in event ? ` ${event.reason}` : ""}`);
  }
}

/** Stored entries are the events of earlier runs, but with whole replies in place of streamed text. */
export function showHistory(terminal: Terminal, entries: Entry[]): void {
  const prompts = entries.filter((entry) => entry.type === "message_added" && entry.source === "prompt");
  for (const entry of entries.slice(prompts.at(-EXCHANGES_SHOWN)?.seq)) {
    if (entry.type === "message_added" && entry.source === "prompt") terminal.say(PROMPT + textOf(entry.content));
    else if (entry.type === "reply_received") terminal.write(textOf(entry.content));
    else if (entry.type === "run_ended" && entry.status === "failed") terminal.say(`Error: ${entry.reason}`);
    else showEvent(terminal, entry);
  }
}

function textOf(blocks: readonly { type: string; text?: string }[]): string {
  return blocks.map(({ text }) => text ?? "").join("");
}
