import { askForSummary, earlierSummary, readSummary } from "../compactor/summary.js";
import { Stop } from "../guards/abort.js";
import { sanitizeError } from "../guards/sanitize.js";
import { withoutThinking, type Message } from "../log/messages.js";
import { callModel } from "../model/call.js";
import { spendOf } from "../model/cost.js";
import { diagnose } from "../model/faults.js";
import type { Reply } from "../model/reply.js";
import { buildRequest, maxTokensOf, type ModelChoice } from "../model/request.js";
import type { Agent } from "./agent.js";
import { chooseModel } from "./config.js";

const LEAST_REPLY_TOKENS = 8000;

export interface SummaryJob {
  /** The model that the run is using, whose cache is warm. */
  choice: ModelChoice;
  messages: Message[];
  tokens: number;
  /** Whether the API has already refused these messages as too large. */
  overflowed: boolean;
  maxWords: number;
  /** The history cut down to a budget. */
  shrinkTo(tokens: number): Message[];
}

/** Tries the model that was asked for, and then the run's own. It throws only what the run could not survive either. */
export async function summarize(
  agent: Agent,
  job: SummaryJob,
  instructions?: string,
  model?: string,
): Promise<string | undefined> {
  const other = model && model !== job.choice.model ? chooseModel(agent.config.options, model) : undefined;
  // A budget cannot count a model without prices.
  if (other && (other.facts.prices || !agent.hasBudget)) {
    // The run's request fields may not suit this model, and writing to its cache would be wasted.
    const choice = { ...other, fields: { betas: job.choice.fields.betas, cache_control: null } };
    const messages = withoutThinking(job.messages);
    const summary = await tryModel(agent, { ...job, choice, messages }, instructions).catch(unlessStop);
    if (summary) return summary;
  }
  return tryModel(agent, job, instructions);
}

function unlessStop(error: unknown): undefined {
  if (error instanceof Stop) throw error;
  return undefined;
}

async function tryModel(agent: Agent, job: SummaryJob, instructions?: string): Promise<string | undefined> {
  const choice = forSummary(job.choice);
  let room = choice.facts.window;
  let fits = !job.overflowed && job.tokens + Math.min(maxTokensOf(choice), room / 8) <= room;
  for (let attempt = 0; attempt < 2; attempt++) {
    const messages = fits ? job.messages : withoutThinking(job.shrinkTo(Math.min(room, job.tokens) * 0.6));
    try {
      return await request(agent, choice, askForSummary(messages, job.maxWords, instructions));
    } catch (error) {
      const fault = diagnose(error);
      if (!fault) throw error;
      room = (fault.cause === "size" && fault.window) || room;
      if (!fits) room = Math.min(room, job.tokens) / 2;
      fits = false;
    }
  }
  return undefined;
}

/** Any other change of the request, `tool_choice: none` included, would lose the cached messages. */
function forSummary(choice: ModelChoice): ModelChoice {
  const { stop_sequences, output_format, tool_choice, output_config, ...fields } = choice.fields;
  const { format, ...output } = output_config ?? {};
  const forcesTool = tool_choice?.type === "any" || tool_choice?.type === "tool";
  const least = Math.min(LEAST_REPLY_TOKENS, maxTokensOf({ ...choice, fields: {} }));
  return {
    ...choice,
    fields: {
      ...fields,
      max_tokens: Math.max(maxTokensOf(choice), least),
      ...(!forcesTool && { tool_choice }),
      ...(Object.keys(output).length > 0 && { output_config: output }),
    },
  };
}

async function request(agent: Agent, choice: ModelChoice, messages: Message[]): Promise<string | undefined> {
  const bill = (reply: Reply, problem?: string): Promise<void> =>
    agent.record({
      type: "summary_received",
      model: choice.model,
      ...(problem && { problem }),
      ...spendOf(reply.usage, choice.facts),
    });

  const reply = await callModel({
    client: agent.config.client,
    signal: agent.signal,
    limits: agent.limits,
    request() {
      agent.checkBudget();
      return buildRequest(choice, agent.conversation.setup ?? agent.config.setup, messages, { isLast: true });
    },
    onFailure: (partial, error) => bill(partial, sanitizeError(error)),
  });
  const outcome = readSummary(reply.stopReason, reply.content, earlierSummary(messages));
  await bill(reply, "problem" in outcome ? outcome.problem : undefined);
  return "summary" in outcome ? outcome.summary : undefined;
}
