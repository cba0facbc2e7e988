// Puts a reply together from the events of its stream.
import type {
  BetaMessage,
  BetaRawContentBlockDelta,
  BetaRawMessageStreamEvent,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import stringify from "fast-json-stable-stringify";
import { RunawayDetector } from "../guards/runaway.js";
import {
  isCall,
  isThinking,
  isToolBlock,
  separator,
  textBlock,
  withoutEmpty,
  type Block,
  type CallBlock,
} from "../messages/messages.js";
import { isServerSummary, withoutDeclinedWork } from "../messages/server-work.js";
import { parseInput } from "../util/exact-json.js";
import { attempt, countRoughly, wellFormed } from "../util/text.js";
import { noUsage, type Spend } from "../util/work.js";
import { promptTokens, type ApiUsage, type Refusal } from "./cost.js";

export interface ReplyListener {
  /** The reply has begun. The listener may throw to give it up. */
  onStart?(usage: ApiUsage): void;
  onText?(text: string): void;
  onThinking?(text: string): void;
  /** A call begins. Returns the id that it is to have, given the model's. */
  onCallStart?(id: unknown): string;
  onCallInput?(call: { id: string; name: string }, json: string): void;
  /** A call has streamed to its end. */
  onCall?(call: CallBlock, malformed: boolean): void;
}

/** A stop reason of our own, for a reply that only repeated itself. Its stream is closed early if it can be. */
export const RUNAWAY = "runaway";

/** The stop reasons of a reply that the model did not end itself. */
export const CUT_OFF = ["max_tokens", "model_context_window_exceeded", "server_timeout"];

/** The stream broke off, or made no sense. */
export class BrokenStream extends Error {}

type OpenBlock = { block: Record<string, unknown>; json: string; call?: { id: string; name: string } };

/** A reply, put together from stream events. Unlike the SDK's helper, it never guesses at cut-off arguments. */
export class Reply {
  id = "";
  /** The model that the response names. */
  model: string | undefined;
  /** Set when the stream has ended, however it did. */
  spend: Spend = { usage: noUsage(), cost: undefined };
  stopReason = "";
  stopDetails: BetaMessage["stop_details"] = null;
  container: string | undefined;
  usage: ApiUsage = {};
  hasBegun = false;
  complete = false;
  readonly malformed: string[] = [];
  /** Of every call that began, finished or not. */
  readonly callIds: string[] = [];
  #blocks: Block[] = [];
  readonly #streamed: OpenBlock[] = [];
  readonly #open = new Map<number, OpenBlock>();
  readonly #listener: ReplyListener;
  readonly #runaway: RunawayDetector | undefined;
  /** The text that the listener has heard. */
  #text = "";
  #followsToolBlock = false;
  #hasFinalUsage = false;

  constructor(listener: ReplyListener, stopsRunaway = true) {
    this.#runaway = stopsRunaway ? new RunawayDetector() : undefined;
    this.#listener = listener;
  }

  /** What may be sent back to the API. */
  get content(): Block[] {
    // A summary that was cut off before its text is empty, which the API takes back only as null.
    const kept = withoutDeclinedWork(this.#blocks).map((block) =>
      block.type === "compaction" && block.content === "" ? { ...block, content: null } : block,
    );
    const last = kept.at(-1);
    // Thinking that was cut off before its signature would be refused.
    if (last?.type === "thinking" && !last.signature) kept.pop();
    return withoutEmpty(kept);
  }

  /** Whether the stream stands inside a block of thinking. */
  get isThinking(): boolean {
    return [...this.#open.values()].some(({ block }) => block.type === "thinking");
  }

  get streamedText(): string {
    return this.#text.toWellFormed();
  }

  /** Puts one text in place of all. Thinking that followed the old text was signed against it, and goes too. */
  replaceText(text: string): void {
    const first = this.#blocks.findIndex((block) => block.type === "text" || isCall(block));
    const at = first < 0 ? this.#blocks.length : first;
    const rest = this.#blocks.slice(at).filter((block) => block.type !== "text" && !isThinking(block));
    this.#blocks = [...this.#blocks.slice(0, at), ...(text.trim() ? [textBlock(text.toWellFormed())] : []), ...rest];
  }

  /** The API reports output at the end of a stream. If the stream never got there, what it sent is estimated. */
  get billedUsage(): ApiUsage {
    if (this.#hasFinalUsage || this.#streamed.length === 0) return this.usage;
    return { ...this.usage, output_tokens: Math.max(this.usage.output_tokens ?? 0, this.estimatedOutputTokens) };
  }

  /** Set if the last model that was asked refused. */
  get refusal(): Refusal | undefined {
    if (this.stopReason !== "refusal") return undefined;
    const category = this.stopDetails?.type === "refusal" ? this.stopDetails.category : null;
    return { category, followsOutput: this.#isOutput(this.#streamed.length - 1) };
  }

  /** The refusals that led to server-side fallbacks. */
  get declined(): Refusal[] {
    return this.#streamed.flatMap(({ block }, at) => {
      const trigger = block.trigger as Partial<Refusal> | undefined;
      return block.type === "fallback" ? { category: trigger?.category, followsOutput: this.#isOutput(at - 1) } : [];
    });
  }

  #isOutput(at: number): boolean {
    return at >= 0 && this.#streamed[at]!.block.type !== "fallback";
  }

  get estimatedOutputTokens(): number {
    const streamed = this.#streamed.map(({ block, json }) => `${block.text ?? ""}${block.thinking ?? ""}${json}`);
    return Math.round(countRoughly(streamed.join("")));
  }

  /** Whether `content` is all that the server sent, with nothing repaired or left out. */
  get isVerbatim(): boolean {
    const sent = this.#streamed.map(({ block, json }) =>
      json ? { ...block, input: attempt(() => JSON.parse(json)) } : block,
    );
    return sent.length > 0 && this.malformed.length === 0 && stringify(sent) === stringify(this.content);
  }

  /** The size of the conversation with this reply. With server tools the usage adds up several passes. */
  get contextTokens(): number | undefined {
    const lastPass = this.usage.iterations?.findLast(({ type }) => type === "message" || type === "fallback_message");
    if (!lastPass && this.#blocks.some((block) => "tool_use_id" in block || isServerSummary(block))) return undefined;
    const usage = lastPass ?? this.usage;
    return promptTokens(usage) > 0 ? promptTokens(usage) + (usage.output_tokens ?? 0) : undefined;
  }

  add(event: BetaRawMessageStreamEvent): void {
    switch (event.type) {
      case "message_start":
        if (this.id || !event.message) throw new BrokenStream("The stream has a misplaced message_start.");
        this.id = event.message.id;
        this.hasBegun = true;
        this.model = event.message.model;
        this.#update(event.message, event.message.usage);
        this.#listener.onStart?.(this.usage);
        // A call made from code execution arrives whole.
        for (const block of event.message.content ?? []) this.#close(this.#begin(block));
        return;
      case "content_block_start":
        if (!event.content_block) throw new BrokenStream("The stream has a block without content.");
        this.#open.set(event.index, this.#begin(event.content_block));
        return;
      case "content_block_delta":
        return this.#extend(this.#openBlock(event.index), event.delta);
      case "content_block_stop":
        if (!event.incomplete) this.#close(this.#openBlock(event.index));
        this.#open.delete(event.index);
        return;
      case "message_delta":
        this.#hasFinalUsage ||= typeof event.usage?.output_tokens === "number";
        return this.#update(event.delta ?? {}, event.usage);
      case "message_stop":
        for (const open of this.#open.values()) this.#close(open, true);
        if (!this.stopReason) throw new BrokenStream("The stream ended without a stop reason.");
        if (this.stopReason !== "refusal" && this.#runaway?.endsInRepetition(CUT_OFF.includes(this.stopReason)))
          this.stopReason = RUNAWAY;
        this.complete = true;
        return;
    }
  }

  #begin(block: object): OpenBlock {
    const open: OpenBlock = { block: { ...block }, json: "" };
    if (open.block.type === "tool_use") {
      const id = this.#listener.onCallStart?.(open.block.id) ?? String(open.block.id);
      const name = String(open.block.name || "unnamed").slice(0, 128);
      open.call = { id, name: name.toWellFormed() };
      this.callIds.push(id);
    }
    this.#streamed.push(open);
    this.#followsToolBlock ||= isToolBlock(block as Block);
    return open;
  }

  #openBlock(index: number): OpenBlock {
    const open = this.#open.get(index);
    if (!open) throw new BrokenStream(`The stream continues block ${index}, which is not open.`);
    return open;
  }

  #update(fields: Partial<Pick<BetaMessage, "stop_reason" | "stop_details" | "container">>, usage?: object): void {
    this.stopReason = fields.stop_reason ?? this.stopReason;
    this.stopDetails = fields.stop_details ?? this.stopDetails;
    this.container = fields.container?.id ?? this.container;
    // The counters are cumulative, so they are overwritten and never added.
    const [given, counters] = [usage, this.usage] as [Record<string, unknown>, Record<string, unknown>];
    for (const key in given) counters[key] = given[key] ?? counters[key];
  }

  #extend(open: OpenBlock, delta: BetaRawContentBlockDelta): void {
    const { block } = open;
    switch (delta?.type) {
      case "text_delta":
        block.text = `${block.text ?? ""}${delta.text}`;
        return this.#addText(String(delta.text));
      case "thinking_delta":
        block.thinking = `${block.thinking ?? ""}${delta.thinking}`;
        this.#listener.onThinking?.(String(delta.thinking));
        return this.#watchForRunaway(String(delta.thinking));
      case "input_json_delta":
        open.json += delta.partial_json;
        if (open.call && delta.partial_json) this.#listener.onCallInput?.(open.call, String(delta.partial_json));
        return;
      case "citations_delta":
        block.citations = [...((block.citations as unknown[] | undefined) ?? []), delta.citation];
        return;
      case "signature_delta":
      case "compaction_delta":
        Object.assign(block, { ...delta, type: block.type });
        return;
    }
  }

  #addText(piece: string): void {
    const text = this.#followsToolBlock ? separator(this.#text, piece) + piece : piece;
    this.#followsToolBlock &&= piece === "";
    this.#text += text;
    this.#listener.onText?.(text);
    this.#watchForRunaway(piece);
  }

  #watchForRunaway(piece: string): void {
    if (!this.#runaway?.add(piece)) return;
    this.stopReason = RUNAWAY;
    this.complete = true;
  }

  #close({ block, json, call }: OpenBlock, cutOff = false): void {
    const takesInput = "input" in block || block.type === "tool_use";
    const closed: Record<string, unknown> = wellFormed(takesInput ? { ...block, ...call, input: undefined } : block);
    const input = takesInput && !cutOff ? parseInput(json, block.input) : undefined;
    if (takesInput) closed.input = input ?? {};
    const finished = closed as unknown as Block;
    this.#blocks.push(finished);
    if (!isCall(finished)) return;

    // A call without arguments streams nothing, and would be shown after the calls that follow it.
    if (!json && call) this.#listener.onCallInput?.(call, JSON.stringify(finished.input));
    this.#listener.onCall?.(finished, !input);
    if (!input) this.malformed.push(finished.id);
  }
}
