// The captured tool lists, and the queries that were written for them.
import { readFileSync } from "node:fs";
import type { Searchable } from "../../../src/features/deferred.js";

interface Server {
  id: string;
  tools: { name: string; description: string; inputSchema: Searchable["input_schema"] }[];
}

/** Each query, with the tools that would serve it, as `SERVER/TOOL`. */
export type Queries = Record<string, string[]>;

const read = (file: string): unknown => JSON.parse(readFileSync(new URL(file, import.meta.url), "utf8"));

export const queries = read("queries.json") as { tuning: Queries; heldOut: Queries };

export interface RealTool extends Required<Searchable> {
  /** `SERVER/TOOL`. */
  id: string;
}

/** With `prefixed`, each name starts with its server's, as `connectMcp`'s `prefix` would have it. */
export function realTools({ prefixed = false } = {}): RealTool[] {
  return (read("servers.json") as Server[]).flatMap(({ id, tools }) =>
    tools.map(({ name, description, inputSchema }) => ({
      id: `${id}/${name}`,
      name: prefixed && !name.startsWith(id) ? `${id}_${name}` : name,
      description,
      input_schema: inputSchema!,
    })),
  );
}
