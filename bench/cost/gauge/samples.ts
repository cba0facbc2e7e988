// Reads recorded API traffic into requests whose true size is known.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createParser } from "eventsource-parser";
import type { Measurement } from "../../../src/log/conversation.js";
import type { Setup } from "../../../src/log/entries.js";
import { blocksOf, isThinking, type Message } from "../../../src/messages/messages.js";
import { promptTokens, type ApiUsage } from "../../../src/model/cost.js";

export const KINDS = {
  plain: "First request, no tools",
  tools: "First request, with tools",
  added: "Increment",
  afterThinking: "Increment, a prompt after thinking",
} as const;

export interface Sample {
  name: string;
  kind: keyof typeof KINDS;
  model: string;
  setup: Setup;
  messages: Message[];
  /** For an increment, what the loop would know from the reply before. */
  measured: Measurement | undefined;
  /** The API's count of the whole request. */
  tokens: number;
}

interface RecordedRequest {
  model: string;
  system?: string | Setup["system"];
  tools?: Setup["tools"];
  mcp_servers?: unknown;
  messages: Message[];
}

export interface Exchange {
  request?: RecordedRequest;
  status: number;
  response?: { usage?: ApiUsage };
  sse?: string;
}

export function readSamples(data: string): Sample[] {
  const folder = join(data, "recordings");
  return readdirSync(folder)
    .filter((file) => file.endsWith(".json"))
    .toSorted()
    .flatMap((file) => samplesOf(file.slice(0, -5), JSON.parse(readFileSync(join(folder, file), "utf8")).exchanges));
}

export function samplesOf(name: string, exchanges: Exchange[]): Sample[] {
  const answered = exchanges.flatMap(({ request, ...exchange }) => {
    const usage = exchange.status === 200 ? usageOf(exchange) : undefined;
    return request && usage && !usesServerTools(request) ? { request, usage } : [];
  });
  return answered.flatMap(({ request, usage }, index): Sample[] => {
    const { model, messages } = request;
    const sample = {
      name: `${name} ${index + 1}`,
      model,
      messages,
      setup: setupOf(request),
      tokens: promptTokens(usage),
    };
    const before = answered[index - 1];
    if (!before) return [{ ...sample, kind: sample.setup.tools.length > 0 ? "tools" : "plain", measured: undefined }];

    const length = before.request.messages.length + 1;
    const [reply, next] = messages.slice(length - 1);
    const hasSameSetup = JSON.stringify(setupOf(before.request)) === JSON.stringify(sample.setup);
    if (reply?.role !== "assistant" || !next || !hasSameSetup) return [];
    const measured = { length, tokens: promptTokens(before.usage) + (before.usage.output_tokens ?? 0) };
    const endsThinking = blocksOf(reply).some(isThinking) && blocksOf(next)[0]?.type !== "tool_result";
    return [{ ...sample, kind: endsThinking ? "afterThinking" : "added", measured }];
  });
}

/** Their usage holds text that the request does not, and may sum several passes of the model. */
function usesServerTools({ tools = [], mcp_servers }: RecordedRequest): boolean {
  return Boolean(mcp_servers) || tools.some((tool) => !("input_schema" in tool));
}

function setupOf({ system = [], tools = [] }: RecordedRequest): Setup {
  return { system: typeof system === "string" ? [{ type: "text", text: system }] : system, tools };
}

function usageOf({ response, sse = "" }: Exchange): ApiUsage | undefined {
  let usage = response?.usage;
  const parser = createParser({
    onEvent({ data }) {
      const event = JSON.parse(data);
      const reported = event.message?.usage ?? event.usage;
      if (reported) usage = { ...usage, ...reported };
    },
  });
  parser.feed(`${sse}\n\n`);
  return usage;
}
