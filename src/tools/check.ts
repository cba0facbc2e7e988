// Decides whether a call may run: validate, `beforeTool`, validate again, and whether a person must approve.
import stringify from "fast-json-stable-stringify";
import { callKey } from "../guards/repeats.js";
import { sanitizeError } from "../guards/sanitize.js";
import { Timeout, withTimeout } from "../guards/stop.js";
import type { Call } from "../log/calls.js";
import type { CallInput } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import { attempt } from "../util/text.js";
import { denied, invalid, invalidInput, noSuchTool, notRun, schemaOf, type CallResult } from "./execute.js";
import { denialIn, type HookArgument, type HookScope } from "./hooks.js";
import type { PreparedTool } from "./prepare.js";
import { toJson } from "./render.js";
import { asLogged, copyInput } from "./schema.js";
import { isToolError } from "./tool.js";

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
  /** The undeclared arguments of a read-only call, which its result names. */
  ignored?: string[];
}

/** The input on its way through the guards. */
interface Candidate {
  value: unknown;
  ignored?: string[];
  /** What took the place of the model's input, before validation. */
  replacement?: unknown;
  /** Whether a guard asked for approval, or its reason if it gave one. */
  ask?: boolean | string;
}

/** Gives the call ready to perform, or the result that the model gets instead. Undefined if `signal` stopped the check. */
export async function checkCall(
  agent: Agent,
  call: Call,
  signal: AbortSignal,
): Promise<CheckedCall | CallResult | undefined> {
  const { tools, limits } = agent.config;
  const tool = tools.get(call.name);
  if (!tool) return noSuchTool(call.name, tools);
  if (call.malformed)
    return invalid(`The arguments for ${call.name} were not a valid JSON object. Send the call again.`);
  if (call.inactive) return denied(`${call.name} is not available at the moment.`);
  if (tool.unavailable) return denied(tool.unavailable);
  if (call.decision?.allowed === false) return denied(call.decision.reason ?? "the user did not approve this call.");
  try {
    return await withTimeout(signal, limits.toolMs, (scope) => runChecks(agent, tool, call, scope));
  } catch (error) {
    if (signal.aborted) return undefined;
    if (isToolError(error)) return { outcome: "denied", content: error.content, error };
    const how = error instanceof Timeout ? "did not answer in time" : "failed";
    return { ...denied(`the check of this call ${how}. ${sanitizeError(error)}`), error };
  }
}

async function runChecks(
  agent: Agent,
  tool: PreparedTool,
  call: Call,
  scope: { signal: AbortSignal },
): Promise<CheckedCall | CallResult> {
  let candidate = await validateCall(tool, call);
  const ignored = "value" in candidate && call.replacement === undefined ? candidate.ignored : undefined;
  // A question that has gone out cannot be taken back, so it is not guarded again.
  if ("value" in candidate && !tool.final && call.waitsFor !== "answer" && agent.hooks.has("beforeTool"))
    candidate = await runGuards(agent, tool, call, candidate, { signal: scope.signal });
  if ("outcome" in candidate) return candidate;
  // Code parses its results, so there is no room in them to tell it.
  if (ignored && call.byCode) return invalid(`${call.name} has no such arguments: ${ignored.join(", ")}.`);

  const { value, replacement, ask } = candidate;
  const { needsApproval: asks, repeatable } = tool;
  const logged = { input: toJson(value), ...(replacement !== undefined && { replacement }) };
  const twin = agent.run.approver.keptTwinOf(agent.run.log.fold, call, logged.input);
  if (twin) return notRun(`the same call is still open, as ${twin.id}. You will be told its result.`);
  // Nobody is asked twice about one call, not even after a crash.
  const needsApproval =
    call.phase === "new" &&
    Boolean(ask || (typeof asks === "function" ? await asks(copyInput(value), agent.config.options.context) : asks)) &&
    !agent.run.log.fold.remembered.has(callKey(call.name, logged.input));
  // A test that throws only loses the exemption.
  const isPolling =
    (typeof repeatable === "function" ? attempt(() => repeatable(copyInput(value))) : repeatable) === true;
  return {
    tool,
    value,
    logged,
    needsApproval,
    reason: typeof ask === "string" ? ask.toWellFormed() : undefined,
    isPolling,
    ignored,
  };
}

