import { memoryStore, tool } from "fuseloop";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { calls, play, spyTool } from "../support.js";

const SCHEMAS = {
  "nothing to add": z.object({ seats: z.number() }),
  "a default": z.object({ seats: z.number(), cabin: z.string().default("economy") }),
  "a transform": z.object({ seats: z.number().transform(String) }),
};

test.each(Object.keys(SCHEMAS).flatMap((schema) => ["on the spot", "in a later run"].map((when) => [schema, when])))(
  "an edit that is remembered covers that input and no other, with %s in the schema, %s",
  async (schema, when) => {
    const book = tool({
      name: "book",
      description: "Books.",
      input: SCHEMAS[schema],
      needsApproval: true,
      run: vi.fn(),
    });
    const booking = (seats) => calls({ name: "book", id: `book_${seats}_${id++}`, input: { seats } });
    let id = 0;
    const agent = { tools: [book], session: memoryStore().session("s") };
    const edit = { allow: true, input: { seats: 2 }, remember: true };
    if (when === "on the spot") await play([booking(40), "Booked."], { ...agent, onApproval: () => edit });
    else {
      await play([booking(40)], agent);
      await play(["Booked."], { ...agent, prompt: undefined, approvals: { book_40_0: edit } });
    }

    const { result } = await play([booking(2), booking(40)], agent);
    expect(result.pending.map(({ input }) => Number(input.seats))).toEqual([40]);
    expect(book.run.mock.calls.map(([{ seats }]) => Number(seats))).toEqual([2, 2]);
  },
);

test("a kept call does not excuse the model from answering the user", async () => {
  const agent = { tools: [spyTool("pay", { needsApproval: true })], session: memoryStore().session("s") };
  await play([calls("pay")], agent);
  const { result } = await play([{ content: [] }, "It waits."], { ...agent, prompt: "Well?", whenPaused: "keep" });
  expect(result).toMatchObject({ status: "paused", text: "It waits.", pending: [{ name: "pay" }] });
});
