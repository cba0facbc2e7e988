// What a scripted model can read from a request. Other loops send string contents, extra text blocks, "system"
// messages and prefixed tool names, so nothing here relies on how fuseloop lays out a request.
import type { FakeRequest } from "fuseloop/testing";

type Content = FakeRequest["messages"][number]["content"];
type Block = Exclude<Content, string | undefined>[number];

export interface AnsweredCall {
  /** Without any `mcp__server__` prefix. */
  name: string;
  input: unknown;
  /** The JSON object in the result; undefined if the call failed or returned something else. */
  result: unknown;
}

export function answeredCalls(request: FakeRequest): AnsweredCall[] {
  const blocks = request.messages.flatMap(({ content }) => blocksOf(content));
  const calls = new Map(blocks.filter((block) => block.type === "tool_use").map((call) => [call.id, call]));
  return blocks
    .filter((block) => block.type === "tool_result")
    .flatMap((answer) => {
      const call = calls.get(answer.tool_use_id);
      if (!call) return [];
      const result = answer.is_error ? undefined : textsOf(answer.content).map(objectIn).find(Boolean);
      return [{ name: plainName(call.name), input: call.input, result }];
    });
}

export function userText(request: FakeRequest): string {
  return request.messages.flatMap(({ role, content }) => (role === "user" ? textsOf(content) : [])).join("\n");
}

/** The name under which this request offers a tool. */
export function offeredName(request: FakeRequest, name: string): string {
  const names = (request.tools ?? []).flatMap((tool) => ("name" in tool ? [tool.name] : []));
  return names.find((offered) => plainName(offered) === name) ?? name;
}

function plainName(name: string): string {
  return name.replace(/^mcp__.+__/, "");
}

function blocksOf(content: Content = []): Block[] {
  return typeof content === "string" ? [] : content;
}

function textsOf(content: string | { type: string; text?: string }[] = []): string[] {
  return typeof content === "string" ? [content] : content.flatMap(({ text }) => text ?? []);
}

/** A loop may put a note before or after the tool's own JSON. */
function objectIn(text: string): unknown {
  try {
    return JSON.parse(text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1));
  } catch {
    return undefined;
  }
}
