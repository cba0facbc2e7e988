// A scripted client in the measured process. It checks nothing, so that nearly all of the CPU is the loop's.
import type { BetaRawMessageStreamEvent } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Client } from "fuseloop";

const CHARS_PER_TOKEN = 4;

export const MODEL = "claude-sonnet-5-6";

export const call = (name: string, index: number): object => ({
  type: "tool_use",
  id: `toolu_${index}`,
  name,
  input: { index },
});

/** `reply` gets the request's number and tokens, and returns an answer or a list of calls. */
export function clientOf(reply: (index: number, tokens: number) => string | object[]): Client {
  let index = 0;
  const create: Client["beta"]["messages"]["create"] = async ({ messages }) => {
    const tokens = Math.ceil(JSON.stringify(messages).length / CHARS_PER_TOKEN);
    const isSummary = JSON.stringify(messages.at(-1)).includes("<summary>");
    const said = isSummary ? `<summary>${"They talked of orders. ".repeat(40)}</summary>` : reply(index++, tokens);
    return typeof said === "string"
      ? stream([{ type: "text", text: said }], "end_turn", tokens)
      : stream(said, "tool_use", tokens);
  };
  return { beta: { messages: { create } } };
}

async function* stream(
  blocks: object[],
  stopReason: string,
  inputTokens: number,
): AsyncGenerator<BetaRawMessageStreamEvent> {
  const outputTokens = Math.ceil(JSON.stringify(blocks).length / CHARS_PER_TOKEN);
  // Only the fields that the loop reads.
  yield* [
    { type: "message_start", message: { content: [], usage: { input_tokens: inputTokens, output_tokens: 0 } } },
    ...blocks.flatMap((block, index) => [
      { type: "content_block_start", index, content_block: block },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason: stopReason }, usage: { output_tokens: outputTokens } },
    { type: "message_stop" },
  ] as BetaRawMessageStreamEvent[];
}
