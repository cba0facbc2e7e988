// One connection to an MCP server: the handshake, and what stdio, HTTP and a caller's own client share.
import { setTimeout } from "node:timers/promises";
import type { Client, ClientOptions, Transport } from "@modelcontextprotocol/client";
import { z } from "zod/v4";
import { withTimeout } from "../../guards/stop.js";
import { messageOf } from "../../util/errors.js";
import { withCause } from "./failures.js";
import type { ClientSdk } from "./sdk.js";

/** A client, and what its transport needs beyond the SDK. */
export interface Link {
  client: Client;
  close(): Promise<void>;
  /** Aborted when the calls now in flight are found to be lost, where the SDK would go on waiting. */
  lost?(): AbortSignal;
  /** Whether the server is known to have forgotten the session. */
  isExpired?(): boolean;
  /** What is known of why the server's process is gone, for a request that failed with `error`. */
  whyEnded?(error: unknown): string | undefined;
}

/** A link whose client is yet to be connected to its transport. */
export type NewLink = Link & { transport: Transport };

/** For the handshake, and for each page of tools. */
export const SETUP_MS = 60_000;

/** The SDK's own schemas would reject a whole result over one odd part. */
export const ANY_RESULT = z.looseObject({});

const CLIENT_INFO = { name: "fuseloop", version: "1" };
/** Some older servers never answer a request that they do not know. */
const PROBE_MS = 3000;
const MAX_LISTEN_DELAY_MS = 60_000;

/** Connects in the newest protocol that the server and the SDK share. A handshake that is cut short leaves no process. */
export function openLink(sdk: ClientSdk, create: (client: Client) => NewLink, parent: AbortSignal): Promise<Link> {
  const created: Link[] = [];
  return withTimeout(parent, SETUP_MS, ({ signal }) => {
    async function attempt(versionNegotiation: ClientOptions["versionNegotiation"]): Promise<Link> {
      signal.throwIfAborted();
      const link = create(new sdk.Client(CLIENT_INFO, { versionNegotiation }));
      created.push(link);
      try {
        await link.client.connect(link.transport, { signal });
        return link;
      } catch (error) {
        await link.close();
        throw error;
      }
    }
    if (sdk.version === 1) return attempt(undefined);
    return (
      attempt({ mode: "auto", probe: { timeoutMs: PROBE_MS } })
        // Other older servers exit, or answer 500, when they are asked for their versions.
        .catch(() => attempt({ mode: "legacy" }))
        .catch((error: unknown) => {
          // The server has only the newer protocol, and was too slow for the first probe.
          if (/unsupported protocol version/i.test(messageOf(error))) return attempt({ mode: "auto" });
          throw error;
        })
    );
  }).catch(async (error: unknown) => {
    await Promise.all(created.map((link) => link.close()));
    throw withCause(error, created.at(-1));
  });
}

/** Whether the client speaks the protocol of 2026-07-28 or later. Version 1 of the SDK lacks the method. */
export const isModern = (client: Client): boolean => client.getProtocolEra?.() === "modern";

/** Calls `onChange` whenever the server's tools may have changed, until `signal` aborts. */
export async function watchTools(client: Client, onChange: () => void, signal: AbortSignal): Promise<void> {
  // The fallback handler leaves alone whatever handlers a caller has set on their own client.
  const previous = client.fallbackNotificationHandler;
  client.fallbackNotificationHandler = async (notification) => {
    if (notification.method === "notifications/tools/list_changed" && !signal.aborted) onChange();
    await previous?.(notification);
  };
  if (!isModern(client) || !client.getServerCapabilities()?.tools?.listChanged) return;

  // The newer protocol sends changes only to a subscriber, and a proxy or a restart can end the subscription.
  const listen = () => client.listen({ toolsListChanged: true }, { signal, timeout: PROBE_MS }).catch(() => undefined);
  let subscription = await listen();
  void (async () => {
    for (let delay = 250; client.transport; delay = Math.min(delay * 2, MAX_LISTEN_DELAY_MS)) {
      await subscription?.closed;
      await setTimeout(delay, undefined, { signal, ref: false });
      subscription = await listen();
      if (subscription) onChange();
    }
  })().catch(() => {});
}
