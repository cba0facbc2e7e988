// The API's message types, and small functions that read and rebuild messages.
import type {
  BetaContentBlockParam,
  BetaMessageParam,
  BetaTextBlockParam,
  BetaToolResultBlockParam,
  BetaToolUseBlockParam,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { isObject } from "../util/text.js";

export type Message = BetaMessageParam;
export type Block = BetaContentBlockParam;
export type CallBlock = BetaToolUseBlockParam;
export type ResultBlock = BetaToolResultBlockParam;
/** What a tool result holds: text, or text, image and document blocks. */
export type ResultContent = NonNullable<ResultBlock["content"]>;

export function isContent(value: unknown): boolean {
  return typeof value === "string" || (Array.isArray(value) && value.every((item) => typeof item?.type === "string"));
}

/** Empty for a stored result that holds neither text nor blocks. */
export const contentOf = ({ content }: ResultBlock): ResultContent => (isContent(content) ? content! : "");

export function isMessage(value: unknown): boolean {
  if (!isObject(value)) return false;
  return value.role === "system"
    ? isContent(value.content ?? [])
    : (value.role === "user" || value.role === "assistant") && isContent(value.content);
}

export const textBlock = (text: string): BetaTextBlockParam => ({ type: "text", text });

/** A stored log may hold a text block whose text is missing or no string. */
export const isText = (block: Block): block is BetaTextBlockParam =>
  block?.type === "text" && typeof block.text === "string";

export function blocksOf({ content }: Message): Block[] {
  return typeof content === "string" ? [textBlock(content)] : ((content ?? []) as Block[]);
}

export const message = (role: Message["role"], content: Block[]): Message => ({ role, content }) as Message;

/** A cited answer is split over many blocks in mid-sentence, so they are joined with nothing between. */
export function textOf(blocks: readonly Block[]): string {
  return blocks.map((block) => (isText(block) ? block.text : "")).join("");
}

export const isBlank = (block: { type: string; text?: unknown }): boolean =>
  block.type === "text" && (typeof block.text !== "string" || block.text.trim() === "");

export const isResult = (block: Block): block is ResultBlock => block.type === "tool_result";

export const isCall = (block: Block): block is CallBlock => block.type === "tool_use";

export type NamedCall = { id: string; name: string; input: unknown; toolset?: string };

/** A call as tools and hooks see it. A toolset is one tool, since a member may share its name with a tool of the caller's. */
export function callIn({ id, name, input, toolset_name: toolset }: CallBlock): NamedCall {
  return toolset ? { id, name: toolset, input: { member: name, input }, toolset } : { id, name, input };
}

/** A call or a result, of our tools or the server's. */
export const isToolBlock = ({ type }: { type: unknown }): boolean => /tool_(use|result)$/.test(String(type));

export const isThinking = (block: Block): boolean => block.type === "thinking" || block.type === "redacted_thinking";

/** The API emits empty blocks and blank replies, but does not accept them back. */
export function withoutEmpty(blocks: Block[]): Block[] {
  return blocks.every(isBlank) ? [] : blocks.filter((block) => block.type !== "text" || block.text);
}

type BlockChange = (block: Block, role: Message["role"]) => Block | undefined;

/** Replaces or drops blocks, and drops the messages that this empties. */
export function mapBlocks(messages: readonly Message[], change: BlockChange): Message[] {
  return messages.flatMap((original) =>
    withContent(original, withoutEmpty(blocksOf(original).flatMap((block) => change(block, original.role) ?? []))),
  );
}

/** The message with other content, or no message if that is empty. A system message may have only settings. */
export function withContent(original: Message, content: Block[]): Message[] {
  if (content.length > 0) return [{ ...original, content } as Message];
  return original.role === "system" && "output_config" in original ? [original] : [];
}

/** Puts a block in a user's message as early as the API allows, which is after its results. */
export function withBlockAfterResults(original: Message, block: Block): Message {
  const blocks = blocksOf(original);
  return message("user", blocks.toSpliced(blocks.findLastIndex(isResult) + 1, 0, block));
}

/** Thinking is signed against everything before it, so any edit of the history makes it invalid. */
export function withoutThinking(messages: readonly Message[]): Message[] {
  return mapBlocks(messages, (block) => (isThinking(block) ? undefined : block));
}

/** Adds `messages` to a hook's argument: a copy of the history, which is made only if the hook reads it. */
export function withMessages<T extends object>(fields: T, messages: readonly Message[]): T & { messages: Message[] } {
  const asOfNow = [...messages];
  let copy: Message[] | undefined;
  return {
    ...fields,
    get messages() {
      return (copy ??= structuredClone(asOfNow));
    },
  };
}

/** Equal for equal blocks, also after a history has been copied or stored. */
export const keyOf = (block: Block): string => (isText(block) ? block.text : JSON.stringify(block));

/** The index of the first message that follows the last reply. */
export const afterLastReply = (messages: readonly Message[]): number =>
  messages.findLastIndex(({ role }) => role === "assistant") + 1;

/** What goes between two texts that had a tool call between them, so that they are not glued. */
export const separator = (before: string, after: string): string =>
  /\S/.test(before.at(-1) ?? "") && /^\S/.test(after) ? "\n\n" : "";

/** The text of a reply, after the `earlier` text that it continues. Neighbouring blocks are joined with nothing between. */
export function replyText(blocks: readonly Block[], earlier = ""): string {
  let text = earlier;
  let followsToolBlock = false;
  for (const block of blocks) {
    if (block.type === "text") text += (followsToolBlock ? separator(text, block.text) : "") + block.text;
    followsToolBlock = block.type !== "text" && (followsToolBlock || isToolBlock(block));
  }
  return text;
}
