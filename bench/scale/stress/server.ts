// A scripted Messages server that checks nothing. The strict fake would spend minutes reading 5,000 full contexts.
import type { RequestListener } from "node:http";
import { listening } from "../../shared/model/listen.js";
import { callId, event } from "../../shared/model/reply.js";

const BYTES_PER_TOKEN = 4;
const DELTA_CHARS = 20;
const SUMMARY = `<summary>${"One more file was read and is fine. ".repeat(150)}</summary>`;

export interface Call {
  name: string;
  input: object;
}

/** The call of each turn, from 1. Undefined ends the run. */
export type Script = (turn: number) => Call | undefined;

/**
 * Serves `script` while `client` runs, and adds the bytes uploaded for each turn, its summary request included. Under
 * `/warm` it plays a short run of its own, which loads the client's code.
 */
export async function serve<T>(
  script: Script,
  client: (url: string) => Promise<T>,
): Promise<T & { uploads: number[] }> {
  const uploads = [0];
  let warmTurns = 0;
  function answer(path: string, body: Buffer): string {
    if (path.startsWith("/warm")) return reply(body, "Warm.", warmTurns++ ? undefined : { name: "work", input: {} });
    uploads[uploads.length - 1]! += body.length;
    if (body.includes("<summary></summary>")) return reply(body, SUMMARY);
    const turn = uploads.push(0) - 1;
    return reply(body, "That is fine, so I will go on.", script(turn), turn);
  }
  const listener: RequestListener = async (request, response) => {
    const events = answer(request.url ?? "", Buffer.concat(await request.toArray()));
    response.writeHead(200, { "content-type": "text/event-stream" }).end(events);
  };
  return { ...(await listening(listener, client)), uploads };
}

function block(index: number, start: object, deltas: object[]): string {
  const middle = deltas.map((delta) => event("content_block_delta", { index, delta })).join("");
  return (
    event("content_block_start", { index, content_block: start }) + middle + event("content_block_stop", { index })
  );
}

function reply(request: Buffer, text: string, call?: Call, turn = 0): string {
  const json = call ? JSON.stringify(call.input) : "";
  const deltas = Array.from({ length: Math.ceil(json.length / DELTA_CHARS) }, (_, n) => ({
    type: "input_json_delta",
    partial_json: json.slice(n * DELTA_CHARS, (n + 1) * DELTA_CHARS),
  }));
  const usage = { input_tokens: Math.ceil(request.length / BYTES_PER_TOKEN), output_tokens: 0 };
  return [
    event("message_start", { message: { id: `msg_${turn}`, type: "message", role: "assistant", content: [], usage } }),
    block(0, { type: "text", text: "" }, [{ type: "text_delta", text }]),
    call ? block(1, { type: "tool_use", id: callId(turn), name: call.name, input: {} }, deltas) : "",
    event("message_delta", {
      delta: { stop_reason: call ? "tool_use" : "end_turn" },
      usage: { output_tokens: Math.ceil((text.length + json.length) / BYTES_PER_TOKEN) },
    }),
    event("message_stop"),
  ].join("");
}
