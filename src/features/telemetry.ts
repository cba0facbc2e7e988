// OpenTelemetry spans for runs, tools and subagents.
import type { ResolvedOpenTelemetryOptions as Settings } from "@anthropic-ai/sdk";
import { allInputTokens } from "../guards/budget.js";
import type { EntryBody, RunEnded, TaskFinished, ToolFinished } from "../log/entries.js";
import type { Agent, Feature, Wrapped } from "../loop/agent.js";
import { platformOf, type AgentOptions } from "../options/options.js";
import type { AgentError } from "../util/errors.js";
import { attempt, shorten } from "../util/text.js";

export type Provider = NonNullable<Settings["tracerProvider"]>;
type Tracer = ReturnType<Provider["getTracer"]>;
type Span = ReturnType<Tracer["startSpan"]>;
type SpanOptions = NonNullable<Parameters<Tracer["startSpan"]>[1]>;
type OpenSpan = { span: Span; endedAt?: number; isTask?: boolean };

const STATUS_ERROR = 2;
const NOT_ERRORS = ["done", "paused", "aborted", "ok", "not_run"];
const MAX_CONTENT_CHARS = 30_000;

/** Each use of the tracer is an `attempt`, because a sampler or span processor that throws must not fail a run. */
export class Spans implements Feature {
  readonly #options: AgentOptions;
  readonly #tracer: Tracer | undefined;
  /** Undefined unless the client asks for content. */
  readonly #contentChars: number | undefined;
  #agentSpan: Span | undefined;
  /** A call's span waits for its entry, which has the outcome and what `afterTool` left of the result. */
  readonly #calls = new Map<string, OpenSpan>();

  constructor(options: AgentOptions, provider: Provider, settings: Settings | undefined) {
    const { enabled = true, contentMode, maxContentBytes = Infinity } = settings?.traces ?? {};
    this.#options = options;
    this.#tracer = enabled ? attempt(() => provider.getTracer("fuseloop")) : undefined;
    // A span has two values, and a character takes up to three bytes.
    if (contentMode === "content") this.#contentChars = Math.min(MAX_CONTENT_CHARS, Math.floor(maxContentBytes / 6));
  }

  around<T>(what: Wrapped, work: () => Promise<T>, { conversation }: Agent): Promise<T> {
    const { model, session, spanAttributes } = this.#options;
    /** Runs `traced` with a new span as the current one, or else `work` without one. */
    const start = (
      operation: string,
      name: string | undefined,
      own: SpanOptions,
      traced: (span: Span) => Promise<T>,
    ): Promise<T> => {
      const shared = { ...spanAttributes, "gen_ai.operation.name": operation, "gen_ai.conversation.id": session?.id };
      const options = { ...own, attributes: { ...shared, ...own.attributes } };
      return (
        attempt(() => this.#tracer?.startActiveSpan(name ? `${operation} ${name}` : operation, options, traced)) ??
        work()
      );
    };

    if (!("call" in what)) {
      const attributes = {
        "gen_ai.provider.name": platformOf(this.#options),
        "gen_ai.agent.name": what.name,
        "gen_ai.request.model": model,
      };
      const pausedSpan = conversation.ended?.span;
      const links = pausedSpan && [{ context: pausedSpan }];
      return start("invoke_agent", what.name, { attributes, links }, (span) => this.#traceAgent(span, work));
    }
    const { call, checked } = what;
    if (!this.#agentSpan?.isRecording() || checked.tool.final) return work();
    const attributes = {
      "gen_ai.tool.name": call.name,
      "gen_ai.tool.call.id": call.id,
      "gen_ai.tool.type": "function",
      "gen_ai.tool.call.arguments": this.#content(checked.logged.input),
    };
    return start("execute_tool", call.name, { attributes }, (span) => {
      const open: OpenSpan = { span, isTask: checked.tool.background };
      this.#calls.set(call.id, open);
      return work().finally(() => (open.endedAt = performance.now()));
    });
  }

  async #traceAgent<T>(span: Span, work: () => Promise<T>): Promise<T> {
    this.#agentSpan = span;
    try {
      return await work();
    } catch (error) {
      attempt(() => markError(span, (error as AgentError).code));
      throw error;
    } finally {
      for (const callId of this.#calls.keys()) this.#endCall(callId);
      attempt(() => span.end());
    }
  }

  onEntry(entry: EntryBody): void {
    const span = this.#agentSpan;
    if (!span) return;
    if (entry.type === "tool_finished" || entry.type === "task_finished") this.#endCall(entry.callId, entry);
    if (entry.type === "reply_discarded" && !entry.trial)
      for (const [callId, { isTask }] of this.#calls) if (!isTask) this.#endCall(callId);
    if (entry.type !== "run_ended") return;
    attempt(() => describeEnding(span, entry));
    // A paused run logs its span, so that the next one can link to it.
    const { traceId, spanId, traceFlags = 0 } = (span.isRecording() && span.spanContext()) || {};
    if (entry.status === "paused" && traceId && spanId) entry.span = { traceId, spanId, traceFlags };
  }

  #endCall(callId: string, result?: ToolFinished | TaskFinished): void {
    const { span, endedAt } = this.#calls.get(callId) ?? {};
    this.#calls.delete(callId);
    attempt(() => {
      if (span && result) {
        const { outcome, content } = result;
        span.setAttributes({ "fuseloop.outcome": outcome, "gen_ai.tool.call.result": this.#content(content) });
        markError(span, outcome);
      }
      span?.end(endedAt);
    });
  }

  #content(value: unknown): string | undefined {
    if (!this.#contentChars) return undefined;
    return shorten(typeof value === "string" ? value : JSON.stringify(value ?? null), this.#contentChars);
  }
}

/** A `reason` may quote the model or a hook, so it is left out. */
function describeEnding(span: Span, ended: RunEnded): void {
  const { outputTokens, cacheReadTokens, cacheWriteTokens } = ended.usage;
  span.setAttributes({
    "gen_ai.usage.input_tokens": allInputTokens(ended.usage),
    "gen_ai.usage.output_tokens": outputTokens,
    "gen_ai.usage.cache_read.input_tokens": cacheReadTokens,
    "gen_ai.usage.cache_write.input_tokens": cacheWriteTokens,
    "fuseloop.status": ended.status,
    "fuseloop.limit": ended.status === "limit" ? ended.limit : undefined,
    "fuseloop.turns": ended.turns,
    "fuseloop.compactions": ended.compactions,
    "fuseloop.cost.billed": ended.cost?.billed,
  });
  markError(span, ended.status);
}

function markError(span: Span, type: string): void {
  if (!NOT_ERRORS.includes(type)) span.setAttribute("error.type", type).setStatus({ code: STATUS_ERROR });
}
