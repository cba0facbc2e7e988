// Summarise and keep the last round, written with none of fuseloop's loop.
import type Anthropic from "@anthropic-ai/sdk";
import type { Usage } from "fuseloop";
import { promptTokens, type Policy } from "./measure.js";
import { INPUT_SCHEMA, MODEL, SYSTEM, type Script } from "./script.js";

type Block = Anthropic.Beta.BetaContentBlockParam;
type Turn = { role: "user" | "assistant"; content: Block[] };

const MARKER = { cache_control: { type: "ephemeral" } } as const;
const CHARS_PER_TOKEN = 4;

const text = (words: string): Block => ({ type: "text", text: words });
const ASK_FOR_SUMMARY: Turn = { role: "user", content: [text("Summarise the conversation inside <summary> tags.")] };

export const lastRound =
  ({ ceiling, resultChars = Infinity }: { ceiling: number; resultChars?: number }): Policy =>
  async (script) => {
    const usages: Usage[] = [];
    let compactions = 0;
    let history: Turn[] = [{ role: "user", content: script.prompt.map(text) }];
    let tokens = 0;

    for (const { said } of script.rounds) {
      if (tokens >= ceiling) {
        // Nothing will share the end of this request, so only what is already cached is marked.
        const summary = await send(script, [...history, ASK_FOR_SUMMARY], [history.length - 3]);
        usages.push(summary.usage);
        history = [{ role: "user", content: summary.content }, ...history.slice(-2)];
        compactions++;
      }
      const { content, usage } = await send(script, history, [history.length - 3, history.length - 1]);
      usages.push(usage);

      const results = content
        .filter((block) => block.type === "tool_use")
        .map(({ id }) => ({
          type: "tool_result" as const,
          tool_use_id: id,
          content: script.resultOf(id).slice(0, resultChars),
        }));
      history.push({ role: "assistant", content }, { role: "user", content: [...results, ...said.map(text)] });
      const added = [...results.map((result) => result.content), ...said].join("");
      tokens = promptTokens(usage) + usage.outputTokens + added.length / CHARS_PER_TOKEN;
    }
    return { usages, compactions };
  };

/** `marked` holds the indexes of the turns that end with a cache marker. The system prompt always has one. */
async function send(script: Script, turns: Turn[], marked: number[]): Promise<{ content: Block[]; usage: Usage }> {
  const { content, usage } = await script.client.beta.messages.create({
    model: MODEL,
    max_tokens: 16_000,
    system: [{ type: "text", text: SYSTEM, ...MARKER }],
    tools: [...script.toolNames].map((name) => ({ name, description: name, input_schema: INPUT_SCHEMA })),
    messages: turns.map((turn, index) => (marked.includes(index) ? withMarker(turn) : turn)),
  });
  return {
    content: content as Block[],
    usage: {
      inputTokens: usage.input_tokens,
      outputTokens: usage.output_tokens,
      cacheReadTokens: usage.cache_read_input_tokens ?? 0,
      cacheWriteTokens: usage.cache_creation_input_tokens ?? 0,
    },
  };
}

function withMarker({ role, content }: Turn): Turn {
  return { role, content: content.with(-1, { ...content.at(-1), ...MARKER } as Block) };
}
