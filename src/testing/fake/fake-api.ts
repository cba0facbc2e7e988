// `fakeApi()`: a scripted Messages API for tests.
import { messageOf, misuse } from "../../util/errors.js";
import { ANY, checkShape, isFunction, shape } from "../../util/shapes.js";
import { abortable } from "../../util/signals.js";
import { assemble, parseSse } from "../wire/assemble.js";
import type { WireMessage } from "../wire/blocks.js";
import { inProcessClient, paramsOf, type Incoming } from "../wire/client.js";
import type { Fields } from "../wire/json.js";
import { isKeepAlive, keptAlive } from "../wire/keep-alive.js";
import { errorResponse, nonRetryableError } from "../wire/responses.js";
import { listen } from "../wire/server.js";
import { pause, untilAborted } from "../wire/waiting.js";
import { prefixesOf, PromptCache, totalTokens } from "./cache.js";
import { RequestChecker, type AcceptedRequest } from "./check-request.js";
import { Composer } from "./compose.js";
import { deliverStream, deliverWhole } from "./deliver.js";
import { createMeter } from "./meter.js";
import { InvalidRequest, parseRequest, rejectRequest } from "./request.js";
import { replyFrom } from "./script.js";
import { Threads } from "./threads.js";
import type { FakeApi, FakeApiOptions, FakeRequest, FakeScript } from "./types.js";

const OPTIONS = { window: ANY, countTokens: ANY, thinkingBinding: ANY, minCacheTokens: ANY, keepRequests: ANY };
const CLOCK = shape("a function that returns milliseconds", isFunction);

/**
 * A Messages API that plays a script, and refuses the requests that the real one would refuse.
 *
 * @example
 * ```ts
 * const api = fakeApi([{ calls: [{ name: "stock", input: { item: "bolt" } }] }, "Yes, we have 12."]);
 * const result = await runAgent({ ...agent, client: api.client, prompt: "Can we ship 10 bolts?" });
 * assert.equal(result.text, "Yes, we have 12.");
 * ```
 */
export function fakeApi(script: FakeScript, options: FakeApiOptions = {}): FakeApi {
  if (typeof script !== "function" && !Array.isArray(script)) {
    throw misuse("fakeApi: the script must be a list of replies or a function of the request.");
  }
  checkShape("fakeApi", options, { ...OPTIONS, now: CLOCK });
  // `Date` is looked up at each request, since a test may install its fake timers later.
  const { now = () => Date.now() } = options;
  const requests: FakeRequest[] = [];
  const keepAlives: FakeRequest[] = [];
  const rejections: string[] = [];
  const meter = createMeter(options.countTokens);
  const checker = new RequestChecker(options, meter);
  const cache = new PromptCache(options.minCacheTokens);
  const composer = new Composer(meter, cache);
  const threads = new Threads();
  let played = 0;

  async function handle(incoming: Incoming): Promise<Response> {
    const counting = incoming.path === "/v1/messages/count_tokens";
    if (!counting && incoming.path !== "/v1/messages")
      return nonRetryableError(`fakeApi does not serve ${incoming.path}`, 404);
    try {
      const params = paramsOf(incoming) ?? rejectRequest("The request body is not valid JSON");
      if (counting) return Response.json({ input_tokens: totalTokens(prefixesOf(parseRequest(params), meter)) });
      if (options.keepRequests ?? true) (isKeepAlive(params) ? keepAlives : requests).push(asRequest(params));
      const accepted = checker.accept(threads.expand(params), incoming);
      if (!isKeepAlive(params)) return answer(accepted, incoming.signal);
      return keptAlive(params.model, { ...cache.bill(accepted.prefixes, now()), output_tokens: params.max_tokens });
    } catch (error) {
      if (!(error instanceof InvalidRequest))
        return nonRetryableError(`fakeApi could not read the request: ${messageOf(error)}`);
      rejections.push(error.message);
      return nonRetryableError(error.message, error.failure.status, error.failure.code);
    }
  }

  async function answer(accepted: AcceptedRequest, signal: AbortSignal): Promise<Response> {
    const index = played++;
    try {
      return await play(accepted, index, signal);
    } catch (error) {
      signal.throwIfAborted();
      return nonRetryableError(`fakeApi has no reply to request ${index + 1}: ${messageOf(error)}`);
    }
  }

  async function play(accepted: AcceptedRequest, index: number, signal: AbortSignal): Promise<Response> {
    const startedAt = now();
    const request = asRequest(accepted.request.params);
    const reply = await abortable(signal, () => replyFrom(script, request, index));
    if ("error" in reply) return errorResponse(reply.error);
    if ("hang" in reply) return untilAborted(signal);
    if ("sse" in reply) {
      remember(accepted, assemble(parseSse(reply.sse)).message);
      return new Response(reply.sse, { headers: { "content-type": "text/event-stream" } });
    }
    const composed = composer.compose(reply, accepted, startedAt);
    remember(accepted, composed.message);
    await pause(reply.pace?.headersMs ?? 0, signal);
    return (request.stream ? deliverStream : deliverWhole)(composed, reply, signal);
  }

  function remember({ request }: AcceptedRequest, reply: WireMessage): void {
    checker.remember(reply);
    threads.keep(request.params, reply);
  }

  return { client: inProcessClient(handle), requests, keepAlives, rejections, listen: () => listen(handle) };
}

function asRequest(params: Fields): FakeRequest {
  return params as unknown as FakeRequest;
}
