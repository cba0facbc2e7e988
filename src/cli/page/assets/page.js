// Runs in the browser. It only finds, opens and scrolls to what is already on the page, and never writes markup.
const MOST_MATCHES = 10_000;
const MOST_HIGHLIGHTS = 200;
const TYPING_MS = 120;

const byId = (id) => document.getElementById(id);
const [transcript, query] = [byId("transcript"), byId("query")];

/** Opens whatever hides an element, and returns what it opened. */
function reveal(element) {
  const opened = [];
  for (let node = element; node.parentElement; node = node.parentElement) {
    const parent = node.parentElement;
    if (parent.matches("details:not([open])") && !node.matches("summary")) opened.push(parent);
  }
  for (const details of opened) details.open = true;
  return opened;
}

function goTo(element) {
  reveal(element);
  const target = element.matches("details") ? element.firstElementChild : element;
  if (!target.matches("summary")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  element.scrollIntoView();
}

function followHash() {
  const element = byId(location.hash.slice(1));
  if (element?.matches("summary")) element.parentElement.open = true;
  if (element) goTo(element);
}

/** Moves from the focus, or from the top of the window if the focus is elsewhere. */
function move(selector, direction) {
  const all = [...transcript.querySelectorAll(selector)];
  const focused = document.activeElement.closest("#transcript :is(.step, .problem)");
  const { top, bottom } = focused?.getBoundingClientRect() ?? {};
  const edge = document.querySelector("header").offsetHeight;
  const inView = (step) => step.getBoundingClientRect().bottom > edge;
  const from = focused && bottom > 0 && top < innerHeight ? focused : [...transcript.children].find(inView);
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const isBeyond = (element) => from?.compareDocumentPosition(element) & side;
  const next = direction > 0 ? all.find(isBeyond) : all.findLast(isBeyond);
  if (next) goTo(next);
}

const search = { texts: undefined, words: "", matches: [], index: 0, opened: [], timer: undefined };

function textNodes() {
  const nodes = [];
  const walker = document.createTreeWalker(transcript, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) nodes.push(walker.currentNode);
  return nodes.filter((node) => node.parentNode.className !== "preview").map((node) => [node, node.data]);
}

function findMatches(words) {
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");
  const matches = [];
  for (const [node, text] of (search.texts ??= textNodes())) {
    for (let match; (match = pattern.exec(text));) {
      if (matches.push({ node, start: match.index, end: pattern.lastIndex }) > MOST_MATCHES) return matches;
    }
  }
  return matches;
}

function rangeOf({ node, start, end }) {
  const range = new Range();
  range.setStart(node, start);
  range.setEnd(node, end);
  return range;
}

/** Goes to the first match of new words, or on by `step`. */
function find(step) {
  clearTimeout(search.timer);
  const words = query.value;
  if (words === search.words) search.index += step;
  else Object.assign(search, { words, matches: words ? findMatches(words) : [], index: 0 });
  const total = Math.min(search.matches.length, MOST_MATCHES);
  const more = search.matches.length > total ? "+" : "";
  const index = (search.index = total && (search.index + total) % total);
  const place = `${(index + 1).toLocaleString("en")} of ${total.toLocaleString("en")}${more}`;
  byId("count").textContent = total ? place : words && "No matches";
  CSS.highlights?.clear();
  if (total) showMatch(index);
}

function showMatch(index) {
  const range = rangeOf(search.matches[index]);
  const element = range.startContainer.parentElement;
  for (const details of search.opened) details.open = false;
  search.opened = reveal(element);
  const nearby = search.matches.slice(Math.max(0, index - MOST_HIGHLIGHTS), index + MOST_HIGHLIGHTS);
  CSS.highlights?.set("match", new Highlight(...nearby.map(rangeOf))).set("current", new Highlight(range));

  element.scrollIntoView({ block: "center" });
  const box = element.closest(".scrolls");
  box?.scrollBy(0, range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
  scrollBy(0, range.getBoundingClientRect().top - innerHeight / 2);
}

query.addEventListener("input", () => {
  clearTimeout(search.timer);
  search.timer = setTimeout(find, TYPING_MS, 0);
});
query.addEventListener("keydown", (event) => {
  if (event.key === "Enter") find(event.shiftKey ? -1 : 1);
  const match = event.key === "Escape" && search.matches[search.index];
  if (!match) return;
  event.preventDefault();
  const holder = match.node.parentElement.closest("summary, .scrolls, div");
  if (holder.tabIndex < 0) holder.tabIndex = -1;
  holder.focus({ preventScroll: true });
});
byId("next").addEventListener("click", () => find(1));
byId("previous").addEventListener("click", () => find(-1));

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

byId("zoom")?.addEventListener("input", ({ target }) => {
  const track = byId("bars").parentElement;
  const middle = (track.scrollLeft + track.clientWidth / 2) / track.scrollWidth;
  byId("bars").style.width = `${100 * 2 ** target.value}%`;
  track.scrollLeft = middle * track.scrollWidth - track.clientWidth / 2;
});

for (const figure of document.querySelectorAll(".figure")) {
  const marks = [...figure.querySelectorAll(".marks a")];
  const describe = ({ target }) => {
    const mark = target.closest(".marks a");
    if (mark) figure.querySelector(".readout").textContent = mark.firstChild.textContent;
  };
  figure.addEventListener("pointerover", describe);
  figure.addEventListener("focusin", describe);
  figure.addEventListener("keydown", (event) => {
    const at = marks.indexOf(event.target);
    const steps = { ArrowRight: 1, ArrowLeft: -1, PageDown: 50, PageUp: -50, End: Infinity, Home: -Infinity };
    if (at < 0 || !steps[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = marks[Math.max(0, Math.min(marks.length - 1, at + steps[event.key]))];
    for (const stop of figure.querySelectorAll('.marks a[tabindex="0"]')) stop.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  });
}

const SHORTCUTS = {
  "/": () => (query.focus({ preventScroll: true }), query.select()),
  j: () => move(":scope > .step, .subagent[open] > .step", 1),
  k: () => move(":scope > .step, .subagent[open] > .step", -1),
  e: () => move(".problem", 1),
  E: () => move(".problem", -1),
};

addEventListener("keydown", (event) => {
  if (event.target === query || event.ctrlKey || event.metaKey || event.altKey || !SHORTCUTS[event.key]) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
});
// A second click on the same link changes no hash.
addEventListener("click", ({ target }) => target.closest("a")?.getAttribute("href") === location.hash && followHash());
addEventListener("hashchange", followHash);
followHash();
