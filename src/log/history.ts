import { admitBlocks, claimCallId, resultBlock, withoutMarker } from "./admit.js";
import { blocksOf, isCall, message, notice, withContent, withoutEmpty, type Block, type Message } from "./messages.js";
import { wellFormed } from "./text.js";

const NO_RESULT = "Outcome unknown: the history holds no result for this call. Check before you repeat it.";

/** Makes a history from outside valid: every call answered once, in order, and nothing that the API refuses. */
export function admitHistory(history: readonly Message[], callIds: Set<string>): Message[] {
  const admitted: Message[] = [];
  let open: { id: string; originalId: string }[] = [];

  const answerOpenCalls = (offered: Block[]): Block[] => {
    const results = open.map(({ id, originalId }) => {
      const at = offered.findIndex((block) => block.type === "tool_result" && block.tool_use_id === originalId);
      return at < 0 ? resultBlock(id, NO_RESULT, true) : ({ ...offered.splice(at, 1)[0], tool_use_id: id } as Block);
    });
    open = [];
    return [...results, ...offered.map(explainOrphan)];
  };

  for (const original of mergeAfterCalls(history)) {
    let content: Block[];
    if (original.role === "user") content = answerOpenCalls(admitBlocks(blocksOf(original)));
    else {
      if (open.length > 0) admitted.push(message("user", answerOpenCalls([])));
      content = withoutEmpty(wellFormed(blocksOf(original)).map(withoutMarker)).map((block) => {
        if (!isCall(block)) return block;
        const id = claimCallId(block.id, callIds);
        open.push({ id, originalId: block.id });
        return { ...block, id };
      });
    }
    admitted.push(...withContent(original.role === "system" ? original : message(original.role, []), content));
  }
  if (open.length > 0) admitted.push(message("user", answerOpenCalls([])));
  return admitted;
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

function explainOrphan(block: Block): Block {
  if (block.type !== "tool_result") return block;
  return notice(`Output of a tool call that is no longer in the history: ${JSON.stringify(block.content ?? "")}`);
}
