// The loops that are billed, and the virtual clock that they run on.
import { install } from "@sinonjs/fake-timers";
import { memoryStore, runAgent, tool, type AgentOptions } from "fuseloop";
import { CHARS_PER_TOKEN, type Request } from "./cache.js";
import { MODEL, Script, TOOL, type Answer, type Bill } from "./script.js";
import type { TimedSession } from "./sessions.js";

export type Policy = (script: Script) => Promise<void>;

/** Time passes only in the recorded gaps, so the bills do not depend on the machine. */
export async function replay(sessions: TimedSession[], policy: Policy): Promise<Bill[]> {
  const clock = install({
    toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"],
  });
  try {
    const bills: Bill[] = [];
    for (const session of sessions) {
      const script = new Script(session, (ms) => clock.tickAsync(ms));
      await policy(script);
      bills.push(script.bill());
    }
    return bills;
  } finally {
    clock.uninstall();
  }
}

/** The real loop. Each turn of the user's is a new run of one session, and any other gap is a slow tool. */
export const ours =
  (settings: Partial<AgentOptions> = {}): Policy =>
  async (script) => {
    const agent = {
      ...settings,
      client: script.client,
      model: MODEL,
      system: script.system,
      session: memoryStore().session("replay"),
      tools: [
        tool({ name: TOOL.name, description: TOOL.description, input: TOOL.input_schema, run: () => script.next() }),
      ],
      // The recorded results are already clipped, and filler looks like a repeat.
      limits: { turns: Infinity, repeats: Infinity, resultChars: Infinity, toolMs: Infinity, turnMs: Infinity },
    };
    while (!script.isOver) {
      const { status } = await runAgent({ ...agent, prompt: await script.next() });
      if (status !== "done") throw new Error(`A run of the replay ended as "${status}".`);
    }
  };

interface Turn {
  role: "user" | "assistant";
  content: object[];
}

const ASK_FOR_SUMMARY: Turn = { role: "user", content: [{ type: "text", text: "Summarise inside <summary> tags." }] };

/** Summarise at `trigger` tokens and keep the last exchange, written with none of fuseloop's loop. */
export const baseline =
  (trigger: number, ttl: "5m" | "1h" = "5m"): Policy =>
  async (script) => {
    const marker = { cache_control: { type: "ephemeral", ttl } };
    const withMarker = ({ role, content }: Turn): Turn => ({
      role,
      content: content.with(-1, { ...content.at(-1), ...marker }),
    });
    const send = (turns: Turn[], marked: number[]): Answer =>
      script.answer({
        model: MODEL,
        max_tokens: 32_000,
        system: [{ type: "text", text: script.system, ...marker }],
        tools: [TOOL],
        messages: turns.map((turn, index) => (marked.includes(index) ? withMarker(turn) : turn)),
      } as Request);

    let history: Turn[] = [];
    let last: Answer | undefined;
    while (!script.isOver) {
      const text = await script.next();
      const { id } = (last?.content.at(-1) ?? {}) as { id?: string };
      const added = id ? { type: "tool_result", tool_use_id: id, content: text } : { type: "text", text };
      history.push({ role: "user", content: [added] });
      if (last && last.promptTokens + Number(last.usage.output_tokens) + text.length / CHARS_PER_TOKEN >= trigger) {
        // Nothing will share the end of this request, so only what is already cached is marked.
        const summary = send([...history, ASK_FOR_SUMMARY], [history.length - 3]);
        history = [{ role: "user", content: summary.content }, ...history.slice(-2)];
      }
      last = send(history, [history.length - 3, history.length - 1]);
      history.push({ role: "assistant", content: last.content });
    }
  };
