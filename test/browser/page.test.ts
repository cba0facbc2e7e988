import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { tracePage } from "../../src/cli/page/index.js";
import { tempFolder } from "../support.js";
import { launch } from "./chromium.js";
import { costly, eventful, HOSTILE, hostile, incident, long, pictures } from "./sessions.js";

const LOGS = {
  costly,
  incident,
  eventful,
  hostile,
  pictures,
  longPictures: () => pictures(120),
  long: () => long(2000),
  empty: () => [],
};
const folder = tempFolder({}, { removeAt: afterAll });
let browser;

beforeAll(async () => {
  for (const [id, log] of Object.entries(LOGS)) {
    const title = id === "hostile" ? HOSTILE : undefined;
    await writeFile(join(folder, `${id}.html`), await tracePage({ id, title }, await log()));
  }
  browser = await launch();
});

afterAll(async () => {
  await browser?.close();
});

/** The test fails on any error, breach of the policy, or request for something other than the page. */
async function open(id, { hash = "", ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, ...options });
  const url = pathToFileURL(join(folder, `${id}.html`)).href;
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url + hash);
  return { page, faults };
}

const openAll = (page) => page.evaluate(() => document.querySelectorAll("details").forEach((one) => (one.open = true)));

/** The text of the focused element, if a person can see it. */
const focused = (page) => () =>
  page.evaluate(() => {
    const { left, top } = document.activeElement.getBoundingClientRect();
    const isSeen = document.activeElement.contains(document.elementFromPoint(left + 8, top + 8));
    return isSeen ? document.activeElement.textContent : "(out of sight)";
  });

/** The text of the current match, if a person can see it. */
const match = (page) => () =>
  page.evaluate(() => {
    const [range] = CSS.highlights.get("current") ?? [];
    const box = range?.getClientRects()[0];
    const isSeen = box && document.elementFromPoint(box.left + 2, box.top + 4) === range.startContainer.parentNode;
    return isSeen ? range.toString() : "(out of sight)";
  });

const counter = (page) => () => page.textContent("#count");

test("one click leads from the fuse to its cause, and a second time too", async () => {
  const { page } = await open("incident");
  for (let round = 0; round < 2; round++) {
    await page.getByRole("link", { name: "The repeats begin" }).click();
    await expect.poll(focused(page)).toMatch(/deployStatus.*round 1/);
  }
  expect(await page.locator(".repeat .code").first().isVisible()).toBe(true);
});

test("a bar of the timeline opens the subagent that hides its call, and so does its address", async () => {
  const { page } = await open("incident");
  await page.locator("#bars a", { hasText: "reviewer › gitDiff" }).click();
  await expect.poll(focused(page)).toMatch(/^gitDiff/);
  await expect.poll(focused((await open("incident", { hash: new URL(page.url()).hash })).page)).toMatch(/^gitDiff/);
});

test("the chart leads to a compaction, and that to a dropped result", async () => {
  const { page } = await open("incident");
  await page.locator(".marks a", { hasText: "Compaction" }).click();
  await expect.poll(focused(page)).toMatch(/^Compaction/);
  await page.getByText("results dropped or shortened").click();
  await page.getByRole("link", { name: "metrics, turn 1" }).click();
  await expect.poll(focused(page)).toMatch(/^metrics/);
});

describe("search", () => {
  test("finds text deep in a closed, scrolling box, and closes it on leaving", async () => {
    const { page } = await open("eventful");
    await page.keyboard.press("/");
    await page.keyboard.type("BURIED Needle");
    await expect.poll(counter(page)).toBe("1 of 1");
    await expect.poll(match(page)).toBe("buried needle");
    await page.fill("#query", "All is well");
    await expect.poll(match(page)).toBe("All is well");
    expect(await page.locator("details[open]").count()).toBe(0);
  });

  test("counts a result once, and goes round in both directions", async () => {
    const { page } = await open("incident");
    await page.fill("#query", "waiting for a lock");
    await expect.poll(counter(page)).toBe("1 of 4");
    await page.keyboard.press("Shift+Enter");
    await expect.poll(counter(page)).toBe("4 of 4");
    await page.keyboard.press("Enter");
    await page.click("#next");
    await expect.poll(counter(page)).toBe("2 of 4");
    await page.click("#previous");
    await expect.poll(counter(page)).toBe("1 of 4");
    await expect.poll(match(page)).toBe("waiting for a lock");
    await page.press("#query", "Escape");
    await expect.poll(focused(page)).toBe("rollback pending: waiting for a lock");
  });

  test("takes its words literally", async () => {
    const { page } = await open("incident");
    await page.fill("#query", "(.*[\\");
    await expect.poll(counter(page)).toBe("No matches");
    await page.fill("#query", "+  poolSize");
    await expect.poll(counter(page)).toBe("1 of 1 · dropped");
    await page.fill("#query", "");
    await expect.poll(counter(page)).toBe("");
  });
});

