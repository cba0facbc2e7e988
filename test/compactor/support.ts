import { compactor } from "fuseloop";
import { assistant, blocks, ofType, play, spyTool, text, user } from "../support.js";

export const TRIGGER = 6000;
export const TASK = "Extract a Storage interface.";
export const FORGETFUL = "<summary>Nothing happened.</summary>";

export const lastBlock = ({ messages }) => blocks({ messages: messages.slice(-1) }).at(-1);
export const isSummary = (request) => lastBlock(request).text?.includes("<summary>") ?? false;
export const summaryRequests = (api) => api.requests.filter(isSummary);
export const turnRequests = (api) => api.requests.filter((request) => !isSummary(request));
export const compactions = (events) => ofType(events, "context_compacted");
export const json = (value) => JSON.stringify(value);

/** The text blocks in one role. Tool results are not among them. */
export const textsOf = ({ messages }, role) =>
  blocks({ messages: messages.filter((message) => message.role === role) }, "text").map((block) => block.text);

export const resultOf = (holder, id) =>
  blocks(holder, "tool_result").find((block) => block.tool_use_id === id)?.content;

export const promptTokens = ({ usage }) => usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

/** Text in which no two places are alike, so that a wrong offset shows. */
export function file(n, chars = 3000, word = "line") {
  let content = "";
  for (let line = 0; content.length < chars; line++) content += `file ${n} ${word} ${line}\n`;
  return content.slice(0, chars);
}

export const reader = (run = ({ n }) => file(n), flags = {}) => spyTool("read", flags, run);

/** A reply so short that stubbing the results frees nearly everything. */
export const terse = (n, name = "read") => ({ thinking: `On ${n}.`, calls: [{ name, input: { n }, id: `call_${n}` }] });

/** A reply so long that only a summary frees enough. */
export const wordy = (n, name = "read") => ({
  ...terse(n, name),
  text: `Step ${n}. ${"I will look at the next file. ".repeat(60)}`,
  pace: { chunkChars: 10_000 },
});

export const upTo =
  (turns, reply = wordy) =>
  (n) =>
    n <= turns ? reply(n) : "Done.";

/** A script with one function for turns and one reply or function for summaries. Each is counted from 1. */
export function model(turn, summary = FORGETFUL) {
  let turns = 0;
  let summaries = 0;
  return (request) => {
    if (!isSummary(request)) return turn(++turns, request);
    return typeof summary === "function" ? summary(++summaries, request) : summary;
  };
}

export const agent = (options = {}) => ({
  prompt: TASK,
  tools: [reader()],
  compactor: compactor({ maxTokens: TRIGGER }),
  ...options,
});

export const work = (script, options) => play(script, agent(options));

/** A finished conversation to go on from, at about 1,200 tokens a round. */
export function history(rounds) {
  const exchanges = Array.from({ length: rounds }, (_, index) => {
    const { text: words, calls } = wordy(index + 1);
    const id = `old_${index + 1}`;
    return [
      assistant([text(words), { type: "tool_use", ...calls[0], id }]),
      user([{ type: "tool_result", tool_use_id: id, content: file(index + 1) }]),
    ];
  });
  return [user([text(TASK)]), ...exchanges.flat(), assistant([text("Finished.")])];
}

/** A model written as a generator, which yields a reply and gets the next request. */
export function acting(behaviour) {
  const steps = behaviour();
  return model((_n, request) => steps.next(request).value ?? "Done.");
}

export function* recall(input) {
  const request = yield { calls: [{ name: "recall", input }] };
  return blocks(request, "tool_result").at(-1).content;
}

/** Reads a result to its end, knowing only what each page's header says. */
export function* recallPages(input) {
  const pages = [];
  while (input) {
    const page = yield* recall(input);
    const next = /recall\((\{.*?\})\)/.exec(page.slice(0, page.indexOf("\n")));
    pages.push(page);
    input = next && JSON.parse(next[1]);
  }
  return pages;
}

export const joinPages = (pages) => pages.map((page) => page.slice(page.indexOf("\n") + 1)).join("");
