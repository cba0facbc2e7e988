// Events, as text in the terminal.
import type { AgentEvent } from "fuseloop";
import type { Terminal } from "../shared/terminal.js";

const MAX_CALL_CHARS = 100;

export const HELP = `Type a task, or /plan TASK to see a plan first. /undo takes back the last one, files included.
Ctrl-C stops the work, and /resume goes on with it. /quit leaves.`;

export function show(terminal: Terminal, event: AgentEvent): void {
  switch (event.type) {
    case "text_streamed":
      return terminal.write(event.text);
    case "tool_started":
      return terminal.say(`* ${event.name} ${JSON.stringify(event.input).slice(0, MAX_CALL_CHARS)}`);
    case "tool_progress":
      return terminal.write(String(event.data).replaceAll(/^(?=.)/gm, "  | "));
    case "tool_finished":
      return event.outcome === "ok" ? undefined : terminal.say(`  (${event.name}: ${event.outcome})`);
    case "reply_discarded":
      return terminal.say("  (that reply was discarded)");
    case "warning_raised":
      return terminal.say(`  (warning: ${event.message})`);
    case "run_ended":
      // A failure is also thrown, and is reported where it is caught.
      if (event.status !== "failed") terminal.say(`[${event.status}]${"reason" in event ? ` ${event.reason}` : ""}`);
  }
}
