import type { FakeMessage, FakeRequest } from "fuseloop/testing";
import { answeredCalls, userText } from "../shared/transcript.js";
import type { Document } from "./corpus.js";

/**
 * Plays the model offline: it searches, reads the best hit and quotes it. "publish" in the question makes a report of
 * that, and "slowly" leaves time to stop the run. It keeps no state, so any instance can take over.
 */
export function scriptedModel(request: FakeRequest): FakeMessage {
  const asked = request.messages.findLastIndex((message) => userText({ ...request, messages: [message] }));
  const question = userText({ ...request, messages: [request.messages[asked]!] });
  const [search, read, publish] = answeredCalls({ ...request, messages: request.messages.slice(asked) });

  if (!search) return call("search", { query: question });
  const hit = (search.result as { hits: Document[] } | undefined)?.hits[0];
  if (!hit) return say("The documents hold no answer. Ask about winter delays, the battery or fares.");
  if (!read) return { ...call("read", { id: hit.id }), pace: { blockMs: /\bslowly\b/i.test(question) ? 30_000 : 0 } };
  if (!read.result) return say("I could not read the document.");
  const finding = `${(read.result as Document).text} [${hit.id}]`;
  if (!/\bpublish\b/i.test(question)) return say(finding);
  if (!publish) return call("publish", { title: hit.title, body: `(scripted) ${finding}` });
  return say(publish.result ? "The report is published." : "I have no word that the report was published.");
}

const call = (name: string, input: unknown): FakeMessage => ({ calls: [{ name, input }] });
const say = (text: string): FakeMessage => ({ text: `(scripted) ${text}` });
