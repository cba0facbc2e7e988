// Builds HTTP responses like the API's: errors, and streamed bodies.
import { onAbort } from "../../util/signals.js";

/** Makes a body piece by piece. `signal` fires when the reader has gone. */
export type BodySource = (signal: AbortSignal) => AsyncGenerator<string>;

export interface ApiFailure {
  status: number;
  /** The error type; by default the one that the API sends with this status. */
  type?: string;
  message?: string;
  /** Sent as `details.error_code`. */
  code?: string;
  headers?: Record<string, string>;
}

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  504: "timeout_error",
  529: "overloaded_error",
};

export function errorBody({ status, type, message, code }: ApiFailure): { type: "error"; error: object } {
  const kind = type ?? ERROR_TYPES[status] ?? (status >= 500 ? "api_error" : "invalid_request_error");
  const text = message ?? (status === 529 ? "Overloaded" : `Scripted ${kind}`);
  return { type: "error", error: { type: kind, message: text, ...(code && { details: { error_code: code } }) } };
}

export function errorResponse(failure: ApiFailure): Response {
  return Response.json(errorBody(failure), { status: failure.status, headers: failure.headers });
}

/** An error that no client should retry. */
export function nonRetryableError(message: string, status = 400, code?: string): Response {
  return errorResponse({ status, message, code, headers: { "x-should-retry": "false" } });
}

/** A 200 whose body fails with the abort, as that of a real fetch does. */
export function streamedResponse(source: BodySource, signal: AbortSignal, type = "text/event-stream"): Response {
  const disconnected = new AbortController();
  const stop = (): void => disconnected.abort(signal.reason);
  signal.throwIfAborted();
  const release = onAbort(signal, stop);
  const pieces = source(disconnected.signal);

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    disconnected.signal.throwIfAborted();
    const piece = await pieces.next();
    if (!piece.done) return controller.enqueue(Buffer.from(piece.value));
    release();
    controller.close();
  }
  function cancel(): void {
    release();
    stop();
  }
  // No read-ahead: an error empties the queue, and would take with it what was sent before the break.
  const body = new ReadableStream<Uint8Array>({ pull, cancel }, { highWaterMark: 0 });
  return new Response(body, { headers: { "content-type": type } });
}

/** What fetch throws when the socket drops in mid-body. */
export function connectionCut(): TypeError {
  return new TypeError("terminated", { cause: new Error("other side closed") });
}
