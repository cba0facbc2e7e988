// A CommonJS consumer: it loads the CommonJS build of zod, and fuseloop through Node's require(esm).
import fuseloop = require("fuseloop");
import testing = require("fuseloop/testing");
import zod = require("zod");

const add = fuseloop.tool({
  name: "add",
  description: "Call to add two numbers.",
  input: zod.z.object({ a: zod.z.number(), b: zod.z.number() }),
  run: ({ a, b }) => {
    // @ts-expect-error `a` is a number
    a satisfies string;
    return a + b;
  },
});

const { client } = testing.fakeApi(({ messages }) => {
  const block = messages.at(-1)?.content?.[0];
  return typeof block === "object" && block.type === "tool_result"
    ? `The sum is ${String(block.content)}.`
    : { calls: [{ name: "add", input: { a: 2, b: 3 } }] };
});

void fuseloop
  .runAgent({ model: "claude-sonnet-5-6", client, prompt: "Add 2 and 3.", tools: [add] })
  .then((result) => console.log(result.text));
