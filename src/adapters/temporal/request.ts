// Checks a request, and turns it into what Temporal stores and back.
import { isPrompt } from "../../options/options.js";
import { decisionEntry } from "../../tools/approvals.js";
import { errorResult } from "../../tools/execute.js";
import { ToolError } from "../../tools/tool.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { attempt, isObject } from "../../util/text.js";
import { MAX_REQUEST_BYTES, type AgentRequest, type QueuedRequest } from "./protocol.js";

/** An error is sanitized here, so that the workflow's history holds no more of it than the model will see. */
export function packRequest(request: AgentRequest): QueuedRequest {
  checkRequest(request);
  const queued: QueuedRequest = { ...request };
  for (const [id, answer] of Object.entries(request.answers ?? {})) {
    if (!(answer instanceof Error)) continue;
    const { content, outcome } = errorResult(answer);
    queued.errors = { ...queued.errors, [id]: { content, outcome: outcome === "unknown" ? outcome : "error" } };
    queued.answers = { ...queued.answers, [id]: undefined };
  }
  checkSize(queued);
  return queued;
}

/** The worker checks again, since anyone who can signal the workflow can write a request. */
export function unpackRequest(queued: QueuedRequest): AgentRequest {
  checkSize(queued);
  let request: AgentRequest = queued;
  if (isObject(queued as unknown) && queued.errors !== undefined) {
    const { errors, ...rest } = queued;
    if (!isObject(errors) || Object.values(errors).some((error) => error?.content === undefined))
      throw misuse("`errors` must be an object of { content, outcome } by call id.");
    const thrown = Object.entries(errors).map(([id, { content, outcome }]) => [
      id,
      new ToolError(content, { outcome }),
    ]);
    request = { ...rest, answers: { ...rest.answers, ...Object.fromEntries(thrown) } };
  }
  if (isObject(request.approvals)) {
    const decisions = Object.entries(request.approvals).map(([id, decision]) => [id, upgradeDecision(decision)]);
    request = { ...request, approvals: Object.fromEntries(decisions) };
  }
  checkRequest(request);
  return request;
}

/** Before 0.2.0, `allow` could be the reason, and `deny` overruled it. Histories and queues still hold such decisions. */
function upgradeDecision(decision: unknown): unknown {
  if (!isObject(decision)) return decision;
  const { allow, ...rest } = decision;
  if (rest.deny !== undefined) return rest;
  return typeof allow === "string" && allow ? { ...rest, allow: true, reason: allow } : decision;
}

function checkRequest(request: AgentRequest): void {
  checkOptions("A request", request, ["prompt", "notification", "promptId", "approvals", "answers"]);
  const { prompt, notification, promptId, approvals = {}, answers = {} } = request;
  if (!isObject(approvals)) throw misuse("`approvals` must be an object of decisions by call id.");
  for (const [id, decision] of Object.entries(approvals)) decisionEntry({ id, name: id }, decision);
  if (!isObject(answers)) throw misuse("`answers` must be an object of results by call id.");
  for (const [id, answer] of Object.entries(answers))
    if (!(answer instanceof Error) && attempt(() => JSON.stringify(answer, refuseEmptied)) === undefined)
      throw misuse(`The answer to call "${id}" must be JSON data or an Error, since Temporal stores it.`);
  const isForCalls = Object.keys({ ...approvals, ...answers }).length > 0;
  if (prompt !== undefined && notification !== undefined)
    throw misuse("A request takes a `prompt` or a `notification`, not both.");
  if (notification !== undefined && typeof notification !== "string") throw misuse("`notification` must be a string.");
  const words = notification ?? prompt;
  if (words === undefined ? promptId !== undefined || !isForCalls : !isPrompt(words))
    throw misuse(
      "A request needs a `prompt` or a `notification` that is not empty, or `approvals` or `answers` alone.",
    );
  if (words !== undefined && (typeof promptId !== "string" || !promptId || promptId.length > 1000))
    throw misuse("`promptId` must be a string of 1 to 1,000 characters.");
}

/** JSON would turn a Map, a Blob or the like into `{}`, and NaN into null. */
function refuseEmptied(_field: string, value: unknown): unknown {
  const isExotic = isObject(value) && Object.prototype.toString.call(value) !== "[object Object]";
  if (isExotic || (typeof value === "number" && !Number.isFinite(value))) throw new TypeError("It is not JSON data.");
  return value;
}

function checkSize(queued: QueuedRequest): void {
  if (Buffer.byteLength(JSON.stringify(queued) ?? "") > MAX_REQUEST_BYTES)
    throw misuse(`A request may have ${MAX_REQUEST_BYTES} bytes at most. Let a tool fetch a large document.`);
}
