import { memoryStore } from "fuseloop";
import { fakeApi, record, replay, storeConformance } from "fuseloop/testing";
import { expect, test } from "vitest";
import { params } from "./support.js";

test.each([
  ["a script that is one reply", () => fakeApi("Hello"), "list of replies"],
  ["a misspelt option", () => fakeApi([], { windows: 100 }), '"windows"'],
  ["a time in place of a clock", () => fakeApi([], { now: 0 }), "`now` must be a function"],
  ["options that are no object", () => fakeApi([], null), "takes an object"],
  ["recording what is no client", () => record(fakeApi([])), "SDK client"],
  [
    "recording without a stream",
    () => record(fakeApi([]).client).client.beta.messages.create(params({ stream: false })),
    "stream: true",
  ],
  ["replaying nothing", () => replay(), "path of a fixture"],
  ["replaying a missing file", () => replay(new URL("absent.json", import.meta.url)), "absent.json"],
  ["a store in place of its maker", () => storeConformance(memoryStore()), "makes a store"],
])("%s is misuse", async (_name, act, words) => {
  const message = expect.stringContaining(words);
  await expect((async () => act())()).rejects.toMatchObject({ name: "AgentError", code: "misuse", message });
});
