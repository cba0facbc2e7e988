// Runs one query of the Agent SDK, and enforces the limits and the abort signal on it.
import { setImmediate } from "node:timers/promises";
import type { HookJSONOutput, Options, Query, SDKMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import { checkSpend, checkTurns } from "../../guards/fuses.js";
import { sanitizeError } from "../../guards/sanitize.js";
import { Stop } from "../../guards/stop.js";
import { StandaloneRun } from "../../tools/standalone-context.js";
import { AgentError, messageOf } from "../../util/errors.js";
import { abortable, onAbort } from "../../util/signals.js";
import type { Ending } from "../../util/work.js";
import { caveatsIn, lossesIn, lossesOf } from "./caveats.js";
import { Child } from "./child.js";
import { apiError, endingOf } from "./ending.js";
import { Meter } from "./meter.js";
import type { Peers } from "./peers.js";
import type { Plan } from "./plan.js";
import { controlledSettings, SERVER } from "./settings.js";
import { isReplyOrGoodResult, resultsIn, Transcript } from "./transcript.js";
import { Warnings } from "./warnings.js";

/** How long an interrupted SDK may take to report its usage. */
const GRACE_MS = 250;

/** Drives one query of the SDK to its ending. */
export class Driver {
  readonly meter: Meter;
  readonly transcript: Transcript;
  readonly caveats = new Set<string>();
  readonly warnings = new Warnings();
  readonly toolRun: StandaloneRun;
  answer: { value: unknown } | undefined;
  /** Valid answers by call id. One counts when the SDK confirms it, which it does not for a refused reply. */
  readonly #unconfirmedAnswers = new Map<string, { value: unknown }>();
  readonly #plan: Plan;
  readonly #peers: Peers;
  readonly #child = new Child();
  /** Aborted on any ending, for the tools. */
  readonly #ended = new AbortController();
  /** Aborted once the SDK is no longer worth waiting for. */
  readonly #abandoned = new AbortController();
  #outcome: Ending | AgentError | undefined;
  #query: Query | undefined;
  #grace: NodeJS.Timeout | undefined;

  constructor(plan: Plan, peers: Peers) {
    this.#plan = { ...plan, prompt: this.warnings.checkPrompt(plan.prompt) };
    this.#peers = peers;
    this.meter = new Meter(plan.facts);
    this.toolRun = new StandaloneRun(plan.context, plan.tools, this.#ended.signal);
    this.transcript = new Transcript(this.#plan.prompt);
    this.#warnOf(lossesOf(plan));
  }

  /** Resolves when the SDK's process and directory are gone. */
  async run(): Promise<Ending | AgentError> {
    const { signal } = this.#plan;
    const abort = (): void =>
      this.#stop({
        status: "aborted",
        reason: messageOf(signal?.reason) ? sanitizeError(signal?.reason) : "The run was aborted.",
      });
    const stopWatching = signal && onAbort(signal, abort);
    try {
      return await abortable(this.#abandoned.signal, () => this.#readEvents());
    } catch (error) {
      const text = `The Agent SDK failed: ${messageOf(error)} ${this.#child.stderr}`.trim();
      return this.#end(new AgentError("unexpected", text, { cause: error }));
    } finally {
      stopWatching?.();
      clearTimeout(this.#grace);
      await this.#child.remove();
      this.#query?.close();
    }
  }

  async #readEvents(): Promise<Ending | AgentError> {
    const query = (this.#query = this.#peers.query({ prompt: asInput(this.#plan), options: this.#options() }));
    // Leaving a `for await` would wait for the SDK's own slow shutdown.
    for (let next = await query.next(); !next.done; next = await query.next()) {
      const event = next.value;
      this.meter.add(event);
      if (!this.#outcome || isReplyOrGoodResult(event)) this.transcript.add(event);
      if (event.type === "result") return this.#end(endingOf(event, this.#plan, this.answer !== undefined));
      this.#handleEvent(event);
    }
    throw new Error("Its process ended without a result.");
  }

  #options(): Options {
    const { tools, limits } = this.#plan;
    const instance = this.#peers.toolServer({
      name: SERVER,
      version: "1",
      tools: new Map([...tools].map(([name, tool]) => [name, this.warnings.watchTool(tool)])),
      contextOf: ({ signal, meta }) =>
        this.toolRun.contextOf({
          callId: String(meta["claudecode/toolUseId"] ?? crypto.randomUUID()),
          signal: AbortSignal.any([this.#ended.signal, signal]),
          warn: (code, message) => this.warnings.add(code, message),
          // This run has no events, so nobody could be waiting for progress.
          progress() {},
        }),
      // As the SDK's own tools do it: sanitizing is one of the differences that a comparison should show.
      formatError: messageOf,
      resultMeta: (tool, value, { callId }) => {
        if (!tool.final) return undefined;
        this.#unconfirmedAnswers.set(callId, { value });
        return { "claude/endTurn": true };
      },
    });
    return {
      ...controlledSettings(this.#plan, this.#child.home),
      mcpServers: { [SERVER]: { type: "sdk", name: SERVER, instance } },
      spawnClaudeCodeProcess: (options) => this.#child.spawn(options),
      ...(limits.usd < Infinity && { hooks: { PostToolBatch: [{ hooks: [() => this.#checkBudget()] }] } }),
    };
  }

  #warnOf(losses: string[]): void {
    for (const loss of losses) this.warnings.add("changed_by_sdk", loss.replace(/^It/, "The Agent SDK"));
  }

  #handleEvent(event: SDKMessage): void {
    this.#warnOf(lossesIn(event, this.#plan));
    for (const caveat of caveatsIn(event, this.#plan)) this.caveats.add(caveat);
    for (const result of resultsIn(event))
      if (!result.is_error) this.answer ??= this.#unconfirmedAnswers.get(result.tool_use_id);
    // The SDK would retry a wrong key, in the hope of a new one.
    if (event.type === "system" && event.subtype === "api_retry" && event.error_status === 401) {
      this.#stop(apiError("401 The API did not accept the key.", { api_error_status: 401 }));
    }
    // It asks again after a reply that was cut off or refused, and does not count that as a turn.
    if (event.type === "user" && event.isSynthetic) {
      const totals = this.meter.totals();
      const limitEnding =
        checkTurns(totals, this.#plan.limits) ?? checkSpend("usd", totals.cost?.billed ?? 0, this.#plan.limits);
      if (limitEnding) this.#stop(limitEnding);
    }
  }

  /** Runs between turns. The SDK's `maxBudgetUsd` would go by its own prices, and cut off the last reply's tools. */
  async #checkBudget(): Promise<HookJSONOutput> {
    // The SDK may call a hook before its earlier events have been read, so let those be counted first.
    await setImmediate();
    if (this.meter.missesSummaries) await this.#readUsage().catch(() => {});
    const limitEnding = this.answer
      ? undefined
      : checkSpend("usd", this.meter.totals().cost?.billed ?? 0, this.#plan.limits);
    if (limitEnding) this.#end(limitEnding);
    return { continue: !limitEnding };
  }

  /** If a release drops this method, summaries still count in the result, but no longer toward the budget. */
  async #readUsage(): Promise<void> {
    const usage = await this.#query?.usage_EXPERIMENTAL_MAY_CHANGE_DO_NOT_RELY_ON_THIS_API_YET({ skipBehaviors: true });
    if (usage) this.meter.takeReport(usage.session.total_cost_usd, usage.session.model_usage);
  }

  /** Ends the run early. The SDK is interrupted before it is killed, since only then does it report its spend. */
  #stop(outcome: Ending | AgentError): void {
    if (this.#outcome) return;
    const abandon = (): void => {
      this.#child.kill();
      this.#abandoned.abort();
    };
    if (this.meter.totals().turns === 0) abandon();
    else {
      this.#query?.interrupt().catch(() => {});
      this.#grace = setTimeout(abandon, GRACE_MS);
    }
    this.#end(outcome);
  }

  /** Records how the run ended. Only the first call counts. */
  #end(outcome: Ending | AgentError): Ending | AgentError {
    this.#outcome ??= outcome;
    this.#ended.abort(outcome instanceof AgentError ? outcome : new Stop(outcome));
    return this.#outcome;
  }
}

async function* asInput({ prompt }: Plan): AsyncGenerator<SDKUserMessage> {
  yield { type: "user", parent_tool_use_id: null, message: { role: "user", content: prompt } } as SDKUserMessage;
}
