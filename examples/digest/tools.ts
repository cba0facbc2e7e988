import { tool, ToolError, type AnyTool } from "fuseloop";
import { z } from "zod";
import { webUrl, type Config } from "./config.js";
import { fetcher } from "./fetcher.js";
import type { KnowledgeBase } from "./notes.js";
import { articleIn, postsIn, type Post } from "./parse.js";

export function digestTools(config: Config, notes: KnowledgeBase): AnyTool[] {
  const get = fetcher([...config.feeds, ...(config.hosts ?? [])]);
  // A note's title, source and basis come from what was fetched, not from what the model says.
  const listed = new Map<string, Post>();
  const opened = new Set<string>();

  const readFeed = tool({
    name: "readFeed",
    description: "Lists those of a feed's top posts that have no note yet.",
    input: z.object({ url: z.enum(config.feeds) }),
    readOnly: true,
    async run({ url }, { signal }) {
      const top = postsIn(await get(url, signal)).slice(0, config.postsPerFeed);
      for (const post of top) listed.set(post.url, post);
      return { posts: top.filter((post) => !notes.has(post.url)) };
    },
  });

  const openPage = tool({
    name: "openPage",
    description: "Gives the text of an article. Only the configured hosts can be reached.",
    input: z.object({ url: webUrl }),
    readOnly: true,
    // The loop clips a longer page, and gives the model `recall` for the rest.
    resultChars: 8_000,
    async run({ url }, { signal }) {
      const text = articleIn(await get(url, signal));
      opened.add(url);
      return text;
    },
  });

  const saveNote = tool({
    name: "saveNote",
    description: "Saves the note for one post, by the URL that readFeed gave. The summary is plain text.",
    input: z.object({ url: webUrl, category: z.enum(config.categories), summary: z.string().trim().min(1).max(2000) }),
    run({ url, category, summary }) {
      const post = listed.get(url);
      if (!post) throw new ToolError("No feed listed that URL. Give it exactly as readFeed did.");
      if (notes.has(url)) return "That post already has a note, which was kept.";
      notes.add({
        url,
        title: post.title,
        category,
        summary,
        basis: opened.has(url) ? "the article" : "the feed only",
      });
      return "Saved.";
    },
  });

  return [readFeed, openPage, saveNote];
}
