// Runs every check that the real API would apply to a request.
import { type Block, isThinking, type WireMessage } from "../wire/blocks.js";
import type { Incoming } from "../wire/client.js";
import type { Fields } from "../wire/json.js";
import { checkMarkers, type Prefix, prefixesOf, totalTokens } from "./cache.js";
import { checkContent, checkSurrogates } from "./check-content.js";
import { checkPairing } from "./check-pairing.js";
import { checkRemovedFields, checkSettings, checkSystemMessages } from "./check-settings.js";
import { checkStrictTools } from "./check-strict.js";
import { checkTools } from "./check-tools.js";
import { checkDeferredTools } from "./deferred-tools.js";
import { checkImages } from "./images.js";
import type { Meter } from "./meter.js";
import { allowsPrefill, windowOf } from "./models.js";
import { type ParsedRequest, parseRequest, rejectRequest } from "./request.js";
import { checkServerWork } from "./server-work.js";
import { type Binding, bindingsOf, checkThinking } from "./thinking.js";
import type { FakeApiOptions } from "./types.js";

/** A valid request, with what its reply is billed on and bound to. */
export interface AcceptedRequest {
  request: ParsedRequest;
  prefixes: Prefix[];
  binding: Binding;
}

// Only a paused reply ends on one of these blocks, so a request may end on one even if another fake sent it.
const PAUSED_ENDING = /^(server_tool_use|mcp_tool_use|compaction|\w+_tool_result)$/;

/** Decides whether the real API would take a request. */
export class RequestChecker {
  readonly #options: FakeApiOptions;
  readonly #meter: Meter;
  readonly #sentThinking = new Set<string>();
  readonly #pausedBlocks = new Set<string>();

  constructor(options: FakeApiOptions, meter: Meter) {
    this.#options = options;
    this.#meter = meter;
  }

  /** Throws `InvalidRequest` for the first rule that the request breaks. */
  accept(params: Fields, { body, version }: Incoming): AcceptedRequest {
    checkSurrogates(body, params);
    const request = parseRequest(params);
    checkSettings(request);
    if (!String(params.anthropic_version ?? version).includes("2023")) checkRemovedFields(request);
    checkSystemMessages(request);
    checkTools(request);
    checkStrictTools(request);
    checkContent(request);
    checkPairing(request);
    checkServerWork(request);
    checkDeferredTools(request);
    checkImages(request);
    this.#checkEnding(request);
    const prefixes = prefixesOf(request, this.#meter);
    checkMarkers(request, prefixes);
    const { found, next } = bindingsOf(request, this.#meter);
    if (this.#options.thinkingBinding ?? true) checkThinking(request, found, this.#isIn(this.#sentThinking));
    const tokens = totalTokens(prefixes);
    const window = this.#options.window ?? windowOf(request.model);
    if (tokens > window) rejectRequest(`prompt is too long: ${tokens} tokens > ${window} maximum`);
    return { request, prefixes, binding: next };
  }

  /** Notes what a later request may send back because of this reply. */
  remember({ content, stop_reason }: WireMessage): void {
    const paused = stop_reason === "pause_turn" || stop_reason === "compaction";
    for (const block of content) {
      if (isThinking(block)) this.#sentThinking.add(this.#meter(block).id);
      if (paused) this.#pausedBlocks.add(this.#meter(block).id);
    }
  }

  #checkEnding({ blocks, model }: ParsedRequest): void {
    const last = blocks.at(-1);
    if (last?.role !== "assistant" || allowsPrefill(model)) return;
    if (PAUSED_ENDING.test(last.block.type) || this.#isIn(this.#pausedBlocks)(last.block)) return;
    rejectRequest(
      "This model does not support assistant message prefill. The conversation must end with a user message.",
    );
  }

  #isIn(ids: Set<string>): (block: Block) => boolean {
    return (block) => ids.has(this.#meter(block).id);
  }
}
