// Recognises and answers the requests that only keep the prompt cache warm.
import type { Fields } from "./json.js";

/** The clock decides how many of these a run sends, so neither a script nor a fixture holds them. */
export const isKeepAlive = ({ stream, max_tokens: max }: Fields): boolean => !stream && (max === 0 || max === 1);

/** The answer to a keep-alive. Without `usage`, it costs nothing. */
export function keptAlive(model: unknown, usage: Fields = { input_tokens: 0, output_tokens: 0 }): Response {
  const message = { id: "msg_keep_alive", type: "message", role: "assistant", model, content: [] };
  return Response.json({ ...message, stop_reason: "max_tokens", stop_sequence: null, usage });
}
