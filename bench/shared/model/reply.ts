// The scripted model: what it streams, and when.
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { ANSWER, MODEL, TOOL_NAME, type Script } from "./script.js";

const REMARK = "That part is fine, so I will read the next one.";
/** Fewer than a real model would count, so that 500 turns stay below the point where fuseloop compacts. */
const TOKENS_A_TURN = 200;
/** fuseloop first continues a thread once the upload is small beside the prompt. With this many, that is at once. */
const SETUP_TOKENS = 4000;

export const messageId = (run: number, turn: number): string => `msg_${run}_${turn}`;
export const callId = (part: number): string => `toolu_${String(part).padStart(24, "0")}`;

export const event = (type: string, fields: object = {}): string =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** Turns count from 0. Unless the script is slow, the reply leaves in one write. */
export async function streamReply(
  response: ServerResponse,
  script: Script,
  run: number,
  turn: number,
  { inputTokens = SETUP_TOKENS + TOKENS_A_TURN * (turn + 1), answer = ANSWER } = {},
): Promise<void> {
  const start = performance.now();
  const calls = turn < script.turns - 1 ? script.toolMs.length : 0;
  const usage = { input_tokens: inputTokens, output_tokens: 1 };
  const message = { id: messageId(run, turn), type: "message", role: "assistant", model: MODEL, content: [], usage };
  response.writeHead(200, { "content-type": "text/event-stream" });

  let out = event("message_start", { message: { ...message, stop_reason: null, stop_sequence: null } });
  out += event("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
  for (const text of (calls > 0 ? REMARK : answer).split(/(?= )/)) {
    out += event("content_block_delta", { index: 0, delta: { type: "text_delta", text } });
  }
  out += event("content_block_stop", { index: 0 });

  for (let index = 1; index <= calls; index++) {
    const part = turn * calls + index - 1;
    const block = { type: "tool_use", id: callId(part), name: TOOL_NAME, input: {} };
    out += event("content_block_start", { index, content_block: block });
    if (script.streamMs > 0) {
      response.write(out);
      out = "";
      // Counted from the start, so that late timers do not add up.
      await sleep(Math.max(0, start + index * script.streamMs - performance.now()));
    }
    for (const json of ['{"pa', 'rt": ', `${part}}`]) {
      out += event("content_block_delta", { index, delta: { type: "input_json_delta", partial_json: json } });
    }
    out += event("content_block_stop", { index });
  }

  const delta = { stop_reason: calls > 0 ? "tool_use" : "end_turn", stop_sequence: null };
  response.end(out + event("message_delta", { delta, usage: { output_tokens: 40 } }) + event("message_stop"));
}
