// Decides whether a call may run: validate, `beforeTool`, validate again, and whether a person must approve.
import { sanitizeError } from "../guards/sanitize.js";
import { Timeout, withTimeout } from "../guards/stop.js";
import { callKey, type Call } from "../log/calls.js";
import type { CallInput } from "../log/entries.js";
import { attempt, shorten } from "../util/text.js";
import { denied, invalid, notRun, RUN_STOPPED, type CallResult } from "./call-result.js";
import { denialIn, type HookArgument, type HookScope, type ToolHooks } from "./hooks.js";
import type { ToolHost } from "./host.js";
import type { PreparedTool } from "./prepare.js";
import { toJson } from "./render.js";
import { asLogged, copyInput, type Parsed } from "./schema.js";
import { isToolError } from "./tool.js";
import { listTools } from "./unknown-tools.js";

const MAX_PROBLEM_CHARS = 2000;

/** A call that passed validation and the guards. */
export interface CheckedCall {
  tool: PreparedTool;
  /** The validated input, as the tool gets it. */
  value: unknown;
  /** The same input, as the log holds it. */
  logged: CallInput;
  needsApproval: boolean;
  /** Why a guard asked for approval. */
  reason?: string;
  /** Whether the tool's `repeatable` says that this call is polling. */
  isPolling: boolean;
}

/** Gives the call ready to perform, or the result that the model gets instead. */
export async function checkCall(host: ToolHost, call: Call, signal: AbortSignal): Promise<CheckedCall | CallResult> {
  const tool = host.config.tools.get(call.name);
  if (!tool) return invalid(`There is no tool named "${call.name}". ${listTools(host.config)}`);
  if (call.malformed)
    return invalid(`The arguments for ${call.name} were not a valid JSON object. Send the call again.`);
  if (call.inactive) return denied(`${call.name} is not available at the moment.`);
  const denial = tool.performer.reasonToDeny?.(host);
  if (denial) return denied(denial);
  if (call.decision?.allowed === false) return denied(call.decision.reason ?? "the user did not approve this call.");
  try {
    const checked = await withTimeout(signal, host.config.limits.toolMs, (scope) => runChecks(host, tool, call, scope));
    if (tool.builtIn && "outcome" in checked && checked.outcome === "denied")
      host.warn(
        "built_in_denied",
        `A guard denied the built-in tool ${call.name}. If that is a slip, let through the \`tools\` that are \`builtIn\`.`,
      );
    return checked;
  } catch (error) {
    if (signal.aborted) return notRun(RUN_STOPPED);
    if (isToolError(error)) return { outcome: "denied", content: error.content, error };
    const how = error instanceof Timeout ? "did not answer in time" : "failed";
    return { ...denied(`the check of this call ${how}. ${sanitizeError(error)}`), error };
  }
}

/** The input on its way through the guards. */
interface Candidate {
  value: unknown;
  /** What took the place of the model's input, before validation. */
  replacement?: unknown;
  /** Whether a guard asked for approval, or its reason if it gave one. */
  ask?: boolean | string;
}

/** Once an input is in the log, only that input may run, or the one that its approval brought. Guards may then only deny. */
const loggedInput = (call: Call): CallInput | undefined => call.started ?? call.question ?? call.asked;

async function runChecks(
  host: ToolHost,
  tool: PreparedTool,
  call: Call,
  scope: { signal: AbortSignal },
): Promise<CheckedCall | CallResult> {
  let candidate = await validateCall(tool, call);
  if ("outcome" in candidate) return candidate;
  // A question that has gone out cannot be taken back, so it is not guarded again.
  if (!tool.final && !call.question && host.hooks.has("beforeTool"))
    candidate = await runGuards(host, tool, call, candidate, { signal: scope.signal });
  if ("outcome" in candidate) return candidate;

  const { value, replacement, ask } = candidate;
  const logged = { input: toJson(value), ...(replacement !== undefined && { replacement }) };
  const needsApproval =
    !loggedInput(call) &&
    (Boolean(ask) || (await toolNeedsApproval(host, tool, value))) &&
    !host.run.log.tally.remembered.has(callKey(call.name, logged.input));
  const reason = typeof ask === "string" ? ask.toWellFormed() : undefined;
  return { tool, value, logged, needsApproval, reason, isPolling: isPollingCall(tool, value) };
}

