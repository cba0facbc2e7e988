import { runAgent, tool, type AgentOptions, type Usage } from "fuseloop";
import type { Policy } from "./measure.js";
import { INPUT_SCHEMA, MODEL, SYSTEM } from "./script.js";

type Settings = Pick<AgentOptions, "compactor" | "request" | "limits">;

/** The whole conversation as one run, with the user's later messages as steering. */
export const ours =
  ({ limits, ...settings }: Settings): Policy =>
  async (script) => {
    const run = runAgent({
      ...settings,
      client: script.client,
      model: MODEL,
      system: SYSTEM,
      prompt: script.prompt.map((text) => ({ type: "text", text })),
      tools: [...script.toolNames].map((name) =>
        tool({ name, description: name, input: INPUT_SCHEMA, run: (_input, { callId }) => script.resultOf(callId) }),
      ),
      // Filler makes any two calls of one size look like a repeat.
      limits: { turns: Infinity, repeats: Infinity, ...limits },
    });
    script.onUserMessage = (text) => run.steer(text);

    const usages: Usage[] = [];
    for await (const event of run) {
      if (event.type === "reply_received" || event.type === "summary_received") usages.push(event.usage);
    }
    const result = await run;
    if (result.status !== "done") throw new Error(`The replay ended as "${result.status}".`);
    return { usages, compactions: result.compactions };
  };
