import { join } from "node:path";
import axe from "axe-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { tempFolder } from "../support.js";
import { launch } from "./chromium.js";
import { newCustomer, startSupport } from "./support-app.js";

const dir = tempFolder({}, { removeAt: afterAll });
let browser;
beforeAll(async () => void (browser = await launch()));
afterAll(async () => {
  await browser?.close();
});

describe.each(["6", "7"])("the support page on AI SDK %s", (version) => {
  let app;
  beforeAll(async () => void (app = await startSupport(["--ai-sdk", version, "--dir", join(dir, version)])));
  afterAll(() => app?.kill());
  const open = async (options) => (await newCustomer(browser, options))(app.url);

  test("looks up an order with progress, asks the browser, and shows the same after a reload", async () => {
    const { page, click, say, sees, text } = await open();
    await page.evaluate(() => {
      window.seen = "";
      const options = { subtree: true, childList: true, characterData: true };
      new MutationObserver(() => (window.seen += document.body.innerText)).observe(document.body, options);
    });
    await click("Where is order 1042?");
    await sees("marked as shipped.");
    expect(await page.evaluate(() => window.seen)).toMatch(/Finding the order|Asking the/);
    await say("Please call me back");
    await sees("00:00 your time.");
    const before = await text();
    await page.reload();
    await expect.poll(text).toBe(before);

    const stranger = await (await newCustomer(browser))(page.url());
    await stranger.sees("How can we help?");
  });

  test("cancels once the customer confirms, and warns before asking again", async () => {
    const { page, click, say, sees } = await open();
    await say("Cancel order 1043");
    await sees("This cannot be undone.");
    await page.reload();
    await click("Yes, cancel it");
    await sees("you will not be charged.");
    await click("↻ Ask again");
    await click("Keep the reply");
    await sees("you will not be charged.");
    await click("↻ Ask again");
    await click("Ask again anyway");
    await sees("Nothing was changed this time. Your desk lamp is marked as cancelled.");
    expect(app.output().match(/1043 is cancelled/g)).toHaveLength(1);
  });

  test("a refund with a photo waits for staff", async () => {
    const { page, say, sees, settles } = await open();
    const photo = { name: "chip.png", mimeType: "image/png", buffer: await page.screenshot() };
    await page.getByLabel("Attach a file").setInputFiles(photo);
    await sees("chip.png");
    await say("Refund order 1041 <b>now</b>");
    await sees("Waiting for our team");
    await settles();
    expect((await page.request.get(`${app.url}api/staff/refunds`)).status()).toBe(401);
    const staff = await (await newCustomer(browser))(app.staffUrl);
    await staff.sees("<b>now</b>");
    await staff.click("Approve");
    await sees("$38 is on its way back.");
    expect(await page.getByAltText("Your attachment").evaluate((image) => image.naturalWidth)).toBeGreaterThan(0);
  });

  test("attaches after a reload, with no text twice, and stops the run", async () => {
    const { page, click, say, sees, text } = await open();
    await say("Read me the returns policy slowly");
    await sees("Unused items");
    await page.reload();
    await sees("Unused items");
    await click("Stop");
    await sees("Stopped.");
    const stopped = await text();
    await page.reload();
    await expect.poll(text).toBe(stopped);
    expect(stopped).not.toContain("the whole policy");
  });

  test.each(["light", "dark"])("holds its guardrails, fits a phone and passes axe in %s", async (colorScheme) => {
    const { page, say, sees, text } = await open({ colorScheme, viewport: { width: 360, height: 740 } });
    await say("My card is 4242 4242 4242 4242");
    await sees("looks like a card number");
    await say("Cancel order 1042");
    await sees("The call was not allowed.");
    await say("Cancel order 1043");
    await sees("This cannot be undone.");
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
    expect(violations.map(({ id, nodes }) => `${id} ${nodes[0].html}`)).toEqual([]);
    expect(await page.locator("main").evaluate((main) => main.scrollWidth)).toBe(360);
    await page.reload();
    await sees("This cannot be undone.");
    expect(await text()).not.toContain("4242");
  });
});
