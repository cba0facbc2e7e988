// Makes a history from outside valid, such as the `messages` option or a compactor's output, and gives calls their ids.
import { messageOf, misuse } from "../util/errors.js";
import { wellFormed } from "../util/text.js";
import { notice } from "./authors.js";
import { blocksOf, isCall, message, withContent, withoutEmpty, type Block, type Message } from "./messages.js";
import { normalizeBlocks, resultBlock, withoutCacheMarker, type OnProblem } from "./normalize.js";
import { withoutDeclinedWork } from "./server-work.js";

const NO_RESULT = "Outcome unknown: the history holds no result for this call. Check before you repeat it.";

/** Afterwards every call has exactly one result, in call order, and an id that is not in `takenIds`. */
export function normalizeHistory(history: readonly Message[], takenIds?: TakenIds, onProblem?: OnProblem): Message[] {
  const callIds = new CallIds(takenIds);
  const normalized: Message[] = [];
  let open: { id: string; originalId: string; toolset?: string }[] = [];

  const answerOpenCalls = (offered: Block[]): Block[] => {
    const results = open.map(({ id, originalId, toolset }) => {
      const at = offered.findIndex((block) => block.type === "tool_result" && block.tool_use_id === originalId);
      if (at < 0) onProblem?.(`The call "${id}" has no result, so the model is told that its outcome is unknown.`);
      return at < 0
        ? resultBlock({ id, toolset }, NO_RESULT, true)
        : ({ ...offered.splice(at, 1)[0], tool_use_id: id, ...(toolset && { toolset_name: toolset }) } as Block);
    });
    open = [];
    return [...results, ...offered.map((block) => explainOrphan(block, onProblem))];
  };

  for (const original of mergeAfterCalls(history)) {
    let content: Block[];
    if (original.role === "user") content = answerOpenCalls(normalizeBlocks(blocksOf(original), onProblem));
    else {
      if (open.length > 0) normalized.push(message("user", answerOpenCalls([])));
      content = withoutEmpty(withoutDeclinedWork(asJson(blocksOf(original))).map(withoutCacheMarker)).map((block) => {
        if (!isCall(block)) return block;
        const id = callIds.reserve(block.id);
        open.push({ id, originalId: block.id, toolset: block.toolset_name ?? undefined });
        return { ...block, id };
      });
    }
    normalized.push(...withContent(original.role === "system" ? original : message(original.role, []), content));
  }
  if (open.length > 0) normalized.push(message("user", answerOpenCalls([])));
  return normalized;
}

/** The API reads neighbours of one role as one message, so calls and results may be spread over several. */
function mergeAfterCalls(history: readonly Message[]): Message[] {
  const merged: Message[] = [];
  for (const next of history) {
    const last = merged.at(-1);
    const joins =
      last?.role === next.role &&
      (blocksOf(last).some(isCall) || blocksOf(next).some((block) => block.type === "tool_result"));
    if (joins) merged[merged.length - 1] = message(next.role, [...blocksOf(last), ...blocksOf(next)]);
    else merged.push(next);
  }
  return merged;
}

function explainOrphan(block: Block, onProblem?: OnProblem): Block {
  if (block.type !== "tool_result") return block;
  onProblem?.(`The result of "${block.tool_use_id}" follows no such call, so it is passed on as text.`);
  return notice(`Output of a tool call that is no longer in the history: ${JSON.stringify(block.content ?? "")}`);
}

function asJson(reply: Block[]): Block[] {
  try {
    return wellFormed(reply);
  } catch (error) {
    throw misuse(`In \`messages\`, a reply is not JSON data: ${messageOf(error)}.`, error);
  }
}

export interface TakenIds {
  has(id: string): boolean;
  count(): number;
}

/** The ids in use: those in the log, and those of calls that are still on their way there. */
export class CallIds {
  readonly #logged: TakenIds;
  readonly #reserved = new Set<string>();

  constructor(logged: TakenIds = { has: () => false, count: () => 0 }) {
    this.#logged = logged;
  }

  /** Reserves a free and legal id, as close to the model's own as can be. */
  reserve(wanted: unknown): string {
    const base = (typeof wanted === "string" && wanted.slice(0, 128).replaceAll(/[^\w-]/g, "_")) || "call";
    let id = base;
    let suffix = this.#logged.count() + this.#reserved.size;
    while (this.#logged.has(id) || this.#reserved.has(id)) id = `${base}_${suffix++}`;
    this.#reserved.add(id);
    return id;
  }

  /** Ends the reservations of calls that are about to be logged or discarded. */
  release(ids: readonly string[]): void {
    for (const id of ids) this.#reserved.delete(id);
  }
}
