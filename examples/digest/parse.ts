import { Readability } from "@mozilla/readability";
import { parseFeed } from "feedsmith";
import { ToolError } from "fuseloop";
import { parseHTML } from "linkedom";
import type { Page } from "./fetcher.js";

const TITLE_CHARS = 200;
const TEASER_CHARS = 500;

export interface Post {
  url: string;
  title: string;
  teaser: string;
}

/** In the feed's own order. A post with no web link is left out. */
export function postsIn(feed: Page): Post[] {
  return itemsIn(feed.text).flatMap(({ url, title, teaser = "" }) => {
    const link = url ? URL.parse(url, feed.url) : null;
    if (!link || !/^https?:$/.test(link.protocol)) return [];
    return { url: link.href, title: (title || link.href).slice(0, TITLE_CHARS), teaser: teaser.slice(0, TEASER_CHARS) };
  });
}

function itemsIn(text: string): Partial<Post>[] {
  const { format, feed } = parseFeed(text);
  switch (format) {
    case "atom":
      return (feed.entries ?? []).map(({ links, title, summary, content }) => ({
        url: links?.find(({ rel = "alternate" }) => rel === "alternate")?.href,
        title: title?.value,
        teaser: (summary ?? content)?.value,
      }));
    case "json":
      return (feed.items ?? []).map((item) => ({ ...item, teaser: item.summary ?? item.content_text }));
    default:
      return (feed.items ?? []).map(({ link, title, description }) => ({ url: link, title, teaser: description }));
  }
}

/** The article without the navigation around it. No script runs, and nothing more is fetched. */
export function articleIn({ type, text }: Page): string {
  if (!type.includes("html")) throw new ToolError("That is not an HTML page.");
  // HTML may leave these tags out, and linkedom does not supply them.
  const { document } = parseHTML(/<body/i.test(text) ? text : `<html><body>${text}</body></html>`);
  // Minified HTML would otherwise run its paragraphs together.
  for (const block of document.querySelectorAll("title, p, li, h1, h2, h3, h4, td, th, br")) block.after("\n");
  const article = new Readability(document).parse()?.textContent?.trim();
  if (!article) throw new ToolError("The page has no readable text.");
  return article.replace(/\s+/g, (space: string) => (space.includes("\n") ? "\n" : " "));
}
