// The three kinds of response: JSON, a refusal, and a stream of chunks as server-sent events.
import type { Chunk } from "./protocol.js";

/** Proxies close a connection that stays silent, as it does during a long call. */
const KEEP_ALIVE_MS = 15_000;

export const FAILED = "Something went wrong on the server.";

/** A request that is turned down, in words that the browser may see. */
export class Refusal extends Error {
  readonly response: Response;

  constructor(status: number, error: string, message: string, more?: object) {
    super(message);
    this.response = jsonResponse({ error, message, ...more }, status);
  }
}

export const invalid = (message: string): Refusal => new Refusal(400, "invalid", message);

export const outOfDate = (): Refusal =>
  new Refusal(409, "out_of_date", "This chat has changed. Load its history again.");

export const jsonResponse = (value: unknown, status = 200): Response =>
  Response.json(value, { status, headers: { "cache-control": "no-store" } });

/** `signal` tells the source that the browser has gone. */
export function streamResponse(
  source: (signal: AbortSignal) => AsyncGenerator<Chunk, void>,
  onError: (error: unknown) => void,
): Response {
  const gone = new AbortController();
  const chunks = source(gone.signal);
  const encoder = new TextEncoder();
  let keepAlive: ReturnType<typeof setTimeout> | undefined;
  let next: Promise<void> | undefined;
  let wake: (() => void) | undefined;
  const body = new ReadableStream<Uint8Array>({
    // Only a read sets the timer, and only once, so a stream that nobody reads keeps none.
    async pull(controller) {
      const send = (text: string): void => controller.enqueue(encoder.encode(`${text}\n\n`));
      async function sendNext(): Promise<void> {
        const { done, value } = await chunks.next().catch((error: unknown) => {
          onError(error);
          return { done: false, value: { type: "error", errorText: FAILED } };
        });
        clearTimeout(keepAlive);
        next = undefined;
        wake?.();
        if (gone.signal.aborted) return;
        send(`data: ${done ? "[DONE]" : JSON.stringify(value, withoutPrototypes)}`);
        if (done) controller.close();
      }
      next ??= sendNext().catch((error: unknown) => controller.error(error));
      await new Promise<void>((resolve) => {
        wake = resolve;
        keepAlive = setTimeout(() => (resolve(), send(": keep-alive")), KEEP_ALIVE_MS);
      });
    },
    cancel() {
      clearTimeout(keepAlive);
      gone.abort();
      chunks.return().catch(onError);
    },
  });
  const headers = {
    "content-type": "text/event-stream",
    "cache-control": "no-store, no-transform",
    "x-accel-buffering": "no",
    "x-vercel-ai-ui-message-stream": "v1",
  };
  return new Response(body, { headers });
}

/** The client's parser gives up on the whole stream if a tool's data has one of these keys. */
function withoutPrototypes(key: string, value: unknown): unknown {
  const isRefused = key === "__proto__" || (key === "constructor" && Object.hasOwn(Object(value), "prototype"));
  return isRefused ? undefined : value;
}
