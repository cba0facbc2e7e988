// Holds every runner to the same work: a runner that sent less would look faster.
import { callId, messageId } from "./reply.js";
import { resultOf, SYSTEM, TOOL_NAME } from "./script.js";

type Content = string | Block[];

interface Block {
  type: string;
  text?: string;
  id?: string;
  tool_use_id?: string;
  content?: Content;
}

export interface Body {
  stream?: boolean;
  system?: Content;
  tools?: { name: string }[];
  messages: { role: string; content: Content }[];
  thread?: { type: string; previous_message_id?: string };
}

export interface Expected {
  run: number;
  turn: number;
  callsATurn: number;
  threads: boolean;
}

const results: string[] = [];

const textOf = (content: Content = ""): string =>
  typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("");

function check(holds: unknown, what: string): void {
  if (!holds) throw new Error(`Expected ${what}.`);
}

/** The number of the run is in the id that a thread continues from, or else in the prompt. */
export function runOf({ thread, messages }: Body): number {
  const number = /\d+/.exec(thread?.previous_message_id ?? textOf(messages[0]?.content));
  check(number, "the prompt, or a thread to continue");
  return Number(number?.[0]);
}

export function verify(body: Body, { run, turn, callsATurn, threads }: Expected): void {
  const continues = threads && turn > 0;
  const threadType = threads ? (continues ? "continue" : "create") : undefined;
  check(body.stream, "a streaming request");
  check(body.thread?.type === threadType, threadType ? `thread.type "${threadType}"` : "no thread");
  if (continues) {
    check(body.thread?.previous_message_id === messageId(run, turn - 1), "the thread to go on from the last reply");
    check(!body.system && !body.tools, "no system prompt or tools on a thread that has them");
  } else {
    check(textOf(body.system).includes(SYSTEM), "the system prompt");
    check(
      body.tools?.some(({ name }) => name === TOOL_NAME),
      "the tool",
    );
  }

  const blocks = body.messages.flatMap(({ content }) => (typeof content === "string" ? [] : content));
  const calls = blocks.filter(({ type }) => type === "tool_use");
  const answers = blocks.filter(({ type }) => type === "tool_result");
  const first = continues ? (turn - 1) * callsATurn : 0;
  const count = turn * callsATurn - first;
  check(answers.length === count, `${count} results, not ${answers.length}`);
  check(calls.length === (continues ? 0 : count), "each call once");
  for (const [index, { tool_use_id, content }] of answers.entries()) {
    const part = first + index;
    check(
      tool_use_id === callId(part) && (continues || calls[index]?.id === tool_use_id),
      "calls and results in order",
    );
    check(textOf(content) === (results[part] ??= resultOf(part)), "every result whole");
  }
}