describe("the keyboard", () => {
  test("reaches every control, and the focus shows", async () => {
    const { page } = await open("incident");
    const stops = [];
    for (await page.keyboard.press("Tab"); await page.locator(":focus").count(); await page.keyboard.press("Tab")) {
      stops.push(
        await page.locator(":focus").evaluate((element) => {
          const bar = element.querySelector(":scope > rect");
          const shows = bar
            ? getComputedStyle(bar).strokeWidth === "2px"
            : getComputedStyle(element).outlineStyle === "solid";
          return { kind: bar ? "mark" : element.id || element.localName, shows };
        }),
      );
    }
    expect(stops.filter(({ shows }) => !shows)).toEqual([]);
    expect(stops.filter(({ kind }) => kind === "mark")).toHaveLength(2);
    expect(stops.map(({ kind }) => kind)).toEqual(
      expect.arrayContaining(["query", "next", "theme", "zoom", "summary"]),
    );
  });

  test("moves along a figure and into the transcript", async () => {
    const { page } = await open("incident");
    await page.locator(".figure:last-child a").first().focus();
    await page.keyboard.press("ArrowRight");
    expect(await page.textContent(".figure:last-child .readout")).toMatch(
      /^Turn 2 · [\d,]+ tokens · \$[\d.]+ · cost so far \$/,
    );
    await page.keyboard.press("Enter");
    await expect.poll(focused(page)).toMatch(/^Turn 2/);
    await page.keyboard.press("k");
    await expect.poll(focused(page)).toMatch(/^Turn 1/);
    await page.keyboard.press("j");
    await expect.poll(focused(page)).toMatch(/^Turn 2/);
    for (const key of "eeE") await page.keyboard.press(key);
    await expect.poll(focused(page)).toMatch(/round 1/);
  });
});