/** Once an input is in the log, only that input may run, or the one that its approval has just brought. */
async function validateCall(tool: PreparedTool, call: Call): Promise<Candidate | CallResult> {
  const { phase, decision, sent, replacement } = call;
  if (phase === "new") return validate(tool, sent);
  const edited = phase === "ready" ? decision?.input : undefined;
  const parsed = await validate(
    tool,
    [edited, replacement, sent].find((input) => input !== undefined),
    edited === undefined,
  );
  if (edited === undefined)
    return "outcome" in parsed ? parsed : { ...parsed, value: asLogged(parsed.value, call.input), replacement };
  if ("value" in parsed) return { value: parsed.value, replacement: edited };
  return { ...parsed, content: `The approval of this call changed its input. ${String(parsed.content)}` };
}

/** Asks the guards in order. They may change the input of a new call, and only deny any other. */
async function runGuards(
  agent: Agent,
  tool: PreparedTool,
  call: Call,
  { value, replacement, ask }: Candidate,
  scope: HookScope,
): Promise<Candidate | CallResult> {
  const mayChangeInput = call.phase === "new" && scope.onlyFirst === undefined;
  const argument = (): HookArgument<"beforeTool"> => ({ name: call.name, callId: call.id, input: copyInput(value) });
  let asked = 0;
  let askedBeforeChange = 0;
  for await (const verdict of agent.hooks.run("beforeTool", argument, scope)) {
    const denial = denialIn(verdict, "a guard refused this call.");
    if (denial && tool.builtIn)
      agent.warn(
        "built_in_denied",
        `A guard denied the built-in tool ${call.name}. If that is a slip, let through the \`tools\` that are \`builtIn\`.`,
      );
    if (denial) return { ...denied(denial), input: value };
    if (typeof ask !== "string" && (verdict?.ask || verdict?.ask === "")) ask = verdict.ask || true;
    // This input is not the guard's own, so passing over its change would pass over its rule.
    const isEdited = call.phase === "ready" && call.decision?.input !== undefined;
    if (isEdited && verdict?.input !== undefined && stringify(toJson(verdict.input)) !== stringify(toJson(value)))
      return {
        ...denied("the approval of this call changed its input to one that a guard would not let stand."),
        input: value,
      };
    if (verdict?.input !== undefined && mayChangeInput) {
      replacement = toJson(verdict.input);
      const replaced = await validate(tool, replacement, true);
      if ("outcome" in replaced) return replaced;
      value = replaced.value;
      askedBeforeChange = asked;
    }
    asked++;
  }
  const candidate = { value, replacement, ask };
  // Every guard sees the input that will run, so those that came before a change are asked again.
  return askedBeforeChange === 0
    ? candidate
    : runGuards(agent, tool, call, candidate, { ...scope, onlyFirst: askedBeforeChange });
}

async function validate(tool: PreparedTool, input: unknown, isChecked = false): Promise<Candidate | CallResult> {
  const parsed = await tool
    .parse(input, isChecked)
    .catch((error: unknown) => ({ problem: sanitizeError(error), error }));
  if (parsed.problem !== undefined)
    return { ...invalidInput(tool, input, parsed.problem), ...("error" in parsed && { error: parsed.error }) };
  // The built-in tools check their input by hand.
  const declared = tool.builtIn && !tool.final && schemaOf(tool)!.properties!;
  const stray = declared ? Object.keys(input!).filter((key) => !Object.hasOwn(declared, key)) : [];
  return stray.length > 0 ? { ...parsed, ignored: stray } : parsed;
}
