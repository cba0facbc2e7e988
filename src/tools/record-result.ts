// The last step of every call: `afterTool`, clipping, and the entry in the log.
import { sanitizeError } from "../guards/sanitize.js";
import type { Call } from "../log/calls.js";
import type { ToolFinished } from "../log/entries.js";
import type { Agent } from "../loop/agent.js";
import { notice } from "../messages/authors.js";
import { textBlock, textOf, type ResultContent } from "../messages/messages.js";
import { normalizeResult, type OnProblem } from "../messages/normalize.js";
import { isReference, namesEveryTool, namesOf } from "../messages/tool-references.js";
import { misuse } from "../util/errors.js";
import { attempt, hashText, shorten } from "../util/text.js";
import { clip, MAX_STORED_CHARS, mediaOf, resultText } from "./clip.js";
import type { CallResult } from "./execute.js";
import type { PreparedTool } from "./prepare.js";
import { render } from "./render.js";

/** `afterTool` may run for a moment after a stop, because an audit must also hear of calls that were cut off. */
export async function recordResult(agent: Agent, call: Call, result: CallResult): Promise<void> {
  const { tools, limits, canRecall } = agent.config;
  const tool = tools.get(call.name);
  if (!tool?.final && agent.hooks.has("afterTool"))
    result = await agent.grace.run((signal) => runAfterTool(agent, call, result, signal));
  const { outcome, error, durationMs = 0 } = result;
  const onProblem: OnProblem = (problem) => agent.warn("invalid_content", `In the result of ${call.name}: ${problem}`);
  const returned = withoutUnknownReferences(agent, call.name, result.content);
  const content = fitToCall(normalizeResult(returned, outcome !== "ok", onProblem), call, onProblem);
  // The model's code parses its results, and they take no room in the context. A task's result goes to the model.
  const goesToCode = call.byCode && call.standIn === undefined;
  const clipped = clip(
    content,
    goesToCode ? Infinity : (tool?.resultChars ?? limits.resultChars),
    canRecall ? call.id : undefined,
  );
  if ((clipped.full?.length ?? 0) > MAX_STORED_CHARS)
    agent.warn(
      "result_truncated",
      `Only the first ${MAX_STORED_CHARS} characters of the result of ${call.name} were stored.`,
    );
  await agent.record(
    {
      type: call.standIn === undefined ? "tool_finished" : "task_finished",
      callId: call.id,
      name: call.name,
      outcome,
      ...clipped,
      ...(result.ignored && !goesToCode && { content: withIgnored(clipped.content, result.ignored) }),
      ...fingerprintOf(tool, content, clipped.full),
      durationMs,
    },
    error,
  );
}

/** The API takes nothing beside references to tools. */
function withIgnored(content: ResultContent, ignored: readonly string[]): ResultContent {
  const note = notice(`The tool has no such arguments, so these were ignored: ${shorten(ignored.join(", "), 500)}.`);
  if (typeof content === "string") return `${content}\n${textOf([note])}`;
  return content.some(isReference) ? content : ([...content, note] as ResultContent);
}

/** The API would reject a reference to a tool that the agent lacks. */
function withoutUnknownReferences(agent: Agent, toolName: string, content: ResultContent): ResultContent {
  const { tools } = agent.config.setup;
  if (!Array.isArray(content) || !content.some(isReference) || !namesEveryTool(tools, agent.conversation.messages))
    return content;
  const offered = new Set(namesOf(tools));
  const unknown = content.filter(isReference).filter((part) => !offered.has(part.tool_name));
  if (unknown.length === 0) return content;
  const names = unknown.map((part) => part.tool_name).join(", ");
  agent.warn("tool_reference_dropped", `The result of ${toolName} referred to tools that are not offered: ${names}.`);
  const rest = content.filter((part) => !unknown.includes(part as never));
  return rest.length > 0 ? rest : `These tools are not offered: ${names}.`.toWellFormed();
}

/** Only the browser toolset may report a browser's state, and the model's code can be given no image or PDF. */
function fitToCall(content: ResultContent, { toolset, byCode }: Call, onProblem: OnProblem): ResultContent {
  if (typeof content === "string") return content;
  return content.map((block) => {
    if (block.type === "browser_state" && toolset !== "browser") return textBlock(JSON.stringify(block));
    if (!byCode || mediaOf([block]).length === 0) return block;
    onProblem(`A block of type ${block.type} was left out, because the model's code can be given only text.`);
    return textBlock(`[${block.type} left out: code can be given only text]`);
  });
}

async function runAfterTool(agent: Agent, call: Call, result: CallResult, signal: AbortSignal): Promise<CallResult> {
  const { outcome, error } = result;
  const { decision } = call;
  const approval = decision && {
    approval: {
      allowed: decision.allowed,
      by: decision.by,
      reason: decision.reason,
      ...(decision.remember && { remember: true as const }),
    },
  };
  const input = result.input ?? structuredClone(call.input);
  const about = { name: call.name, callId: call.id, outcome, error, input, ...approval };
  const scope = { signal, timeoutMs: agent.config.limits.toolMs };
  try {
    let { content } = result;
    for await (const change of agent.hooks.run("afterTool", () => ({ ...about, content }), scope)) {
      if (typeof change === "string") throw misuse("afterTool must return { content }, not the content alone.");
      if (change?.content !== undefined) content = render(change.content);
    }
    return { ...result, content };
  } catch (hookError) {
    agent.warn(
      "result_withheld",
      `afterTool failed, so the model did not get the result of ${call.name}: ${sanitizeError(hookError)}`,
    );
    // The hook may have been the redactor. The outcome stays, so that the model does not repeat a side effect.
    const content = `The call ended with outcome "${outcome}", but its content was withheld because a check of it failed.`;
    return { ...result, content, error: hookError };
  }
}

/** It is logged, so that a resumed run compares results as this one does. A `fingerprint` that fails is passed over. */
function fingerprintOf(
  tool: PreparedTool | undefined,
  content: ResultContent,
  full: string | undefined,
): Pick<ToolFinished, "fingerprint"> {
  const chosen = tool?.fingerprint && attempt(() => tool.fingerprint!(resultText(content)));
  const text = typeof chosen === "string" ? chosen + JSON.stringify(mediaOf(content)) : full;
  return text === undefined ? {} : { fingerprint: hashText(text) };
}
