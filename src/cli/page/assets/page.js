// The trace page's script. It only finds, opens and scrolls to what is already on the page, and never writes markup.
const MAX_MATCHES = 10_000;
const MAX_HIGHLIGHTS = 200;
const TYPING_MS = 120;

/** @typedef {{ node: Text, start: number, end: number }} Match */

/**
 * Finds an element that the page is known to have.
 * @param {string} id
 */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {Node} node */
const parentOf = (node) => /** @type {HTMLElement} */ (node.parentElement);
const transcript = byId("transcript");
const query = /** @type {HTMLInputElement} */ (byId("query"));

/**
 * Opens whatever hides an element, and returns what it opened.
 * @param {Element} element
 */
function reveal(element) {
  const opened = [];
  for (let node = element; node.parentElement; node = node.parentElement) {
    const parent = node.parentElement;
    if (parent.matches("details:not([open])") && !node.matches("summary"))
      opened.push(/** @type {HTMLDetailsElement} */ (parent));
  }
  for (const details of opened) details.open = true;
  return opened;
}

/** @param {Element} element */
function goTo(element) {
  reveal(element);
  const target = /** @type {HTMLElement} */ (element.matches("details") ? element.firstElementChild : element);
  if (target.localName !== "summary") target.tabIndex = -1;
  target.focus({ preventScroll: true });
  element.scrollIntoView();
  setAddress(target);
}

/**
 * Makes the address name the call or the step that holds an element.
 * @param {Element} element
 */
function setAddress(element) {
  const linked = element.closest(".call")?.firstElementChild ?? element.closest("[id]");
  if (!linked) return;
  history.replaceState(null, "", `#${linked.id}`);
  // `:target` does not follow an address that a script has set.
  document.querySelector(".linked")?.classList.remove("linked");
  if (linked.matches(".step, summary")) linked.classList.add("linked");
  // On a return to this address, the browser would restore a position that was measured with other parts open.
  history.scrollRestoration = "manual";
}

function followHash() {
  const element = document.getElementById(location.hash.slice(1));
  if (element?.matches("summary")) /** @type {HTMLDetailsElement} */ (element.parentElement).open = true;
  if (element) goTo(element);
}

/**
 * Moves from the focus, or from the top of the window if the focus is elsewhere.
 * @param {string} selector
 * @param {1 | -1} direction
 */
function move(selector, direction) {
  const all = [...transcript.querySelectorAll(selector)];
  const focused = document.activeElement?.closest("#transcript :is(.step, .problem)");
  const { top = 0, bottom = 0 } = focused?.getBoundingClientRect() ?? {};
  const edge = /** @type {HTMLElement} */ (document.querySelector("header")).offsetHeight;
  /** @param {Element} step */
  const inView = (step) => step.getBoundingClientRect().bottom > edge;
  const from = focused && bottom > 0 && top < innerHeight ? focused : [...transcript.children].find(inView);
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  /** @param {Element} element */
  const isBeyond = (element) => (from?.compareDocumentPosition(element) ?? 0) & side;
  const next = direction > 0 ? all.find(isBeyond) : all.findLast(isBeyond);
  if (next) goTo(next);
}

const search = {
  /** @type {[Text, string][] | undefined} */
  texts: undefined,
  words: "",
  /** @type {Match[]} */
  matches: [],
  index: 0,
  /** @type {HTMLDetailsElement[]} */
  opened: [],
  /** @type {number | undefined} */
  timer: undefined,
};

/** @param {Node} node */
const isPreview = (node) => parentOf(node).className === "preview";

