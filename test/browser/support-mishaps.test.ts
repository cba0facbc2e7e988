// The support example when a click is doubled, the model fails, a connection is cut or the server restarts.
import { once } from "node:events";
import { serve } from "@hono/node-server";
import { memoryStore, runAgent } from "fuseloop";
import { fakeApi } from "fuseloop/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { supportAgent } from "../../examples/support/agent.js";
import { createApp } from "../../examples/support/app.js";
import { buildPage } from "../../examples/support/build-page.js";
import { scriptedModel } from "../../examples/support/scripted-model.js";
import { Shop } from "../../examples/support/shop.js";
import { dying } from "../sessions/support.js";
import { tempFolder } from "../support.js";
import { launch } from "./chromium.js";
import { newCustomer, startSupport } from "./support-app.js";

let browser;
beforeAll(async () => void (browser = await launch()));
afterAll(async () => {
  await browser?.close();
});

const button = ({ page }, name) => page.getByRole("button", { name, exact: true });
const focused = ({ page }) => page.evaluate(() => document.activeElement.id || document.activeElement.textContent);
const attach = ({ page }, name, mimeType, buffer) =>
  page.getByLabel("Attach a file").setInputFiles({ name, mimeType, buffer });

const CANCEL = { name: "cancel_order", input: { orderId: "1043" } };
const REFUND = { name: "refund_order", input: { orderId: "1041", reason: "Chipped." } };

async function askForRefund(tab) {
  await tab.say("Refund order 1041");
  await tab.sees("Waiting for our team");
  await tab.settles();
  return tab;
}

