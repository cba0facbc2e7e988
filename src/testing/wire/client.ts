// Makes SDK clients that have a dummy key and talk to a request handler.
import { setImmediate } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { type Fields, isObject, parseJson } from "./json.js";

export interface Incoming {
  path: string;
  body: string;
  /** The `anthropic-beta` and `anthropic-version` headers. No other is ever looked at. */
  betas: string | undefined;
  version?: string;
  signal: AbortSignal;
}

export type Handler = (incoming: Incoming) => Promise<Response>;

/** The request as its sender wrote it, or undefined if the body is no JSON object. */
export function paramsOf({ body, betas }: Incoming): Fields | undefined {
  const params = parseJson(body);
  if (!isObject(params)) return undefined;
  return betas ? { ...params, betas: betas.split(",").map((beta) => beta.trim()) } : params;
}

/** Every credential is given, so that the SDK looks for none in the environment. */
export function dummyClient(baseURL: string, fetch?: typeof globalThis.fetch): Anthropic {
  return new Anthropic({ apiKey: "dummy-key", authToken: null, webhookKey: null, baseURL, fetch, maxRetries: 0 });
}

/** A real SDK client whose fetch is a function call. */
export function inProcessClient(handle: Handler): Anthropic {
  return dummyClient("http://fuseloop.invalid", async (url, init = {}) => {
    const signal = init.signal ?? new AbortController().signal;
    // A real request gives the event loop a turn. Without one, a busy agent would starve its own timers.
    await setImmediate();
    signal.throwIfAborted();
    const headers = new Headers(init.headers);
    const [betas, version] = ["anthropic-beta", "anthropic-version"].map((name) => headers.get(name) ?? undefined);
    return handle({ path: new URL(String(url)).pathname, body: String(init.body ?? ""), betas, version, signal });
  });
}