test("the theme follows the system until the button is used", async () => {
  const { page } = await open("incident", { colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  expect(await background()).toBe("rgb(21, 23, 27)");
  await page.click("#theme");
  expect(await background()).toBe("rgb(250, 250, 249)");
});

describe.each(["incident", "eventful", "hostile", "empty"])("%s, with everything open", (id) => {
  test.each(["light", "dark"])("passes axe in %s", async (colorScheme) => {
    const { page } = await open(id, { colorScheme });
    await openAll(page);
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
    expect(violations.map(({ id: rule, nodes }) => `${rule}: ${nodes[0].html}`)).toEqual([]);
  });

  test("fits a window 320 pixels wide", async () => {
    const { page } = await open(id, { viewport: { width: 320, height: 600 } });
    await openAll(page);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(320);
  });
});

test("markup in a log is shown, not run", async () => {
  const { page } = await open("hostile");
  await openAll(page);
  await page.fill("#query", HOSTILE);
  await expect.poll(match(page)).toBe(HOSTILE);
  expect(await page.title()).toBe(`${HOSTILE} · fuseloop`);
  expect(await page.evaluate(() => [window.ran, document.scripts.length, document.images.length])).toEqual([
    undefined,
    1,
    0,
  ]);
});

test("the policy lets an embedded image load, and stops a script that is not the page's own", async () => {
  const { page, faults } = await open("eventful");
  await openAll(page);
  await page.locator("img").scrollIntoViewIfNeeded();
  await expect.poll(() => page.locator("img").evaluate((image) => image.naturalWidth)).toBe(1);
  await page.evaluate(() => document.body.append(Object.assign(document.createElement("script"), { text: "ran = 1" })));
  expect(await page.evaluate(() => window.ran)).toBeUndefined();
  await expect.poll(() => faults).toEqual([expect.stringContaining("Content Security Policy")]);
  faults.length = 0;
});

test("at 2,000 turns, search, links and zoom land in the right place", async () => {
  const { page } = await open("long");
  await page.fill("#query", "the needle");
  await expect.poll(counter(page)).toBe("1 of 1");
  await expect.poll(match(page)).toBe("the needle");
  await page.fill("#query", "Page 1200 is");
  await expect.poll(match(page)).toBe("Page 1200 is");
  await page.fill("#query", "e");
  await expect.poll(counter(page)).toBe("1 of 10,000+");
  await page.getByRole("link", { name: "The last turn" }).click();
  await expect.poll(focused(page)).toMatch(/^Turn 2,000/);

  await page.press("#zoom", "End");
  await page.locator("#bars a", { hasText: "Turn 700 ·" }).press("Enter");
  await expect.poll(focused(page)).toMatch(/^Turn 700/);
  expect(await page.locator(".track").evaluate((track) => track.scrollWidth / track.clientWidth)).toBeGreaterThan(1000);
});

test("the jump in the chart opens the turn that called the costly subagent", async () => {
  const { page } = await open("costly");
  const jump = await page.locator(".cost polyline").evaluate((line) => {
    const corners = [...line.points].map((point) => point.matrixTransform(line.getScreenCTM()));
    const rises = corners
      .slice(1)
      .map((to, n) => ({ x: (to.x + corners[n].x) / 2, y: to.y + 9, by: corners[n].y - to.y }));
    return rises.sort((a, b) => b.by - a.by)[0];
  });
  await page.mouse.click(jump.x, jump.y);
  await expect.poll(focused(page)).toMatch(/^Turn 10/);
});

test.each([
  ["C:\\deploy\\run.bat", "C:\\\\deploy\\\\run.bat"],
  ['MODE="safe" go', 'MODE=\\"safe\\"\\ngo'],
  ['{"cents":5000}', '{"cents":5000}'],
  ['refund {"cents":5000}', "refund"],
])("search finds %s once", async (words, highlighted) => {
  const { page } = await open("costly");
  await page.fill("#query", words);
  await expect.poll(counter(page)).toBe("1 of 1");
  await expect.poll(match(page)).toBe(highlighted);
});

test("the address and the outline follow the keys", async () => {
  const { page } = await open("costly", { hash: "#e1" });
  for (const key of ["e", "j", "E", "k"]) {
    const before = page.url();
    await page.keyboard.press(key);
    const { id, isOutlined } = await page.evaluate(() => ({
      id: document.activeElement.id,
      isOutlined: document.querySelector(".linked") === document.activeElement,
    }));
    await expect.poll(() => new URL(page.url()).hash).toBe(`#${id}`);
    expect(page.url()).not.toBe(before);
    expect(isOutlined).toBe(true);
  }
});

describe("on a phone", () => {
  const phone = { viewport: { width: 390, height: 700 }, isMobile: true, hasTouch: true };

  test.each(["after", "before"])("a reload %s the script hears of a link keeps its call in view", async (when) => {
    const { page } = await open("costly", phone);
    if (when === "before") {
      await page.addInitScript(() => addEventListener("hashchange", (event) => event.stopImmediatePropagation()));
      await page.reload();
    }
    await openAll(page);
    await page.locator(".landmarks a", { hasText: "mcp__" }).tap();
    await expect.poll(focused(page)).toMatch(/^mcp__/);
    await page.reload();
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
    expect(await focused(page)()).toMatch(/^mcp__/);
  });

  test("a long name leaves the outcome in its list", async () => {
    const { page } = await open("costly", phone);
    await openAll(page);
    const { x, width } = await page.locator(".landmarks li", { hasText: "mcp__" }).locator(".badge").boundingBox();
    expect(x + width).toBeLessThan(390 - 16);
  });
});

test("a transparent image has a backing of its own in the dark", async () => {
  const { page } = await open("costly", { colorScheme: "dark" });
  expect(await page.locator("img").evaluate((image) => getComputedStyle(image).backgroundImage)).toContain("gradient");
});

test("the address follows a search and a click on a row, and a hit says that its turn was dropped", async () => {
  const { page } = await open("incident", { hash: "#e1", viewport: { width: 320, height: 600 } });
  const named = () => page.evaluate(() => document.querySelector(location.hash).textContent);
  await page.fill("#query", "request 7003");
  await expect.poll(named).toMatch(/^readLogs.*checkout/);
  expect(await counter(page)()).toMatch(/^1 of \d+ · dropped$/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(320);
  await page.locator(".call > summary", { hasText: "round 2" }).click();
  expect(await named()).toContain("round 2");
  await page.locator(".compaction > .who").first().click();
  expect(await named()).toMatch(/^Compaction/);
});

test.each(["pictures", "longPictures"])("in %s, a link to a call below an image opens on the screen", async (id) => {
  const { page } = await open(id);
  await page.getByText("Failed calls").click();
  await page.getByRole("link", { name: "below, turn" }).click();
  for (const one of [page, (await open(id, { hash: new URL(page.url()).hash })).page]) {
    await one.bringToFront();
    await expect.poll(() => one.evaluate(() => document.images[1].naturalHeight)).toBe(900);
    await one.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
    expect(await focused(one)()).toMatch(/^below/);
  }
});

test("on a phone, the list of subagents shows what each was asked", async () => {
  const { page } = await open("costly", { viewport: { width: 375, height: 700 } });
  await page.locator(".landmarks summary", { hasText: "Subagents" }).click();
  const input = page.locator(".landmarks .preview", { hasText: "everything" });
  await expect
    .poll(() => input.evaluate((one) => one.clientWidth > 0 && one.scrollWidth <= one.clientWidth))
    .toBe(true);
});
