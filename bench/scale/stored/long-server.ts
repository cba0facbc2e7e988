// The scripted model of a session that is long enough to compact. Each library summarizes in its own way, so it checks less.
import type { RequestListener } from "node:http";
import { listening } from "../../shared/model/listen.js";
import { streamReply } from "../../shared/model/reply.js";
import { ANSWER } from "../../shared/model/script.js";

const BYTES_A_TOKEN = 4;
const SUMMARY = `<summary>${"One more part was read and is fine. ".repeat(50)}</summary>`;
/** Words of fuseloop's request for a summary, which end its history, and of pi-durable's system prompt for one. */
const asksForSummary = ({ system, messages }: { system: unknown; messages: { content: unknown }[] }): boolean =>
  JSON.stringify(system ?? "").includes("summarization assistant") ||
  (JSON.stringify(messages.at(-1)).includes("<summary>") && messages.length > 1);

/** Asks for a call in each of `turns - 1` replies, and then answers. Throws unless `client` took every turn. */
export async function servingLong<T>(
  turns: number,
  client: (baseURL: string) => Promise<T>,
): Promise<T & { lastRequestBytes: number }> {
  const script = { runs: 1, turns, toolMs: [0], streamMs: 0, cold: false };
  let [turn, lastRequestBytes] = [0, 0];
  const answer: RequestListener = async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    lastRequestBytes = body.length;
    const isSummary = asksForSummary(JSON.parse(body.toString()));
    const reply = { inputTokens: Math.ceil(body.length / BYTES_A_TOKEN), answer: isSummary ? SUMMARY : ANSWER };
    await streamReply(response, script, 1, isSummary ? turns : turn++, reply);
  };
  const result = await listening(answer, client);
  if (turn !== turns) throw new Error(`The session made ${turn} of ${turns} requests.`);
  return { ...result, lastRequestBytes };
}
