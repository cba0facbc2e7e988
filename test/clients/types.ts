// Compiled by types.test.ts, and never run.
import type { AnthropicBedrock, AnthropicBedrockMantle } from "@anthropic-ai/bedrock-sdk";
import type Anthropic from "@anthropic-ai/sdk";
import type { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { runAgent, type Client } from "fuseloop";
import { record } from "fuseloop/testing";

declare const clients: [Anthropic, AnthropicBedrock, AnthropicBedrockMantle, AnthropicVertex];

for (const client of clients) {
  client satisfies Client;
  void runAgent({ model: "any", client: record(client).client });
}

// Each of these fails the check if the client's type, or ours, has decayed to `any`.
// @ts-expect-error A resource is not a client.
clients[1].messages satisfies Client;
// @ts-expect-error
clients[2].messages satisfies Client;
// @ts-expect-error
clients[3].messages satisfies Client;
