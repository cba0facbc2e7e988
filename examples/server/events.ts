// Events come from the store and not from the run, so every instance can serve them.
import { setTimeout as sleep } from "node:timers/promises";
import type { Entry, Store } from "fuseloop";
import type { LogError } from "./errors.js";
import { eventView } from "./view.js";

export const PAGE = 100;

export interface Following {
  store: Store;
  pollMs: number;
  keepAliveMs: number;
  /** Ends each stream once it has caught up. */
  closing: AbortSignal;
  logError: LogError;
}

/** Reads only when the socket wants more, so a reader that is slow or gone costs one page and no queries. */
export function eventStream(id: string, from: number, following: Following): ReadableStream<Uint8Array> {
  const { store, pollMs, keepAliveMs, closing, logError } = following;
  let isGone = false;

  async function nextChunk(): Promise<string | undefined> {
    for (let quietMs = 0; !isGone; quietMs += pollMs) {
      const isLastRead = closing.aborted;
      const page = await store.session(id).read({ from, limit: PAGE });
      from += page.length;
      if (page.length > 0) return page.map(frame).join("");
      if (isLastRead) break;
      if (quietMs >= keepAliveMs) return ": keep-alive\n\n";
      await sleep(pollMs);
    }
    return undefined;
  }

  return new ReadableStream(
    {
      async pull(controller) {
        // If the store fails, the stream ends, and the client comes back with its Last-Event-ID.
        const chunk = await nextChunk().catch((error: unknown) => void logError(error));
        if (chunk) controller.enqueue(Buffer.from(chunk));
        else if (!isGone) controller.close();
      },
      cancel: () => void (isGone = true),
    },
    { highWaterMark: 0 },
  );
}

/** JSON holds no line break, so no text can end a frame. */
const frame = (entry: Entry): string => `id: ${entry.seq}\ndata: ${JSON.stringify(eventView(entry))}\n\n`;
