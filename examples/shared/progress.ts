import type { AgentEvent } from "fuseloop";

const PREVIEW_CHARS = 80;

/** Text from a model or a tool could otherwise move the cursor or retitle the terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "");
}

export async function showProgress(
  events: AsyncIterable<AgentEvent>,
  write: (text: string) => void = (text) => process.stdout.write(text),
): Promise<void> {
  let midLine = false;
  for await (const event of events) {
    const streamed = event.type === "text_streamed";
    const text = printable(streamed ? event.text : lineFor(event));
    if (!text) continue;
    write(midLine && !streamed ? `\n${text}` : text);
    midLine = !text.endsWith("\n");
  }
  if (midLine) write("\n");
}

function lineFor(event: AgentEvent): string {
  switch (event.type) {
    case "turn_started":
      return `\nTurn ${event.turn}\n`;
    case "reply_discarded":
      return "  (that reply was discarded)\n";
    case "tool_started":
      return `  > ${event.name} ${preview(event.input)}\n`;
    case "tool_finished":
      return `  < ${event.name} ${event.outcome} ${preview(event.content)}\n`;
    default:
      return "";
  }
}

function preview(value: unknown): string {
  const text = (typeof value === "string" ? value : JSON.stringify(value ?? "")).replace(/\s+/g, " ");
  return text.length > PREVIEW_CHARS ? `${text.slice(0, PREVIEW_CHARS)}...` : text;
}