/** The input to check is the model's at first, and later the logged one, unless its approval has just brought another. */
async function validateCall(tool: PreparedTool, call: Call): Promise<Candidate | CallResult> {
  const edited = editedInput(call);
  if (edited !== undefined) {
    const parsed = await validate(tool, edited);
    if (!("outcome" in parsed)) return { value: parsed.value, replacement: edited };
    return { ...parsed, content: `The approval of this call changed its input. ${String(parsed.content)}` };
  }
  const logged = loggedInput(call);
  if (!logged) return validate(tool, call.input);
  const { replacement } = logged;
  const parsed = await validate(tool, replacement === undefined ? call.input : replacement, true);
  return "outcome" in parsed ? parsed : { value: asLogged(parsed.value, logged.input), replacement };
}

/** What an approval put in place of the input, until the call starts with it. */
export const editedInput = ({ started, question, decision }: Call): unknown =>
  started || question ? undefined : decision?.input;

/** Asks the guards in order. Gives the input as they left it, or the result of a refusal. */
async function runGuards(
  host: ToolHost,
  tool: PreparedTool,
  call: Call,
  { value, replacement, ask }: Candidate,
  scope: HookScope,
): Promise<Candidate | CallResult> {
  const mayChangeInput = !loggedInput(call) && scope.pluginsAmongFirst === undefined;
  const argument = (): HookArgument<ToolHooks["beforeTool"]> => ({
    name: call.name,
    callId: call.id,
    input: copyInput(value),
  });
  let asked = 0;
  let askedBeforeChange = 0;
  for await (const verdict of host.hooks.run("beforeTool", argument, scope)) {
    const denial = denialIn(verdict, "a guard refused this call.");
    if (denial) return { ...denied(denial), input: value };
    if (typeof ask !== "string" && (verdict?.ask || verdict?.ask === "")) ask = verdict.ask || true;
    if (verdict?.input !== undefined && mayChangeInput) {
      replacement = toJson(verdict.input);
      const replaced = await validate(tool, replacement);
      if ("outcome" in replaced) return replaced;
      value = replaced.value;
      askedBeforeChange = asked;
    }
    asked++;
  }
  const candidate = { value, replacement, ask };
  if (askedBeforeChange === 0) return candidate;
  // A plugin cannot choose its place in the order, so its guard must also see what a later hook made of the input.
  return runGuards(host, tool, call, candidate, { ...scope, pluginsAmongFirst: askedBeforeChange });
}

async function toolNeedsApproval(host: ToolHost, { needsApproval }: PreparedTool, value: unknown): Promise<boolean> {
  if (typeof needsApproval !== "function") return Boolean(needsApproval);
  return Boolean(await needsApproval(copyInput(value), host.runContext(host.signal).context));
}

/** A test that throws only loses the exemption. */
const isPollingCall = ({ repeatable }: PreparedTool, value: unknown): boolean =>
  Boolean(typeof repeatable === "function" ? attempt(() => repeatable(copyInput(value)) === true) : repeatable);

async function validate(
  tool: PreparedTool,
  input: unknown,
  wasAccepted = false,
): Promise<{ value: unknown } | CallResult> {
  const parsed = await (wasAccepted ? parseAgain(tool, input) : tool.parse(input)).catch((error: unknown) => ({
    problem: sanitizeError(error),
    error,
  }));
  if (parsed.problem === undefined) return parsed;
  const schema = "input_schema" in tool.definition ? tool.definition.input_schema : undefined;
  const expected = Object.keys(schema?.properties ?? {}).map((key) =>
    schema?.required?.includes(key) ? key : `${key} (optional)`,
  );
  const advice = `Expected arguments: ${expected.join(", ") || "none"}. Received: ${Object.keys(input ?? {}).join(", ") || "none"}.`;
  const problem = shorten(parsed.problem, MAX_PROBLEM_CHARS);
  return {
    ...invalid(`Invalid input for ${tool.name}:\n${problem}\n${shorten(advice, MAX_PROBLEM_CHARS)}`),
    ...("error" in parsed && { error: parsed.error }),
  };
}

/** For input that the log holds as accepted. An earlier release may have let through what would be sent back today. */
export async function parseAgain(tool: PreparedTool, input: unknown): Promise<Parsed> {
  const exact = await tool.parseExactly?.(input);
  return exact && exact.problem === undefined ? exact : tool.parse(input);
}

/** Logs the intent, which must be durable before the call does anything. A background task has logged it already. */
export async function recordStart(
  host: ToolHost,
  { id, name }: Call,
  { tool, logged, isPolling }: CheckedCall,
): Promise<void> {
  if (host.conversation.tasks.has(id)) return;
  await host.record({
    type: "tool_started",
    callId: id,
    name,
    ...logged,
    ...((tool.readOnly || tool.builtIn) && { readOnly: true }),
    ...(isPolling && tool.repeatable !== true && { repeatable: true }),
  });
}
