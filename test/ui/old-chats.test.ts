// A request reads from the latest saved fold on. It must be answered exactly as if it had read the whole log.
import { compactor, createStore, memoryStore } from "fuseloop";
import { expect, test } from "vitest";
import { calls, spyTool } from "../support.js";
import { API, said, serve } from "./support.js";

const MESSAGES = 70;

function model(request) {
  const last = request.messages.at(-1).content.at(-1);
  if (last.type === "tool_result") return "Done.";
  if (last.text.includes("<summary>")) return "<summary>So far, so good.</summary>";
  return calls(last.text.includes("Pay") ? "pay" : "read");
}

/** Goes through every kind of request, and gives each response with the number of entries that were read for it. */
async function converse({ withSavedFolds }) {
  const { backend } = memoryStore();
  let entriesRead = 0;
  const store = createStore({
    ...backend,
    get: async (id) => {
      const stored = await backend.get(id);
      return stored && { ...stored, last: { ...stored.last, ...(!withSavedFolds && { savedFoldAt: undefined }) } };
    },
    *read(id, from) {
      for (const entry of backend.read(id, from)) yield (entriesRead++, entry);
    },
  });
  const tools = [
    spyTool("read", { readOnly: true }, () => "text ".repeat(900)),
    spyTool("pay", { needsApproval: true }),
  ];
  const agent = { tools, compactor: compactor({ maxTokens: 6000 }) };
  const server = serve(model, { store, agent, mayDecide: () => true });
  const log = [];
  async function note(kind, request) {
    entriesRead = 0;
    const response = await request();
    const text = await response.text();
    await server.idle();
    log.push({ kind, status: response.status, text, entriesRead });
    return text;
  }
  const post = (kind, message, body) => note(kind, () => server.post({ messages: [message], ...body }));

  for (let n = 0; n < MESSAGES; n++) {
    const message = said(n % 3 === 0 ? `Pay ${n}.` : `Read ${n}.`, `m${n}`);
    const reply = await post("new", message);
    await post("twice", message);
    await note("attach", () => server.fetch(`${API}/c1/stream`));
    // Every other question is left open, for the next prompt to decline.
    if (n % 6 === 0) {
      const [id, toolCallId, approvalId] = ["messageId", "toolCallId", "approvalId"].map(
        (field) => new RegExp(`"${field}":"(.*?)"`).exec(reply)[1],
      );
      const part = {
        type: "tool-pay",
        toolCallId,
        state: "approval-responded",
        approval: { id: approvalId, approved: true },
      };
      await post("approve", { id, role: "assistant", parts: [part] }, { messageId: id });
    }
    if (n % 10 === 9) await post("old", said("Read 1.", "m1"));
  }
  const lastSeen = (await server.history()).at(-1).id;
  await post("edit", said("Read it again.", "m2"), { messageId: "m2", lastSeen, repeatSideEffects: true });
  await post("after the edit", said("Read 4.", "m4"));
  return log;
}

test("an old chat gives the same responses, and reads no more for a new message than a young one", async () => {
  const [short, whole] = [await converse({ withSavedFolds: true }), await converse({ withSavedFolds: false })];
  const responses = (log) => log.map(({ entriesRead, ...response }) => response);
  expect(responses(short)).toEqual(responses(whole));
  expect(new Set(short.map(({ status }) => status))).toEqual(new Set([200, 204]));

  const reads = (log) => log.filter(({ kind }) => kind === "new").map(({ entriesRead }) => entriesRead);
  const total = (counts) => counts.reduce((sum, count) => sum + count);
  expect(total(reads(short).slice(-20))).toBeLessThan(total(reads(short).slice(10, 30)) * 1.3);
  expect(total(reads(whole).slice(-20))).toBeGreaterThan(total(reads(whole).slice(10, 30)) * 2.5);
});
