import type { FakeCall, FakeMessage, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, userText } from "../shared/transcript.js";

const POINT = "In short: ";
const feedSchema = z.object({ posts: z.array(z.object({ url: z.string(), teaser: z.string() })) });

/** Stands in for Claude offline. It keeps no state: each step follows from the tool results in the request. */
export function scriptedModel(request: FakeRequest): FakeMessage {
  const history = answeredCalls(request);
  const last = history.at(-1)?.name;
  if (!last) {
    const feeds = userText(request).match(/^http\S+/gm) ?? [];
    return { text: "Reading the feeds.", calls: feeds.map((url) => ({ name: "readFeed", input: { url } })) };
  }

  const posts = history.flatMap(({ result }) => feedSchema.safeParse(result).data?.posts ?? []);
  if (posts.length === 0) return { text: "I found no new posts." };
  if (last === "readFeed") {
    return { text: "Opening the posts.", calls: posts.map(({ url }) => ({ name: "openPage", input: { url } })) };
  }

  const pages = posts.map((post) => ({ ...post, ...resultOf(request, "openPage", post.url) }));
  const clipped = pages.filter(({ text }) => text.includes("[Clipped:"));
  if (last === "openPage" && clipped.length > 0) {
    const calls = clipped.map(({ id }) => ({ name: "recall", input: { id, query: POINT } }));
    return { text: "Searching what was clipped.", calls };
  }
  if (last === "saveNote") {
    const failures = pages.filter(({ failed }) => failed).map(({ url, text }) => `Used the feed for ${url}: ${text}`);
    return { text: ["Finished.", ...failures].join("\n") };
  }
  const calls = pages.map(({ url, teaser, id, text }) =>
    note(url, text + resultOf(request, "recall", id).text, teaser),
  );
  return { text: "Saving the notes.", calls };
}

/** Its summary is the article's own "In short" sentence, and its category a keyword in that. */
function note(url: string, article: string, teaser: string): FakeCall {
  const point = new RegExp(`${POINT}[^.]+\\.`).exec(article)?.[0] ?? teaser;
  const category = /release|performance|security/.exec(point)?.[0] ?? "other";
  return { name: "saveNote", input: { url, category, summary: point } };
}

/** The result of the first call to `name` that had `value` among its arguments. */
function resultOf(request: FakeRequest, name: string, value: string): { id: string; text: string; failed?: boolean } {
  const blocks = request.messages.flatMap(({ content = [] }) => (typeof content === "string" ? [] : content));
  const calls = blocks.filter((block) => block.type === "tool_use");
  const id = calls.find((call) => call.name === name && Object.values(Object(call.input)).includes(value))?.id ?? "";
  const result = blocks.filter((block) => block.type === "tool_result").find((block) => block.tool_use_id === id);
  return { id, text: typeof result?.content === "string" ? result.content : "", failed: result?.is_error };
}
