import { Timeout, withTimeout } from "../guards/deadlines.js";
import { sanitizeError } from "../guards/sanitize.js";
import type { Call } from "../log/conversation.js";
import type { CallInput } from "../log/entries.js";
import { checkAnswer } from "../log/errors.js";
import { isObject, shorten } from "../log/text.js";
import { notRun, RUN_STOPPED, type Answer, type ToolHost } from "./host.js";
import { asLogged, copyInput } from "./input.js";
import { toJson } from "./render.js";
import { isToolError } from "./tool.js";
import type { ReadyTool } from "./toolbox.js";

const MAX_PROBLEM_CHARS = 2000;

/** A call that passed validation and the guards. */
export interface Vetted {
  tool: ReadyTool;
  value: unknown;
  logged: CallInput;
  needsApproval: boolean;
}

/** Decides whether a call may run: validate, `beforeTool`, revalidate, and whether a person must agree. */
export async function vet(host: ToolHost, call: Call, signal: AbortSignal): Promise<Vetted | Answer> {
  const tool = host.tools.get(call.name);
  if (!tool)
    return invalid(
      `There is no tool named "${call.name}". The tools are: ${[...host.tools.keys()].join(", ") || "(none)"}.`,
    );
  if (call.malformed)
    return invalid(`The arguments for ${call.name} were not a valid JSON object. Send the call again.`);
  if (tool.subagent && host.limits.depth === 0)
    return denied("subagents may nest no deeper (limits.depth). Do the work yourself.");
  if (call.decision?.allowed === false) return denied(call.decision.reason ?? "the user did not approve this call.");
  try {
    return await withTimeout(signal, host.limits.toolMs, (scope) => guard(host, tool, call, scope));
  } catch (error) {
    if (signal.aborted) return notRun(RUN_STOPPED);
    if (isToolError(error)) return { outcome: "denied", content: error.content, error };
    const how = error instanceof Timeout ? "did not answer in time" : "failed";
    return { ...denied(`the check of this call ${how}. ${sanitizeError(error)}`), error };
  }
}

async function guard(
  host: ToolHost,
  tool: ReadyTool,
  call: Call,
  scope: { signal: AbortSignal },
): Promise<Vetted | Answer> {
  // Once an input is in the log, as asked or as started, it is that input or nothing.
  const settled = call.started ?? call.asked;
  let replacement = settled?.replacement;
  const parsed = await validate(tool, replacement ?? call.input);
  if ("outcome" in parsed) return parsed;
  let value = settled ? asLogged(parsed.value, settled.input) : parsed.value;
  let ask = false;

  for (const hooks of tool.final ? [] : host.hooks) {
    if (!hooks.beforeTool) continue;
    const { signal } = scope;
    const about = { name: call.name, callId: call.id, context: host.context, agent: host.path, signal };
    const verdict: unknown = await hooks.beforeTool({ ...about, input: copyInput(value) });
    signal.throwIfAborted();
    const denial = denialIn(verdict);
    if (denial) return { ...denied(denial), input: value };
    if (!isObject(verdict)) continue;
    ask ||= Boolean(verdict.ask);
    if (verdict.input === undefined || settled) continue;
    replacement = toJson(verdict.input);
    const replaced = await validate(tool, replacement);
    if ("outcome" in replaced) return replaced;
    value = replaced.value;
  }

  const { needsApproval } = tool;
  if (!settled)
    ask ||= Boolean(
      typeof needsApproval === "function" ? await needsApproval(copyInput(value), host.context) : needsApproval,
    );
  const logged = { input: toJson(value), ...(replacement !== undefined && { replacement }) };
  return { tool, value, logged, needsApproval: !settled && ask };
}

/** A guard fails closed: whatever looks like an objection is one. */
function denialIn(verdict: unknown): string | undefined {
  checkAnswer("beforeTool", verdict, ["deny", "ask", "input"]);
  const objection = isObject(verdict) ? verdict.deny : typeof verdict === "string" ? verdict : verdict === false;
  if (!objection && objection !== "") return undefined;
  return (typeof objection === "string" && objection) || "a guard refused this call.";
}

async function validate(tool: ReadyTool, input: unknown): Promise<{ value: unknown } | Answer> {
  const parsed = await tool.parse(input).catch((error: unknown) => ({ problem: sanitizeError(error), error }));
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

const invalid = (content: string): Answer => ({ outcome: "invalid", content });

const denied = (why: string): Answer => ({ outcome: "denied", content: `Denied: ${why}` });
