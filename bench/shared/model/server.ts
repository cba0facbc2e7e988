// The scripted Messages API. It lives in the process that starts the measured ones, which otherwise only waits.
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { listening } from "./listen.js";
import { streamReply } from "./reply.js";
import { WARM_UP, type Script } from "./script.js";
import { runOf, verify, type Body } from "./verify.js";

export interface Traffic {
  /** Request bodies, less the warm-up. */
  uploadMB: number;
  /** From the start of the first reply to the arrival of the last request. */
  spanMs: number;
}

/** Serves `script` while `client` runs. Throws unless the client did every turn of every run, as scripted. */
export async function serving<T>(
  script: Script,
  threads: boolean,
  client: (baseURL: string) => Promise<T>,
): Promise<T & Traffic> {
  const warmUp: Script = { ...script, turns: 2, toolMs: [0], streamMs: 0 };
  const turnsDone = new Map<number, number>();
  const arrivals: number[] = [];
  let bytes = 0;
  let fault: unknown;

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const raw = Buffer.concat(await request.toArray());
    const body = JSON.parse(raw.toString()) as Body;
    const run = runOf(body);
    const turn = turnsDone.get(run) ?? 0;
    const played = run === WARM_UP ? warmUp : script;
    verify(body, { run, turn, threads, callsATurn: played.toolMs.length });
    turnsDone.set(run, turn + 1);
    if (run !== WARM_UP) {
      bytes += raw.length;
      arrivals.push(performance.now());
    }
    await streamReply(response, played, run, turn);
  }

  const listener: RequestListener = (request, response) => {
    answer(request, response).catch((error: unknown) => {
      fault ??= error;
      if (!response.headersSent) response.writeHead(400, { "content-type": "application/json" });
      response.end(JSON.stringify({ type: "error", error: { type: "invalid_request_error", message: String(error) } }));
    });
  };

  try {
    const result = await listening(listener, client);
    if (fault) throw fault;
    for (let run = 1; run <= script.runs; run++) {
      const done = turnsDone.get(run) ?? 0;
      if (done !== script.turns) throw new Error(`Run ${run} made ${done} of ${script.turns} requests.`);
    }
    return { ...result, uploadMB: bytes / 1e6, spanMs: arrivals.at(-1)! - arrivals[0]! };
  } catch (error) {
    throw fault ?? error;
  }
}