describe.each([6, 7])("on AI SDK %s", (aiSdk) => {
  let page;
  beforeAll(async () => void (page = await buildPage({ aiSdk, isLive: false })));

  /** The app in this process, with a model that can be made to fail, and a run that dies before an entry of a type. */
  async function start(replies = []) {
    const [changes, model, crash] = [[], { isDown: false }, { before: /^$/ }];
    const store = dying(memoryStore(), ({ type, kept }) => !kept && crash.before.test(type));
    const error = { status: 403, type: "permission_error", message: "Down." };
    const { client } = fakeApi((request) => (model.isDown ? { error } : (replies.shift() ?? scriptedModel(request))));
    const shop = new Shop(tempFolder(), (line) => changes.push(line));
    const agent = supportAgent(client, shop);
    const app = createApp({ agent, shop, store, page, aiSdk, staffToken: "token" });
    const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
    await once(server, "listening");
    const logged = vi.spyOn(console, "error").mockImplementation(() => {});
    onTestFinished(() => (logged.mockRestore(), server.closeAllConnections(), void server.close()));
    const url = `http://127.0.0.1:${server.address().port}/`;
    const open = async (options) => (await newCustomer(browser, options))(url);
    const openStaff = async () => (await newCustomer(browser))(`${url}staff#token`);
    return { changes, model, crash, store, server, url, open, openStaff };
  }

  test("a double click on Approve pays one of two refunds, and moves no card", async () => {
    const { changes, open, openStaff } = await start();
    await Promise.all([open().then(askForRefund), open().then(askForRefund)]);
    const staff = await openStaff();
    const second = await button(staff, "Approve").nth(1).boundingBox();
    await button(staff, "Approve").first().dblclick({ delay: 80 });
    await staff.sees("Paid $38.");
    expect(await button(staff, "Approve").nth(1).boundingBox()).toEqual(second);
    expect(await focused(staff)).toBe("Approve");
    expect(changes).toEqual(["Order 1041 is refunded."]);
  });

  test("an order that waits in two chats is paid once, and staff hear what became of each decision", async () => {
    const { changes, model, url, openStaff } = await start();
    const visit = await newCustomer(browser);
    await askForRefund(await visit(url));
    await askForRefund(await visit(url));
    const [staff, late] = [await openStaff(), await openStaff()];
    await late.sees("Refund $38");
    const headers = { authorization: "Bearer token" };
    const [first] = await (await fetch(`${url}api/staff/refunds`, { headers })).json();
    model.isDown = true;
    await button(staff, "Approve").first().click();
    await staff.sees("Paid $38. The reply to the customer failed.");
    model.isDown = false;
    await late.sees("Paid $38.");
    const body = JSON.stringify({ ...first, allow: false });
    const tooLate = await fetch(`${url}api/staff/refunds`, { method: "POST", headers, body });
    expect(await tooLate.json()).toMatchObject({ message: "Too late. Paid $38." });
    await button(staff, "Approve").last().click();
    await staff.sees("Not paid this time: the order is refunded.");
    expect(changes).toHaveLength(1);
  });

  test("an approved refund says that it waits for an earlier call, and then that it is paid", async () => {
    const { changes, open, openStaff } = await start([{ calls: [CANCEL, REFUND] }]);
    const tab = await askForRefund(await open());
    const staff = await openStaff();
    await staff.click("Approve");
    await Promise.all([staff.sees("waits for an earlier request"), tab.sees("Waiting for the request above.")]);
    expect(changes).toEqual([]);
    await tab.click("Keep it");
    await Promise.all([staff.sees("Paid $38."), tab.sees("$38 · refunded")]);
  });

  test.each([
    [/tool_started/, "Paid $38.", "$38 · refunded"],
    [/(tool|task)_finished/, "Cut off while paying: the order is refunded.", "may have taken effect"],
  ])("staff can finish an approved refund whose run died before %s", async (before, outcome, card) => {
    const { changes, crash, open, openStaff } = await start();
    const tab = await askForRefund(await open());
    await tab.say("Thanks!");
    await tab.sees("↻ Ask again");
    crash.before = before;
    const first = await openStaff();
    await first.click("Approve");
    await first.sees("Approve again");
    crash.before = /^$/;
    const staff = await openStaff();
    await staff.click("Decline");
    await staff.sees("Too late.");
    await staff.click("Approve");
    await Promise.all([first.sees(outcome), staff.sees(outcome), tab.sees(card)]);
    expect(changes).toHaveLength(1);
  });

  test("staff see that an edit has withdrawn a refund", async () => {
    const { open, openStaff } = await start();
    const tab = await askForRefund(await open());
    const staff = await openStaff();
    await staff.sees("Refund $38");
    await tab.click("Edit");
    await tab.say("Hello");
    await staff.sees("Withdrawn.");
    expect(await button(staff, "Approve").isDisabled()).toBe(true);
  });

  test("a refund's card shows the payment while the page shows a later reply's failure", async () => {
    const { model, store, open, openStaff } = await start();
    const tab = await askForRefund(await open());
    model.isDown = true;
    await tab.say("Thanks!");
    await tab.sees("Something went wrong");
    await expect.poll(async () => store.session((await store.list()).sessions[0].id).isLive()).toBe(false);
    await (await openStaff()).click("Approve");
    await tab.sees("$38 · refunded");
  });

  test("a 6 MB photo is sent, and staff see it with the customer and the order after 101 newer chats", async () => {
    const { store, open, openStaff } = await start();
    const tab = await open({ viewport: { width: 360, height: 740 } });
    const base64 = await tab.page.evaluate(() => {
      const canvas = Object.assign(document.createElement("canvas"), { width: 4000, height: 3000 });
      const noise = new ImageData(4000, 3000);
      for (let at = 0, seed = 1; at < noise.data.length; at++)
        noise.data[at] = at % 4 === 3 ? 255 : (seed = Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 24;
      canvas.getContext("2d").putImageData(noise, 0, 0);
      return canvas.toDataURL("image/jpeg", 0.75).split(",")[1];
    });
    const photo = Buffer.from(base64, "base64");
    expect(photo.length).toBeGreaterThan(6_000_000);
    await attach(tab, `${"IMG_2027".repeat(20)}.jpg`, "image/jpeg", photo);
    await tab.sees("IMG_2027");
    expect(await tab.page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    await askForRefund(tab);

    const { client } = fakeApi(() => "Hello.");
    for (let chat = 0; chat < 101; chat++)
      await runAgent({ model: "claude-sonnet-5-6", client, prompt: "Hi", session: store.session(`other/${chat}`) });
    const staff = await openStaff();
    await staff.sees("Refund $38 · Enamel teapot · order 1041");
    await staff.sees(`Customer ${(await tab.page.context().cookies())[0].value}`);
    const shown = staff.page.getByAltText("The customer's photo");
    await expect.poll(() => shown.evaluate((image) => image.naturalWidth)).toBe(1568);
  });

  test.each([
    ["scan.pdf", "application/pdf", Buffer.alloc(5_000_000, "%PDF-")],
    ["broken.png", "image/png", Buffer.from("not an image")],
  ])("%s is refused in plain words, and the typed text stays", async (name, ...file) => {
    const tab = await (await start()).open();
    await attach(tab, name, ...file);
    await tab.sees(name);
    await tab.say("Here it is");
    await tab.click(`Remove ${name}`);
    expect(await tab.page.getByRole("alert").first().innerText()).not.toMatch(/maxBodyBytes|transport|`/);
    await tab.click("Send");
    await tab.sees("↻ Ask again");
    await tab.page.reload();
    await expect.poll(() => tab.page.locator(".user p").allInnerTexts()).toEqual(["Here it is"]);
  });

  test("a confirmation is declined by a no, and withdrawn by a new message", async () => {
    const tab = await (await start()).open();
    await tab.say("Cancel order 1043");
    await tab.click("Keep it");
    await tab.sees("↻ Ask again");
    await tab.say("Cancel order 1043");
    await tab.sees("This cannot be undone.");
    await tab.say("Thanks!");
    await expect.poll(tab.text).toMatch(/Declined.*Withdrawn/s);
  });

  test("a refund waits through a denied message, and asking again says that it was paid", async () => {
    const { changes, open, openStaff } = await start();
    const tab = await askForRefund(await open());
    await tab.say("My card is 4242 4242 4242 4242");
    await tab.sees("looks like a card number");
    await tab.settles();
    await (await openStaff()).click("Approve");
    await tab.sees("$38 · refunded");
    await tab.click("↻ Ask again");
    await tab.click("Ask again anyway");
    await tab.sees("Your enamel teapot is marked as refunded.");
    expect(await focused(tab)).toBe("message");
    expect(changes).toHaveLength(1);
  });

  test("a refund waits through thanks, and its card shows the payment", async () => {
    const { open, openStaff } = await start();
    const tab = await askForRefund(await open());
    await tab.say("Thanks!");
    await tab.sees("Yours are 1041, 1042 and 1043.");
    await expect.poll(() => button(tab, "Stop").count()).toBe(0);
    expect(await tab.text()).toContain("Waiting for our team");
    const staff = await openStaff();
    await staff.click("Approve");
    await Promise.all([staff.sees("Paid $38."), tab.sees("$38 · refunded"), tab.sees("$38 is on its way back.")]);
  });

  test("a double click on Send leaves its reply alone, and an earlier message can be edited", async () => {
    const tab = await (await start()).open();
    await tab.page.getByLabel("Message").fill("Where is order 1042?");
    await button(tab, "Send").dblclick({ delay: 80 });
    await tab.sees("marked as shipped.");
    expect(await focused(tab)).toBe("message");
    await tab.say("Cancel order 1043");
    await tab.click("Yes, cancel it");
    await tab.sees("↻ Ask again");
    await button(tab, "Edit").first().click();
    expect(await tab.page.getByLabel("Message").inputValue()).toBe("Where is order 1042?");
    await tab.say("Where is order 1041?");
    await tab.click("Ask again anyway");
    await tab.sees("marked as delivered.");
    await tab.page.reload();
    await expect.poll(() => tab.page.locator(".user p").allInnerTexts()).toEqual(["Where is order 1041?"]);
  });

  test("a failed reply can be tried again after a reload", async () => {
    const { model, open } = await start();
    const tab = await open();
    model.isDown = true;
    await tab.say("Hello");
    await tab.sees("Try again");
    model.isDown = false;
    await tab.page.reload();
    await tab.click("Try again");
    await tab.sees("Yours are 1041");
    expect(await tab.text()).not.toContain("failed");
  });

  test("Try again goes on after a cut connection, with no text twice", async () => {
    const { server, open } = await start();
    const tab = await open();
    await tab.say("Read me the returns policy");
    await tab.sees("Unused items");
    server.closeAllConnections();
    await tab.click("Try again");
    await tab.sees("That is the whole policy.");
    expect((await tab.text()).match(/Unused items/g)).toHaveLength(12);
  });

  test("after a restart, the old fragment is gone and a paid order stays paid", async () => {
    const flags = ["--ai-sdk", String(aiSdk), "--dir", tempFolder()];
    let app = await startSupport(flags);
    onTestFinished(() => app.kill());
    const tab = await askForRefund(await (await newCustomer(browser))(app.url));
    await (await (await newCustomer(browser))(app.staffUrl)).click("Approve");
    await tab.sees("$38 is on its way back.");
    await tab.say("Read me the returns policy");
    await tab.sees("Unused items");
    await app.kill();
    app = await startSupport([...flags, "--port", new URL(app.url).port]);
    await tab.click("Try again");
    await tab.sees("That is the whole policy.");
    expect((await tab.text()).match(/Unused items/g)).toHaveLength(12);
    await tab.say("Refund order 1041");
    await tab.sees("Your enamel teapot is marked as refunded.");
  });
});
