// One panel of bars for each workload. The chart brings its own background, so it reads on any page.
import { FIELD } from "./field.js";
import type { Measured } from "./measure.js";
import { figure } from "./report.js";
import { spread } from "./verdicts.js";
import { METRICS } from "./workloads.js";

const COLUMNS = 2;
const MARGIN = 20;
const PANEL = 420;
const LABEL = 135;
const BAR = 210;
const ROW = 21;
const HEADING = 46;
const CAPTION = "Scripted model. Shorter is better. Bars are medians, and lines run from the least to the most.";

const STYLE = `
  svg { font-family: system-ui, sans-serif; font-size: 13px } .strong { font-weight: 600 }
  .page { fill: #fff } text { fill: #1f2328 } line { stroke: #1f2328 } .ours { fill: #218bff } .other { fill: #afb8c1 }
  @media (prefers-color-scheme: dark) {
    .page { fill: #0d1117 } text { fill: #e6edf3 } line { stroke: #e6edf3 } .other { fill: #57606a }
  }`;

function panel(measured: Measured, left: number, top: number): string {
  const { title, runners, metrics } = measured.workload;
  const [metric] = metrics;
  const bars = runners
    .map((runner) => ({ ...FIELD[runner], ...spread(measured, runner, metric)! }))
    .sort((a, b) => a.median - b.median);
  const longest = Math.max(...bars.map(({ most }) => most));
  const x = (value: number): number => LABEL + Math.round((value / longest) * BAR);
  const rows = bars.map(({ label, kind, median, least, most }, index) => {
    const y = (index + 1) * ROW;
    const weight = kind === "ours" ? ' class="strong"' : "";
    return [
      `<text x="${LABEL - 8}" y="${y + 4}" text-anchor="end"${weight}>${label}</text>`,
      `<rect class="${kind === "ours" ? kind : "other"}" x="${LABEL}" y="${y - 7}" width="${x(median) - LABEL}" height="14"/>`,
      `<line x1="${x(least)}" x2="${x(most)}" y1="${y}" y2="${y}"/>`,
      `<text x="${x(most) + 6}" y="${y + 4}"${weight}>${figure(median, metric)}</text>`,
    ].join("");
  });
  const heading = `<text class="strong">${title} (${METRICS[metric].label}, ${METRICS[metric].unit})</text>`;
  return [`<g transform="translate(${left} ${top})">`, heading, ...rows, "</g>"].join("\n");
}

export function chart(all: Measured[]): string {
  const panels: string[] = [];
  let top = MARGIN + 12;
  for (let first = 0; first < all.length; first += COLUMNS) {
    const row = all.slice(first, first + COLUMNS);
    panels.push(...row.map((measured, column) => panel(measured, MARGIN + column * PANEL, top)));
    top += HEADING + ROW * Math.max(...row.map(({ workload }) => workload.runners.length));
  }
  const [width, height] = [COLUMNS * PANEL + MARGIN, top + MARGIN];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">`,
    `<style>${STYLE}\n</style>`,
    `<rect class="page" width="${width}" height="${height}" rx="6"/>`,
    ...panels,
    `<text x="${MARGIN}" y="${top}">${CAPTION}</text>`,
    "</svg>\n",
  ].join("\n");
}
