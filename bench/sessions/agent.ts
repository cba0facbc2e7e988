import { tool } from "fuseloop";

export const SESSION_ID = "long";
const RESULT_CHARS = 2000;

function file(name: string): string {
  let content = "";
  for (let line = 1; content.length < RESULT_CHARS; line++) content += `${name}:${line} const total = add("a", "b");\n`;
  return content.slice(0, RESULT_CHARS);
}

/** The same for writing and resuming, because a changed setup would be a rewrite. */
export const agent = {
  model: "claude-sonnet-5-6",
  system: "You review code.",
  tools: [
    tool({
      name: "read",
      description: "Reads a file.",
      input: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
      readOnly: true,
      run: ({ path }) => file(String(path)),
    }),
  ],
};
