import { tool } from "fuseloop";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { callOnce } from "./call-once.js";

class Pay {
  name = "pay";
  description = "Pays.";
  input = z.object({ amount: z.number() });
  #limit = 100;
  needsApproval({ amount }) {
    return amount > this.#limit;
  }
  parse() {
    throw new Error("A helper of the class, which makes it no tool of the SDK.");
  }
  run({ amount }) {
    return `Paid ${amount} of ${this.#limit}.`;
  }
}

test.each([
  ["as it is", () => new Pay()],
  ["through tool()", () => tool(new Pay())],
])("an instance of a class keeps its methods %s", async (_, make) => {
  const onApproval = vi.fn(() => false);
  expect(JSON.stringify(await callOnce(make(), { input: { amount: 5 } }, { onApproval }))).toContain("Paid 5 of 100.");
  expect(onApproval).not.toHaveBeenCalled();
  expect(JSON.stringify(await callOnce(make(), { input: { amount: 500 } }, { onApproval }))).toContain("Denied");
  expect(onApproval).toHaveBeenCalledOnce();
});

test("a public field that is no option is refused, and never sent", async () => {
  const pay = Object.assign(new Pay(), { token: "secret" });
  await expect(callOnce(pay)).rejects.toMatchObject({ code: "misuse", message: expect.stringContaining('"token"') });
});
