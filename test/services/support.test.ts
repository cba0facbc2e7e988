import { afterAll, beforeAll, expect, test } from "vitest";
import { launch } from "../browser/chromium.js";
import { newCustomer, startSupport } from "../browser/support-app.js";
import { tempFolder } from "../support.js";
import { startPostgres } from "./servers/postgres.js";

const dir = tempFolder({}, { removeAt: afterAll });
let postgres, browser, one, two;
beforeAll(async () => {
  [postgres, browser] = await Promise.all([startPostgres(), launch()]);
  one = await startSupport(["--database", postgres.url, "--dir", dir, "--ai-sdk", "6"]);
  two = await startSupport(["--database", postgres.url, "--dir", dir, "--ai-sdk", "7"]);
});
afterAll(async () => {
  await Promise.all([one?.kill(), two?.kill(), browser?.close()]);
  await postgres?.stop();
});

/** One customer starts a chat on the first process. Cookies ignore the port, so it can be opened on the second. */
async function chatOnBoth(text, shown) {
  const visit = await newCustomer(browser);
  const first = await visit(one.url);
  await first.say(text);
  await first.sees(shown);
  return [first, await visit(two.url + new URL(first.page.url()).hash)];
}

test("one process stops the other's run, and both pages show what had been written", async () => {
  const [first, second] = await chatOnBoth("Read me the returns policy slowly", "Unused items");
  await second.click("Stop");
  await Promise.all([first.sees("Stopped."), second.sees("Stopped.")]);
  expect(await second.text()).toBe(await first.text());
  expect(await second.text()).not.toContain("the whole policy");
});

test("a run outlives its tab, and the other process follows it to the end", async () => {
  const [first, second] = await chatOnBoth("Read me the returns policy", "Unused items");
  await first.page.close();
  await second.sees("That is the whole policy.");
  expect((await second.text()).match(/Unused items/g)).toHaveLength(12);
});

test("a confirmation on both processes cancels once", async () => {
  const tabs = await chatOnBoth("Cancel order 1043", "This cannot be undone.");
  await tabs[1].sees("This cannot be undone.");
  await Promise.all(tabs.map((tab) => tab.click("Yes, cancel it")));
  await Promise.all(tabs.map((tab) => tab.sees("you will not be charged.")));
  expect((one.output() + two.output()).match(/1043 is cancelled/g)).toHaveLength(1);
});

test("staff on the other process approve a refund", async () => {
  const [first] = await chatOnBoth("Refund order 1041", "Waiting for our team");
  await first.settles();
  await (await (await newCustomer(browser))(two.staffUrl)).click("Approve");
  await first.sees("$38 is on its way back.");
  expect([one, two].map((app) => app.output().includes("1041 is refunded"))).toEqual([false, true]);
});

test("when a process is killed, the other says so and takes over", async () => {
  const [, second] = await chatOnBoth("Read me the returns policy slowly", "Unused items");
  await second.sees("Stop");
  await one.kill();
  await second.sees("The run was interrupted.");
  await second.click("Try again");
  await second.sees("Unused items");
  expect(await second.text()).not.toContain("interrupted");
});
