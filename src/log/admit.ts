// Content is made valid once, on its way into the log. After that it is sent as it stands.
import { misuse } from "./errors.js";
import { imageProblem } from "./images.js";
import { isBlank, isContent, textBlock, type Block, type ResultBlock, type ResultContent } from "./messages.js";
import { isObject, wellFormed } from "./text.js";

export const NO_OUTPUT = "(no output)";

/** Content from the user's side: nothing blank, no bad image, no cache marker (the loop places those). */
export function admitBlocks(blocks: readonly Block[]): Block[] {
  return wellFormed(blocks.filter((block) => !isBlank(block))).map((marked) => {
    const block = withoutMarker(marked);
    if (block.type === "tool_result" && block.content !== undefined) {
      const content = block.content ?? "";
      if (!isContent(content))
        throw misuse(`In \`messages\`, the result of "${block.tool_use_id}" must hold text or content blocks.`);
      return { ...block, content: admitResult(content, block.is_error === true) };
    }
    const problem = block.type === "image" && imageProblem(block);
    return problem ? textBlock(`[An image was left out because ${problem}.]`) : block;
  });
}

export function admitResult(content: ResultContent, isError: boolean): ResultContent {
  if (typeof content === "string") return content.trim() === "" ? NO_OUTPUT : content.toWellFormed();
  const blocks = admitBlocks(content as Block[]).map((block) =>
    isError && block.type !== "text" ? textBlock(`[${block.type} left out: an error holds only text]`) : block,
  );
  return blocks.length > 0 ? (blocks as ResultContent) : NO_OUTPUT;
}

export function withoutMarker<T extends object>(block: T): T {
  const { cache_control, ...unmarked } = block as Record<string, unknown>;
  // Search results and documents hold blocks of their own.
  if (Array.isArray(unmarked.content))
    unmarked.content = unmarked.content.map((part) => (isObject(part) ? withoutMarker(part) : part));
  if (isObject(unmarked.source)) unmarked.source = withoutMarker(unmarked.source);
  return unmarked as T;
}

export function resultBlock(callId: string, content: ResultContent, isError: boolean): ResultBlock {
  return { type: "tool_result", tool_use_id: callId, content, ...(isError && { is_error: true }) };
}

/** Takes a call id that is legal and not in `taken`, as close to the model's own as can be. */
export function claimCallId(wanted: unknown, taken: Set<string>): string {
  const base = (typeof wanted === "string" && wanted.slice(0, 128).replaceAll(/[^\w-]/g, "_")) || "call";
  let id = base;
  for (let suffix = taken.size; taken.has(id); suffix++) id = `${base}_${suffix}`;
  taken.add(id);
  return id;
}
