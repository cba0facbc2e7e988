import type Anthropic from "@anthropic-ai/sdk";
import type { FakeServer } from "fuseloop/testing";
import { type Ending, RETRIES, TIMEOUT_MS } from "../runner.js";

/** Derived from the fake's client, so that it is the same copy of the SDK as fuseloop's. */
export function patientClient({ client }: FakeServer): Anthropic {
  return client.withOptions({ maxRetries: RETRIES, timeout: TIMEOUT_MS, streamIdleTimeout: TIMEOUT_MS });
}

export function endingOf({ stop_reason, content }: Anthropic.Beta.BetaMessage): Ending {
  const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return { finished: stop_reason === "end_turn", text };
}
