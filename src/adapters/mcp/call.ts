// Calls a tool on an MCP server, and says whether a failed call may have run.
import type { Client, RequestOptions, Tool as SdkTool } from "@modelcontextprotocol/client";
import { sanitizeError } from "../../guards/sanitize.js";
import { MAX_TIMER_MS } from "../../guards/stop.js";
import type { ResultContent } from "../../messages/messages.js";
import { notRun, outcomeUnknown } from "../../tools/execute.js";
import { ToolError, type ToolContext } from "../../tools/tool.js";
import { messageOf } from "../../util/errors.js";
import { onAbort } from "../../util/signals.js";
import { isObject } from "../../util/text.js";
import type { Connection } from "./connection.js";
import { fromResult } from "./content.js";
import { askedForInput, isServerError, wasNeverStarted, withCause } from "./failures.js";
import { ANY_RESULT, isModern, type Link } from "./link.js";
import type { ListedTool } from "./list.js";

type Result = Record<string, unknown>;

const INPUT_REQUIRED = "input_required";
const UNFINISHED =
  "Not finished: the MCP server asked for more input, such as the user's confirmation, which cannot be given here. " +
  "The same call will get the same answer, so use another way or tell the user.";

export interface RemoteCall {
  tool: ListedTool;
  input: Record<string, unknown>;
  readOnly: boolean;
  context: ToolContext;
}

export const runsOnlyAsTask = ({ execution }: ListedTool): boolean =>
  isObject(execution) && execution.taskSupport === "required";

export async function callTool(connection: Connection, call: RemoteCall): Promise<ResultContent> {
  const { signal } = call.context;
  const result = await connection
    .use(signal, (link) => callOnce(link, call))
    .catch((error: unknown) => {
      signal.throwIfAborted();
      if (!isServerError(error)) throw toCallError(error, call.readOnly, connection.label);
      connection.markHealthy();
      throw error;
    });
  connection.markHealthy();
  // On the older protocol, version 2 of the SDK takes `resultType` out.
  const asks = !result.content && (result.inputRequests ?? result.requestState) !== undefined;
  if (asks || result.resultType === INPUT_REQUIRED) throw new ToolError(UNFINISHED);
  if (result.isError) throw new ToolError(fromResult(result));
  return fromResult(result);
}

async function callOnce(link: Link, call: RemoteCall): Promise<Result> {
  const { client, lost } = link;
  // The SDK never removes its listener, and would cancel a finished call if it had a signal that outlives it.
  const controller = new AbortController();
  const causes = lost ? [call.context.signal, lost()] : [call.context.signal];
  const watches = causes.map((cause) => onAbort(cause, () => controller.abort(cause.reason)));
  try {
    return await send(client, call, {
      signal: controller.signal,
      // The loop's timeout comes through the signal, so the SDK's 60 seconds are put out of reach.
      timeout: MAX_TIMER_MS,
      onprogress: (progress) => call.context.progress?.(progress),
    });
  } catch (error) {
    if (askedForInput(error)) return { resultType: INPUT_REQUIRED };
    throw controller.signal.aborted ? controller.signal.reason : withCause(error, link);
  } finally {
    for (const stopWatching of watches) stopWatching();
  }
}

async function send(client: Client, { tool, input }: RemoteCall, options: RequestOptions): Promise<Result> {
  const { name, inputSchema } = tool;
  const params = { name, arguments: input };
  // The newer protocol repeats some arguments as HTTP headers, which only the SDK's `callTool` does.
  if (isModern(client) && JSON.stringify(inputSchema ?? {}).includes('"x-mcp-header"'))
    return client.callTool(params, { ...options, toolDefinition: { name, inputSchema } as SdkTool });
  if (!runsOnlyAsTask(tool)) return client.request({ method: "tools/call", params }, ANY_RESULT, options);
  const started = await client.request({ method: "tools/call", params: { ...params, task: {} } }, ANY_RESULT, options);
  return isObject(started.task) ? waitForTask(client, started.task.taskId, options) : started;
}

async function waitForTask(client: Client, taskId: unknown, options: RequestOptions): Promise<Result> {
  try {
    return await client.request({ method: "tasks/result", params: { taskId } }, ANY_RESULT, options);
  } catch (error) {
    if (options.signal?.aborted)
      client.request({ method: "tasks/cancel", params: { taskId } }, ANY_RESULT).catch(() => {});
    // The task has started, so a refusal of this second request must not pass for one of the call.
    throw wasNeverStarted(error) ? new Error(messageOf(error), { cause: error }) : error;
  }
}

function toCallError(cause: unknown, readOnly: boolean, label: string): ToolError {
  const detail = `${sanitizeError(label)}: ${sanitizeError(cause)}`;
  if (wasNeverStarted(cause))
    return new ToolError(notRun(`the MCP server did not take the call (${detail}).`).content, { cause });
  const why = `the MCP server did not answer (${detail}).`;
  if (readOnly) return new ToolError(`No result: ${why}`, { cause });
  return new ToolError(outcomeUnknown(why).content, { cause, outcome: "unknown" });
}
