// The options of `runAgent`.
import type { BetaTextBlockParam } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Compactor } from "../compactor/compactor.js";
import type { Limits } from "../guards/fuses.js";
import type { Block, Message } from "../messages/messages.js";
import type { Client } from "../model/call.js";
import type { ModelInfo } from "../model/facts.js";
import type { RequestFields } from "../model/request.js";
import type { Session } from "../sessions/session.js";
import type { Decision } from "../tools/approvals.js";
import type { Hooks } from "../tools/hooks.js";
import type { InferOutput, OutputOption } from "../tools/output.js";
import type { AnyTool, RunContext, ToolInfo } from "../tools/tool.js";
import type { PendingCall } from "../util/work.js";

export type Prompt = string | readonly Block[];

/** Instructions, tools and hooks that belong together. One plugin object can serve many runs at once. */
export interface Plugin<Context = unknown> {
  /** For error messages. */
  name?: string;
  /** They follow `system`. */
  instructions?: string;
  tools?: readonly AnyTool<Context>[];
  /** They run before the caller's. */
  hooks?: Hooks<Context>;
  /** Gets the tools of all the run's agents before it starts. What it throws rejects the run as misuse. */
  checkTools?(tools: readonly Readonly<ToolInfo>[]): void;
}

/** A model to turn to. Its `request` fields go over those of the run. */
export type FallbackModel = string | { model: string; modelInfo?: ModelInfo; request?: RequestFields };

type OneOrMany<T> = T | readonly T[];

export interface AgentOptions<Context = unknown, Output extends OutputOption | undefined = OutputOption | undefined> {
  model: string;
  system?: string | readonly BetaTextBlockParam[];
  /** Leave it out to go on from where an earlier run stopped. */
  prompt?: Prompt;
  /** The host's words in place of a prompt, as from a timer. They leave waiting calls open, and silence is an answer. */
  notification?: string;
  /** Earlier history, such as `result.messages`. */
  messages?: readonly Message[];
  /** Default: `new Anthropic()`. */
  client?: Client;
  tools?: readonly AnyTool<NoInfer<Context>>[];
  /** The schema of the answer, which the model gives by calling a final tool. */
  output?: Output;
  /** Rules that reach the model verbatim in every request. */
  pins?: readonly string[];
  limits?: Partial<Limits>;
  /** `compactor({ ... })`, your own, or `false`, which also removes the `recall` tool. On by default. */
  compactor?: Compactor | false;
  /** Compacts before going on. */
  compact?: boolean | { instructions?: string };
  hooks?: OneOrMany<Hooks<NoInfer<Context>, NoInfer<InferOutput<Output>>>>;
  plugins?: readonly Plugin<NoInfer<Context>>[];
  /** Data for tools and hooks. It is never logged or sent. */
  context?: Context;
  /** Where the log is stored: `store.session(id)`. A later run with the same session goes on from it. */
  session?: Session;
  /** What to do if another run is writing to the session. Default "reject", with code `busy`. Waiting counts toward `runMs`. */
  whenBusy?: "reject" | "wait";
  /** What a new prompt does to the calls that wait. A function says which to keep. Default "decline". */
  whenPaused?: "decline" | "keep" | ((call: PendingCall) => boolean);
  /** Makes a retried request count once: a prompt whose id the session has seen is not added again. */
  promptId?: string;
  /** Decisions on the calls that a paused run left `pending`, by call id. */
  approvals?: Readonly<Record<string, Decision>>;
  /** Decides on calls that need approval instead of pausing, one at a time. No run or turn deadline runs meanwhile. */
  onApproval?: (call: PendingCall & RunContext<NoInfer<Context>>) => Decision | Promise<Decision>;
  /** Results for the `pending` calls that need an answer, by call id. An `Error` is an error result. */
  answers?: Readonly<Record<string, unknown>>;
  /** Gives such results instead of pausing, one at a time. No run or turn deadline runs meanwhile. */
  onAnswer?: (call: PendingCall & RunContext<NoInfer<Context>>) => unknown;
  /** Tried in order when the model stays overloaded, rate limited or out of reach. Never for a refusal. */
  fallbackModels?: readonly FallbackModel[];
  /** Beta: the server holds the conversation, and a request uploads only its new messages. */
  threads?: boolean;
  /** Whether to renew the prompt cache while the run waits, as long as that costs less than losing it. Default true. */
  keepWarm?: boolean;
  /** Added to the OpenTelemetry spans of the run, its tools and its subagents, such as a user's id. */
  spanAttributes?: Readonly<Record<string, string | number | boolean>>;
  signal?: AbortSignal;
  /** The window and prices of `model`, where fuseloop does not know them or yours differ. */
  modelInfo?: ModelInfo;
  request?: RequestFields;
}
