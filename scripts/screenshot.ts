// Makes docs/trace.png from a scripted run: npx tsx scripts/screenshot.ts
import { join } from "node:path";
import { tracePage } from "../src/cli/page/index.js";
import { launch } from "../test/browser/chromium.js";
import { incident } from "../test/browser/sessions.js";

const html = await tracePage(
  { id: "ops/incident-17", title: "Checkout is failing (scripted run)" },
  await incident(150),
);
const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, colorScheme: "light" });
  await page.setContent(html);
  const { y, height } = (await page.locator(".turn:has(.repeat)").first().boundingBox())!;
  const clip = { x: 0, y: 0, width: 1200, height: y + height };
  await page.screenshot({ path: join(import.meta.dirname, "../docs/trace.png"), fullPage: true, clip });
} finally {
  await browser.close();
}
