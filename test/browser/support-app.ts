import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";

/** `npm run support` in a process of its own. */
export async function startSupport(args) {
  const command = ["--import", "tsx", "examples/support/main.ts", "--port", "0", ...args];
  const child = spawn(process.execPath, command, { cwd: join(import.meta.dirname, "../.."), env: {} });
  const exited = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  const kill = () => (child.kill("SIGKILL"), exited);
  await vi
    .waitFor(() => expect(output).toMatch(/Staff: .+\n/), { timeout: 90_000, interval: 100 })
    .catch((error) => (kill(), Promise.reject(error)));
  const [, url, staffUrl] = /Customer: (.+)\nStaff: +(.+)/.exec(output);
  return { url, staffUrl, kill, output: () => output };
}

/** A browser of its own, and so a customer of its own. An error in one of its pages fails the test. */
export async function newCustomer(browser, options) {
  const context = await browser.newContext({ timezoneId: "Asia/Tokyo", ...options });
  context.setDefaultTimeout(60_000);
  const errors = [];
  context.on("weberror", (event) => errors.push(event.error()));
  onTestFinished(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  return async function visit(url) {
    const page = await context.newPage();
    await page.goto(url);
    const click = (name) => page.getByRole("button", { name, exact: true }).click();
    return {
      page,
      click,
      sees: (text) => page.getByText(text).first().waitFor(),
      /** A card shows before its run has ended, and until then staff are told that the chat is busy. */
      settles: () => page.locator("[role=log][aria-busy=false]").waitFor(),
      text: () => page.getByRole("log").innerText(),
      say: async (text) => (await page.getByLabel("Message").fill(text), click("Send")),
    };
  };
}
