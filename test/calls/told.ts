// Reads from a request what the model is told of a call, in any of the forms that the loop has for it.
import { isDeepStrictEqual } from "node:util";
import { blocks } from "../support.js";

export const ASKED = { cents: 90_000 };
export const EDITED = { cents: 4321 };
export const outputOf = ({ name, input }) =>
  name === "ship" ? `No courier takes ${input.cents} cents.` : `Receipt of ${name} for ${input.cents} cents.`;

const CALL_IDS = ["pay_1", "ship_1", "confirm_1"];
const NOT_MADE = ["denied", "not_run", "invalid", "waiting"];
const NO_RESULT = ["unknown", "aborted", "timeout", "error", "not ok"];

const textIn = ({ content }) => (typeof content === "string" ? content : content.map(({ text }) => text).join("\n"));

function outcomeOf(result) {
  const text = textIn(result);
  if (text.startsWith("Started in the background")) return "running";
  if (text.startsWith("Still waiting")) return "waiting";
  if (!result.is_error) return "ok";
  if (text.startsWith("Denied")) return "denied";
  if (text.startsWith("Not run")) return "not_run";
  return text.startsWith("Outcome unknown") ? "unknown" : "error";
}

/** The lines of the list of side effects that a shortened history carries. */
export const listedIn = (request) =>
  blocks(request, "text")
    .filter(({ text }) => text.startsWith("<loop_notice>"))
    .flatMap(({ text }) => text.match(/^\{"tool":.*\}$/gm) ?? [])
    .map((line) => JSON.parse(line));

/** All that a request says of a call, oldest first, and the input that a reader would take it to have run with. */
export function toldOf(request, id) {
  const taskEnded = new RegExp(`Task ${id} \\(\\w+\\) has ended with outcome "(\\w+)"`);
  const edit = new RegExp(`Call ${id} was approved with another input: (\\{.*?\\})`);
  const statements = [];
  let input, editedInput;
  for (const block of blocks(request)) {
    if (block.type === "tool_use" && block.id === id) input = block.input;
    if (block.tool_use_id === id) statements.push({ form: "result", outcome: outcomeOf(block), text: textIn(block) });
    if (block.type !== "text") continue;
    for (const line of listedIn({ messages: [{ content: [block] }] }).filter((line) => line.id === id)) {
      statements.push({ form: "list", outcome: line.ok ? "ok" : line.running ? "running" : "not ok" });
      if (line.input) input = JSON.parse(line.input);
    }
    const [, outcome] = taskEnded.exec(block.text) ?? [];
    if (outcome) statements.push({ form: "notice", outcome, text: block.text });
    editedInput = edit.exec(block.text)?.[1] ?? editedInput;
  }
  return { statements, input: editedInput ? JSON.parse(editedInput) : input };
}

export const isStillRunning = (request) =>
  CALL_IDS.some((id) => toldOf(request, id).statements.at(-1)?.outcome === "running");

/** Where a request departs from the ledger. `ranBefore` has the calls that had run when it was sent. */
export function untruthsIn(world, { request, isWorker, ranBefore, isLast }) {
  if (!isWorker) return untruthsOfSubagent(world, request, ranBefore);
  const ofCall = (id) => {
    const act = world.ledger.findLast(({ callId }) => callId === id);
    const told = toldOf(request, id);
    const faults = act ? untruthsOfAct(world, act, told, ranBefore.includes(id), isLast) : untruthsOfNothing(told);
    return [...faults, ...untruthsOfRecall(world, request, id, act)].map((fault) => `${id} ${fault}`);
  };
  return CALL_IDS.flatMap(ofCall);
}

const untruthsOfNothing = ({ statements }) =>
  statements
    .filter(({ outcome }) => !NOT_MADE.includes(outcome))
    .map(({ form, outcome }) => `never ran, and a ${form} says that it was made (${outcome})`);

function* untruthsOfAct(world, act, { statements, input }, hasRun, isLast) {
  const isCutOff = world.cutOff.has(act.callId);
  const hasSideEffects = world.hasSideEffects(act.name);
  const truths = [
    "waiting",
    "running",
    act.outcome,
    ...(isCutOff ? NO_RESULT : act.outcome === "error" ? ["not ok"] : []),
  ];
  // Nothing depends on whether a read that gave no result had begun.
  if (isCutOff && !hasSideEffects) truths.push(...NOT_MADE);
  for (const { form, outcome } of statements) {
    if (!truths.includes(outcome)) yield `ended as ${act.outcome}, and a ${form} says ${outcome}`;
    if (form === "list" && !hasSideEffects) yield "only reads, and is listed as a side effect";
  }
  if (!hasRun) return;
  if (hasSideEffects && statements.length === 0) yield "acted, and has left no trace";
  const isOpen = ["waiting", "running"].includes(statements.at(-1)?.outcome);
  if (isLast && isOpen) yield `has ended, and is said to be ${statements.at(-1).outcome} still`;
  const needsInput = hasSideEffects ? statements.length > 0 : input !== undefined && !isCutOff;
  if (needsInput && !isDeepStrictEqual(input, act.input))
    yield `ran with ${JSON.stringify(act.input)}, and is shown with ${JSON.stringify(input)}`;
  const isKept = world.row.flags.keep && act.name === "pay" && !isCutOff;
  const isDue = isLast || !isOpen;
  if (isKept && isDue && !statements.some(({ text }) => text?.includes(outputOf(act))))
    yield "is `keep`, and its result is gone";
}

function* untruthsOfRecall(world, request, id, act) {
  const latest = { messages: request.messages.slice(-2) };
  for (const call of blocks(latest, "tool_use").filter(({ name }) => name === "recall")) {
    const result = blocks(latest, "tool_result").find((block) => block.tool_use_id === call.id);
    const text = textIn(result);
    if (call.input.id === undefined) {
      const shown = new RegExp(`^${id}: \\w+ (\\{.*\\})`, "m").exec(text)?.[1];
      if (act && shown && shown !== JSON.stringify(act.input)) yield `is in recall's list with ${shown}`;
    } else if (call.input.id !== id) continue;
    else if (!act && /Receipt|No courier|Started in/.test(text)) yield "never ran, and recall has a result of it";
    else if (act && !world.cutOff.has(id) && !text.includes(outputOf(act))) yield "has a result that recall lacks";
  }
}

/** The parent sees only the subagent's call, which stands for all that its tools did. */
function untruthsOfSubagent(world, request, ranBefore) {
  const hasActed = world.ledger.some(({ callId, name }) => ranBefore.includes(callId) && world.hasSideEffects(name));
  const outcome = toldOf(request, "clerk_1").statements.at(-1)?.outcome;
  return hasActed && outcome !== "waiting" && [undefined, ...NOT_MADE].includes(outcome)
    ? [`clerk_1 acted, and is shown as ${outcome}`]
    : [];
}
