import Anthropic from "@anthropic-ai/sdk";
import { compactor, runAgent, tool } from "fuseloop";
import { fileStore } from "fuseloop/node";
import { sqliteStore } from "fuseloop/sqlite";
import { z } from "zod";
import { API_KEY, MAX_TOKENS, MODEL, resultOf, SYSTEM, TOOL_NAME } from "../../../shared/model/script.js";
import { DESCRIPTION, MAX_TURNS, measureWith } from "../child.js";

await measureWith(async ({ store: kind, folder, baseURL, compactAt }) => {
  const store = kind === "files" ? fileStore(folder) : sqliteStore(`${folder}/sessions.db`);
  // Without `readOnly` each call waits until its intent is stored, as every call of pi-durable does.
  const input = z.object({ part: z.number() });
  const read = tool({ name: TOOL_NAME, description: DESCRIPTION, input, run: ({ part }) => resultOf(part) });
  const agent = {
    client: new Anthropic({ apiKey: API_KEY, baseURL }),
    model: MODEL,
    system: SYSTEM,
    tools: [read],
    request: { max_tokens: MAX_TOKENS },
    limits: { turns: MAX_TURNS, usd: 10_000, runMs: 3_600_000 },
    ...(compactAt && { compactor: compactor({ maxTokens: compactAt }) }),
  };
  return {
    converse: async (session, prompt) =>
      (await runAgent({ ...agent, prompt, session: store.session(`${session}`) })).text,
  };
});
