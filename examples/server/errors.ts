import { AgentError } from "fuseloop";
import type { ContentfulStatusCode } from "hono/utils/http-status";

/** Where the operator hears of what clients are not told. */
export type LogError = (error: unknown) => void;

/** The only kind of error whose words reach a client. */
export class Refusal extends Error {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function toRefusal(error: unknown, logError: LogError): Refusal {
  if (error instanceof Refusal) return error;
  logError(error);
  return error instanceof AgentError && error.code === "store"
    ? new Refusal(503, "unavailable", "The store is out of reach. Try again.")
    : new Refusal(500, "internal", "The server failed. Its log has the cause.");
}
