// Signs thinking blocks, and checks that a request sends them back in the conversation that they came from.
import { type Block, isBlank, isThinking } from "../wire/blocks.js";
import { digest, fieldsOf } from "../wire/json.js";
import { HIDDEN_TOKENS, type Meter } from "./meter.js";
import { showsThinkingByDefault } from "./models.js";
import { type ParsedRequest, type LocatedBlock, rejectRequest } from "./request.js";

/** What a thinking block is bound to. */
export interface Binding {
  /** The system prompt, the tools and every earlier turn, less thinking and blank text. */
  prefix: string;
  /** The thinking block just before this one, and how many there are before it in all. */
  previous: string;
  depth: number;
}

// A signature carries its own binding, so a session begun on one fake can be resumed on another.
const SIGNATURE = /^fake\.([\w-]+)\.([\w-]*)\.(\d+)\.[\w-]+$/;

export function sign(thinking: unknown, { prefix, previous, depth }: Binding): string {
  const claim = `fake.${prefix}.${previous}.${depth}`;
  return `${claim}.${digest(claim + String(thinking))}`;
}

/** Newer models send only the signature, unless the request asks for the text. */
export function showsThinking({ params, model }: ParsedRequest): boolean {
  const { display } = fieldsOf(params.thinking);
  return display ? display !== "omitted" : showsThinkingByDefault(model);
}

/** The binding of the thinking block that follows `block`. */
export function bindingAfter(block: Block, binding: Binding, meter: Meter): Binding {
  return { ...binding, previous: meter(block).id, depth: binding.depth + 1 };
}

/** Each thinking block of a request with the binding that it has there, and the binding for the reply. */
export function bindingsOf(request: ParsedRequest, meter: Meter): { found: [LocatedBlock, Binding][]; next: Binding } {
  const idsOf = (parts: ParsedRequest["tools"]): string[] => parts.map((part) => meter(part).id);
  const system = request.system.filter((block) => !isBlank(block));
  let history = digest(`${idsOf(request.tools).toSorted()}/${idsOf(system)}`);
  let next: Binding = { prefix: history, previous: "", depth: 0 };
  const found: [LocatedBlock, Binding][] = [];
  for (const located of request.blocks) {
    const { block, role } = located;
    if (isThinking(block)) {
      found.push([located, next]);
      next = bindingAfter(block, next, meter);
    } else if (!isBlank(block)) {
      history = digest(history + role + meter(block).id);
      if (role !== "assistant") next = { ...next, prefix: history };
    }
  }
  return { found, next };
}

/** `scripted` tells whether the script itself sent this very block, signature and all. */
export function checkThinking(
  request: ParsedRequest,
  found: [LocatedBlock, Binding][],
  scripted: (block: Block) => boolean,
): void {
  const dropsStaleBlocks =
    fieldsOf(fieldsOf(request.params.thinking).block_binding).prefix_mismatch_behavior === "drop_block";
  for (const [{ block, path }, here] of found) {
    const made = verifiedBinding(block);
    if (!made && scripted(block)) continue;
    const invalid = `${path}: Invalid \`${block.type === "thinking" ? "signature" : "data"}\` in \`${block.type}\` block`;
    if (!made) rejectRequest(invalid);
    if (isStillValid(made, here) || dropsStaleBlocks) continue;
    rejectRequest(
      `${invalid}. The block is bound to a different conversation. Remove the block, or set ` +
        '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
    );
  }
}

/** Thinking may be dropped from the start, but never from the middle, and never put back. */
function isStillValid(made: Binding, here: Binding): boolean {
  const chained = here.depth === 0 || (here.previous === made.previous && here.depth <= made.depth);
  return here.prefix === made.prefix && chained;
}

function verifiedBinding(block: Block): Binding | undefined {
  const signature = String(block.signature).replace(HIDDEN_TOKENS, "");
  const [, prefix = "", previous = "", depth] = SIGNATURE.exec(signature) ?? [];
  const binding = { prefix, previous, depth: Number(depth) };
  return sign(block.thinking, binding) === signature ? binding : undefined;
}
