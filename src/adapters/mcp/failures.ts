// Reads the errors of both versions of the SDK: did the server answer, and can the call have run?
import { messageOf } from "../../util/errors.js";
import { isObject } from "../../util/text.js";
import type { Link } from "./link.js";

export const CONNECTION_CLOSED = -32000;
const GAVE_UP = /^(?:MCP error -3200[01]: )+(?:Connection closed|Request timed out|Maximum total timeout exceeded)$/;
/** How version 2 fails when it cannot go on from an `input_required` answer. */
const UNFINISHED = ["CAPABILITY_NOT_SUPPORTED", "INPUT_REQUIRED_ROUNDS_EXCEEDED", "UNSUPPORTED_RESULT_TYPE"];
const CONNECT_FAILURES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** The request did not leave this process. */
export class NotSent extends Error {}

/** Words an error of version 2 as version 1 does, with its code, so that the model reads the same with either. */
function withCode(error: unknown): unknown {
  if (!isObject(error) || error.name !== "ProtocolError") return error;
  const { code, data } = error;
  return Object.assign(new Error(`MCP error ${String(code)}: ${messageOf(error)}`), { name: "McpError", code, data });
}

/** A server may use any code, so only the SDK's own words tell that a client, ours or a proxy's, gave up waiting. */
export const isServerError = (error: unknown): boolean =>
  isObject(error) && error.name === "McpError" && !GAVE_UP.test(String(error.message));

export const askedForInput = (error: unknown): boolean =>
  isObject(error) && UNFINISHED.includes(String(error.code)) && /input/.test(messageOf(error));

/** Puts what the link knows of its end, such as an exit status, in place of the SDK's "Connection closed". */
export function withCause(thrown: unknown, link: Link | undefined): unknown {
  const error = withCode(thrown);
  // `fetch` says only that it failed. The error stays the same object, since its kind tells whether a call was sent.
  if (error instanceof TypeError && isObject(error.cause))
    return Object.assign(error, { message: `${error.message}: ${messageOf(error.cause) || String(error.cause.code)}` });
  const why = isServerError(error) ? undefined : link?.whyEnded?.(error);
  return why ? new (error instanceof NotSent ? NotSent : Error)(why, { cause: error }) : error;
}

/** The HTTP status of a failed request, or 0. */
export function statusOf(error: unknown): number {
  if (!isObject(error) || error.name === "McpError" || error.name === "ProtocolError") return 0;
  const status = error.status ?? error.code;
  return typeof status === "number" ? status : 0;
}

/** The protocol says 404 for a session that has ended. Many servers answer 400 or 401, and say it in words. */
export function saysSessionEnded(error: unknown): boolean {
  const status = statusOf(error);
  const words = /session|not initialized|unsupported protocol version/i;
  return status === 404 || (status >= 400 && words.test(messageOf(error)));
}

function wasNotDelivered(error: unknown): boolean {
  if (error instanceof NotSent) return true;
  return error instanceof TypeError && isObject(error.cause) && CONNECT_FAILURES.includes(String(error.cause.code));
}

/** A 4xx status is a refusal, except for those by which a proxy says that it stopped waiting. */
export function wasNeverStarted(error: unknown): boolean {
  const status = statusOf(error);
  return wasNotDelivered(error) || (status >= 400 && status < 500 && status !== 408 && status !== 499);
}

/** Whether the request provably never ran, and a new connection may take it. */
export const needsNewConnection = (error: unknown): boolean =>
  wasNotDelivered(error) || (wasNeverStarted(error) && saysSessionEnded(error));
