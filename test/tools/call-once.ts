import { runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { expect } from "vitest";

/** Has the model make one call, and returns the result block that it got back. */
export async function callOnce(subject, call = {}, options = {}) {
  const api = fakeApi([{ calls: [{ name: subject.name, ...call }] }, "ok"]);
  const run = runAgent({ model: "claude-sonnet-5-6", prompt: "go", client: api.client, tools: [subject], ...options });
  const events = [];
  for await (const event of run) events.push(event);
  expect((await run).status).toBe("done");
  expect(api.rejections).toEqual([]);
  const block = api.requests[1].messages.at(-1).content[0];
  const finished = events.find((event) => event.type === "tool_finished");
  return { content: block.content, isError: block.is_error === true, finished, definition: api.requests[0].tools[0] };
}

export const returning = (run, flags = {}) => ({ name: "probe", description: "A probe.", run, ...flags });

export const throwing = (thrown) =>
  returning(() => {
    throw thrown;
  });
