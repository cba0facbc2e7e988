import type { FakeCall, FakeMessage, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, userText } from "../shared/transcript.js";
import { DIGEST_IS_DUE } from "./agent.js";

const POINT = "In short: ";
const feedSchema = z.object({ posts: z.array(z.object({ url: z.string(), teaser: z.string() })) });

const feedsSchema = z.object({
  input_schema: z.object({ properties: z.object({ url: z.object({ enum: z.array(z.string()) }) }) }),
});
const noteSchema = z.object({ url: z.string(), category: z.string(), summary: z.string() });

/** Stands in for Claude offline. It keeps no state: each step follows from what the request holds. */
export function scriptedModel(whole: FakeRequest): FakeMessage {
  const said = whole.messages.map((message) => userText({ ...whole, messages: [message] }));
  const start = said.findLastIndex((text) => text.includes(DIGEST_IS_DUE) || /^(?!<loop_notice>)./.test(text));
  if (!said[start]?.includes(DIGEST_IS_DUE)) return answer(said[start] ?? "", whole);

  const request = { ...whole, messages: whole.messages.slice(start) };
  const history = answeredCalls(request);
  const last = history.at(-1)?.name;
  if (!last) {
    const feeds = (request.tools ?? []).flatMap(
      (tool) => feedsSchema.safeParse(tool).data?.input_schema.properties.url.enum ?? [],
    );
    return { text: "Reading the feeds.", calls: feeds.map((url) => ({ name: "readFeed", input: { url } })) };
  }

  const posts = history.flatMap(({ result }) => feedSchema.safeParse(result).data?.posts ?? []);
  if (posts.length === 0) return { content: [] };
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

/** Repeats the notes of each category that the question names. */
function answer(question: string, request: FakeRequest): FakeMessage {
  const notes = answeredCalls(request).flatMap(({ input }) => noteSchema.safeParse(input).data ?? []);
  const named = notes.filter(({ category }) => question.toLowerCase().includes(category));
  return {
    text: named.map(({ url, summary }) => `${url}: ${summary}`).join("\n") || "Name a category, such as security.",
  };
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
