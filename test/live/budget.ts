import type { Client } from "fuseloop";
import { spendOf, type ApiUsage } from "../../src/model/cost.js";
import { modelFacts } from "../../src/model/facts.js";
import { Reply } from "../../src/model/reply.js";
import type { Request } from "../../src/model/request.js";

/** What the API adds to a prompt for having tools, with room to spare. */
const HIDDEN_TOKENS = 1000;

export interface Budget {
  client: Client;
  /** In USD. A reply that did not arrive whole counts as the most that it could have cost. */
  spent: number;
}

/** `limits.usd` lets the last request overshoot. This client sends a request only if its worst case still fits. */
export function hardBudget(client: Client, usd: number): Budget {
  let lastContext = 0;

  const create: Client["beta"]["messages"]["create"] = async (request, options) => {
    // No token is shorter than a byte. On a thread, the server also reads what it holds.
    const held = request.thread?.type === "continue" ? lastContext : 0;
    const prompt = held + HIDDEN_TOKENS + Buffer.byteLength(JSON.stringify(request));
    const cache_creation = {
      ephemeral_1h_input_tokens: JSON.stringify(request).includes('"ttl":"1h"') ? prompt : 0,
      ephemeral_5m_input_tokens: 0,
    };
    const worst = price(request, {
      cache_creation_input_tokens: prompt,
      cache_creation,
      output_tokens: request.max_tokens,
    });
    if (budget.spent + worst > usd) {
      throw new Error(`The next request could cost $${worst.toFixed(4)}, which would pass the budget. Raise --usd.`);
    }
    budget.spent += worst;
    lastContext = prompt + request.max_tokens;
    try {
      const response = await client.beta.messages.create(request, options);
      const settle = (usage: ApiUsage): void => void (budget.spent += price(request, usage) - worst);
      if (request.stream) return metered(response, settle);
      // A keep-alive is answered with a whole message.
      settle((response as unknown as { usage: ApiUsage }).usage);
      return response;
    } catch (error) {
      // An HTTP error is not billed.
      if ((error as { status?: number }).status) budget.spent -= worst;
      throw error;
    }
  };

  const budget = { client: { beta: { messages: { create } } }, spent: 0 };
  return budget;
}

function price({ model }: Request, usage: ApiUsage): number {
  return spendOf(usage, modelFacts(model)).cost?.billed ?? Infinity;
}

type StreamEvent = Parameters<Reply["add"]>[0];

async function* metered(
  events: AsyncIterable<StreamEvent>,
  settle: (usage: ApiUsage) => void,
): AsyncGenerator<StreamEvent> {
  const reply = new Reply({});
  for await (const event of events) {
    reply.add(event);
    if (event.type === "message_stop") settle(reply.usage);
    yield event;
  }
}