/** @returns {[Text, string][]} */
function textNodes() {
  const nodes = [];
  const walker = document.createTreeWalker(transcript, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  return nodes.filter((node) => !isPreview(node) || parentOf(node).closest("summary")).map((node) => [node, node.data]);
}

/**
 * Inputs are shown as JSON, so the words are also looked for as JSON spells them. Any white space stands for any other.
 * @param {string} words
 */
function patternOf(words) {
  const spellings = [JSON.stringify(words).slice(1, -1), words].map((text) =>
    text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"),
  );
  return new RegExp([...new Set(spellings)].join("|").replace(/\s+/g, "(?:\\s|\\\\[nrt])+"), "giu");
}

/** @param {string} words */
function findMatches(words) {
  const pattern = patternOf(words);
  const matches = [];
  /** The closed parts that hold a match. Their previews only repeat it. */
  const holders = new Set();
  let found = 0;
  for (const [node, text] of (search.texts ??= textNodes())) {
    for (let match; found <= MAX_MATCHES && (match = pattern.exec(text));) {
      matches.push({ node, start: match.index, end: pattern.lastIndex });
      if (isPreview(node)) continue;
      found++;
      holders.add(parentOf(node).closest("details"));
    }
  }
  const kept = matches.filter(({ node }) => !isPreview(node) || !holders.has(parentOf(node).closest("details")));
  return kept.length > 0 ? kept : findRows(words);
}

/**
 * Text that was copied from a call's row may run over its name, input and outcome.
 * @param {string} words
 */
function findRows(words) {
  /** @param {string} text */
  const squeezed = (text) => text.replace(/\s+/g, "").toLowerCase();
  const wanted = squeezed(words);
  return [...transcript.querySelectorAll(".call > summary")].flatMap((row) => {
    const node = /** @type {Text | undefined} */ (row.querySelector("b")?.firstChild);
    return node && squeezed(row.textContent ?? "").includes(wanted) ? { node, start: 0, end: node.length } : [];
  });
}

/** @param {Match} match */
function rangeOf({ node, start, end }) {
  const range = new Range();
  range.setStart(node, start);
  range.setEnd(node, end);
  return range;
}

/**
 * Goes to the first match of new words, or on by `step`.
 * @param {number} step
 */
function find(step) {
  clearTimeout(search.timer);
  const words = query.value;
  if (words === search.words) search.index += step;
  else Object.assign(search, { words, matches: words ? findMatches(words) : [], index: 0 });
  const total = Math.min(search.matches.length, MAX_MATCHES);
  const more = search.matches.length > total ? "+" : "";
  const index = (search.index = total && (search.index + total) % total);
  const place = `${(index + 1).toLocaleString("en")} of ${total.toLocaleString("en")}${more}`;
  const fate = search.matches[index]?.node.parentElement?.closest("[data-fate]")?.getAttribute("data-fate");
  byId("count").textContent = total ? place + (fate ? ` · ${fate}` : "") : words && "No matches";
  CSS.highlights?.clear();
  if (total) showMatch(index);
}

/** @param {number} index */
function showMatch(index) {
  const range = rangeOf(/** @type {Match} */ (search.matches[index]));
  const element = parentOf(range.startContainer);
  for (const details of search.opened) details.open = false;
  search.opened = reveal(element);
  const nearby = search.matches.slice(Math.max(0, index - MAX_HIGHLIGHTS), index + MAX_HIGHLIGHTS);
  CSS.highlights?.set("match", new Highlight(...nearby.map(rangeOf))).set("current", new Highlight(range));

  element.scrollIntoView({ block: "center" });
  const box = element.closest(".scrolls");
  box?.scrollBy(0, range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
  scrollBy(0, range.getBoundingClientRect().top - innerHeight / 2);
  setAddress(element);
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
  const holder = /** @type {HTMLElement} */ (parentOf(match.node).closest("summary, .scrolls, div"));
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

const zoom = /** @type {HTMLInputElement | null} */ (document.getElementById("zoom"));
zoom?.addEventListener("input", () => {
  const track = parentOf(byId("bars"));
  const middle = (track.scrollLeft + track.clientWidth / 2) / track.scrollWidth;
  byId("bars").style.width = `${100 * 2 ** Number(zoom.value)}%`;
  track.scrollLeft = middle * track.scrollWidth - track.clientWidth / 2;
});

for (const figure of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".figure"))) {
  const marks = /** @type {SVGElement[]} */ ([...figure.querySelectorAll(".marks a")]);
  const readout = /** @type {HTMLElement} */ (figure.querySelector(".readout"));
  /** @param {Event} event */
  const describe = ({ target }) => {
    const mark = /** @type {Element} */ (target).closest(".marks a");
    if (mark) readout.textContent = mark.firstChild?.textContent ?? "";
  };
  figure.addEventListener("pointerover", describe);
  figure.addEventListener("focusin", describe);
  figure.addEventListener("keydown", (event) => {
    const at = marks.indexOf(/** @type {SVGElement} */ (event.target));
    /** @type {Record<string, number>} */
    const steps = { ArrowRight: 1, ArrowLeft: -1, PageDown: 50, PageUp: -50, End: Infinity, Home: -Infinity };
    const step = steps[event.key];
    if (at < 0 || !step || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = /** @type {SVGElement} */ (marks[Math.max(0, Math.min(marks.length - 1, at + step))]);
    for (const mark of marks) if (mark.tabIndex === 0) mark.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  });
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  "/": () => (query.focus({ preventScroll: true }), query.select()),
  j: () => move(":scope > .step, .subagent[open] > .step", 1),
  k: () => move(":scope > .step, .subagent[open] > .step", -1),
  e: () => move(".problem", 1),
  E: () => move(".problem", -1),
};

addEventListener("keydown", (event) => {
  const shortcut = SHORTCUTS[event.key];
  if (event.target === query || event.ctrlKey || event.metaKey || event.altKey || !shortcut) return;
  event.preventDefault();
  shortcut();
});
addEventListener("click", ({ target }) => {
  const element = /** @type {Element} */ (target);
  const href = element.closest("a")?.getAttribute("href");
  // A second click on the same link changes no hash.
  if (href === location.hash) followHash();
  else if (!href && element.closest(".step")) setAddress(element);
});
addEventListener("hashchange", followHash);
// An image has no height until it has loaded, and would then push the place off the screen.
addEventListener("load", followHash);
// A reload can come before `hashchange`. The browser then restores a position after `load`, unless it is told by now.
if (location.hash) history.scrollRestoration = "manual";
