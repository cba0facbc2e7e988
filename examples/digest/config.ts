import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { z } from "zod";

export const webUrl = z.url({ protocol: /^https?$/, error: "Expected a URL that starts with http:// or https://" });

// A path would look like a limit, yet the whole host is allowed.
const host = webUrl.regex(/^\w+:\/\/[^/?#*]+\/?$/, "Expected one host with no path, such as https://example.com");

const schema = z.strictObject({
  feeds: z.array(webUrl).min(1),
  hosts: z.array(host).nullish(),
  categories: z.array(z.string().trim().min(1)).min(1),
  postsPerFeed: z.int().min(1).max(10).default(3),
});

export type Config = z.infer<typeof schema>;

export function readConfig(file: string): Config {
  try {
    return schema.parse(parse(readFileSync(file, "utf8")));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : String(error);
    throw new Error(`Cannot use ${file}, which must be YAML in UTF-8.\n${problem}`, { cause: error });
  }
}
