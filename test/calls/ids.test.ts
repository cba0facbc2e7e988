import { expect, test } from "vitest";
import { blocks, calls, play, spyTool } from "../support.js";

test.each([5, 128, 200])(
  "a call that reuses an id of %i characters keeps its new id when it is handed over",
  async (length) => {
    const tools = [spyTool("count")];
    const counting = (n) => calls({ name: "count", id: "x".repeat(length), input: { n } });
    const idsIn = ({ result }) => blocks(result, "tool_use").map(({ id }) => id);
    // Some exchanges then go, as in a compaction, so that the later calls change places.
    const first = await play([...Array.from({ length: 12 }, (_, n) => counting(n)), "Done."], { tools });
    const messages = first.result.messages.toSpliced(3, 10);
    const second = await play(["Done."], { tools, messages });
    expect(idsIn(second)).toEqual(idsIn({ result: { messages } }));
  },
);
