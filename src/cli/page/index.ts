// Builds the trace page: a session's log as one HTML file.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Entry } from "../../log/entries.js";
import { chart } from "./chart.js";
import { markCacheMisses } from "./costs.js";
import { el, link, serialize, type Html } from "./html.js";
import { landmarks, totals, verdict } from "./overview.js";
import { schedule } from "./schedule.js";
import { timeline } from "./timeline.js";
import { foldTrace } from "./trace.js";
import { transcript } from "./transcript.js";

// The build copies each file that is named in this way.
const STYLE = new URL("./assets/page.css", import.meta.url);
const SCRIPT = new URL("./assets/page.js", import.meta.url);

const KEYS = { "/": "search", "j k": "next and previous step", "e E": "next and previous problem" };

interface About {
  id: string;
  title?: string;
  /** The store could not read all of the session, so the entries may not be all. */
  isDamaged?: boolean;
}

/** A session's log as one HTML file that needs nothing else. */
export async function tracePage(info: About, entries: readonly Entry[]): Promise<string> {
  const [style, script] = await Promise.all([readAsset(STYLE), readAsset(SCRIPT)]);
  const policy = `default-src 'none'; script-src ${hash(script)}; style-src ${hash(style)}; img-src data:; base-uri 'none'; form-action 'none'`;
  const head = [
    el("meta", { charset: "utf-8" }),
    el("meta", { "http-equiv": "Content-Security-Policy", content: policy }),
    el("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    el("title", {}, `${info.title ?? info.id} · fuseloop`),
  ];
  const body = serialize([header(info), main(entries, info)]);
  return `<!doctype html><html lang="en"><head>${serialize(head)}<style>${style}</style></head><body>${body}<script type="module">${script}</script></body></html>\n`;
}

/** A browser hashes a script after it has turned CRLF into LF, and a checkout on Windows has CRLF. */
const readAsset = async (url: URL): Promise<string> => (await readFile(url, "utf8")).replaceAll("\r\n", "\n");

const hash = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

function header({ id, title }: About): Html {
  const button = (name: string, label: string, text: string): Html =>
    el("button", { id: name, type: "button", "aria-label": label, title: label }, text);
  return el(
    "header",
    {},
    el("a.skip", { href: "#transcript" }, "Skip to the transcript"),
    el("h1", {}, link("top", title ?? id), title !== undefined && el("span", {}, id)),
    el(
      "div.search",
      { role: "search" },
      el("output", { id: "count" }),
      el("input", { id: "query", type: "search", placeholder: "Search", "aria-label": "Search", autocomplete: "off" }),
      button("previous", "Previous match", "↑"),
      button("next", "Next match", "↓"),
    ),
    button("theme", "Switch between light and dark", "◐"),
  );
}

function main(entries: readonly Entry[], { isDamaged }: About): Html {
  const trace = foldTrace(entries);
  if (trace.main.steps.length === 0) return el("main", {}, verdict(trace), el("div", { id: "transcript" }));
  trace.agents.forEach(markCacheMisses);
  const times = schedule(trace);
  const keys = Object.entries(KEYS).map(([names, action]) =>
    el(
      "span",
      {},
      names.split(" ").map((name) => el("kbd", {}, name)),
      action,
    ),
  );
  return el(
    "main",
    {},
    verdict(trace, isDamaged),
    totals(trace, times.busyMs),
    landmarks(trace),
    el("div.figures", {}, timeline(times), chart(trace)),
    el("div.heading", {}, el("h2", {}, "Transcript"), el("p.keys", {}, keys)),
    el("div", { id: "transcript" }, transcript(trace.main)),
  );
}
