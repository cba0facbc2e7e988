import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { printable } from "../shared/printable.js";

export interface Note {
  url: string;
  title: string;
  category: string;
  summary: string;
  basis: "the article" | "the feed only";
}

/** A folder with one Markdown file for each post. */
export class KnowledgeBase {
  readonly added: Note[] = [];

  constructor(
    readonly dir: string,
    private readonly model: string,
  ) {
    // A folder that cannot be made should fail before the run costs money.
    mkdirSync(dir, { recursive: true });
  }

  has(url: string): boolean {
    return existsSync(this.pathOf(url));
  }

  add(note: Note): void {
    // "wx" never replaces a file: a person may have edited it.
    writeFileSync(this.pathOf(note.url), render(note, this.model), { flag: "wx" });
    this.added.push(note);
  }

  /** Code picks the name, from letters, digits and hyphens, so no text can lead out of the folder. */
  pathOf(url: string): string {
    const { hostname, pathname, search, hash } = new URL(url);
    const post = hostname + pathname + search + hash;
    const slug = post.toLowerCase().replace(/[^a-z0-9]+/g, "-");
    const id = createHash("sha256").update(post).digest("hex").slice(0, 8);
    return join(this.dir, `${slug.slice(0, 80).replace(/^-|-$/g, "")}-${id}.md`);
  }
}

function render({ url, title, category, summary, basis }: Note, model: string): string {
  return `# ${asText(title)}

${asText(summary)}

- Category: ${asText(category)}
- Source: <${new URL(url).href}>
- Based on: ${basis}
- Model: ${model}
`;
}

/** One line that Markdown shows as it is: no HTML, image, link, heading or list. */
function asText(text: string): string {
  return printable(text.replace(/\s+/g, " "))
    .trim()
    .replace(/[\\`*_[\]<>&#|~$]|^[-+]|(?<=^\d+)[.)]|:(?=\/\/)|(?<=www)\./gi, "\\$&");
}
