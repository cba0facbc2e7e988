import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createRegistry, defineExtension, defineTool, Harness } from "@earendil-works/pi-durable";
import { openNodeJsonlStorage } from "@earendil-works/pi-durable/storage/jsonl/node";
import { openNodeSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/node";
// pi-ai imports this at its first request. No import is on the clock.
import "pi-ai-for-durable/api/anthropic-messages";
import { ask, scriptedModels } from "../../../shared/pi-durable.js";
import { MAX_TOKENS, MODEL, resultOf, SYSTEM, TOOL_NAME } from "../../../shared/model/script.js";
import { DESCRIPTION, MAX_TURNS, measureWith } from "../child.js";

await measureWith(async ({ store, folder, baseURL, compactAt }) => {
  const storage = await (store === "files"
    ? openNodeJsonlStorage(folder, context, { fsync: true })
    : openNodeSqliteStorage(`${folder}/sessions.db`));
  const read = defineTool({
    name: TOOL_NAME,
    description: DESCRIPTION,
    parameters: { type: "object", properties: { part: { type: "number" } }, required: ["part"] },
    execute: async (input) => ({ output: [{ type: "text", text: resultOf((input as { part: number }).part) }] }),
  });
  const registry = createRegistry();
  registry.install(defineExtension({ name: "review", tools: [read] }));
  const window = compactAt && { contextWindow: compactAt + MAX_TOKENS };
  const models = scriptedModels({ baseUrl: baseURL, maxTokens: MAX_TOKENS, ...window });
  const compaction = compactAt && { reserveTokens: MAX_TOKENS, keepRecentTokens: compactAt / 5, backgroundTokens: 0 };
  const settings = compaction ? { compaction } : {};
  const harness = await Harness.open(storage, { models, registry, settings }, context);
  const agent = { model: { provider: "anthropic", modelId: MODEL }, instructions: SYSTEM, maxTurns: MAX_TURNS };
  return {
    async converse(session, prompt) {
      const conversation = await (session === 1
        ? harness.root(context, { agent })
        : harness.createConversation({ ownership: { kind: "ownerless" }, agent }, context));
      return (await ask(conversation, prompt))?.text ?? "";
    },
    close: () => harness.close(context),
  };
});
