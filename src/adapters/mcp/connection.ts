// Keeps a link to an MCP server, and replaces it when the session has expired or the server has restarted.
import { setTimeout } from "node:timers/promises";
import type { Client } from "@modelcontextprotocol/client";
import { sanitizeError } from "../../guards/sanitize.js";
import { withTimeout } from "../../guards/stop.js";
import { needsNewConnection, NotSent } from "./failures.js";
import { httpLink } from "./http.js";
import { openLink, SETUP_MS, watchTools, type Link } from "./link.js";
import type { McpSource } from "./options.js";
import { loadClientSdk } from "./sdk.js";
import { programOf, stdioLink } from "./stdio.js";

/** The waits before the second and the third try of a request. */
const RETRY_DELAYS_MS = [100, 1000];
/** A server that keeps failing gets this many new connections within the window. An answered call resets the count. */
const MAX_RECONNECTS = 5;
const RECONNECT_WINDOW_MS = 60_000;

interface HeldLink extends Link {
  /** The requests in flight. A link that was replaced stays open until they have their answers. */
  users: number;
  broken: boolean;
}

export class Connection {
  /** Called when the server says that its tools have changed, and after a reconnect. */
  onToolsChanged = (): void => {};
  /** Whether a link was replaced since a caller last cleared this. */
  hasReconnected = false;
  readonly #source: McpSource;
  readonly #closed = new AbortController();
  readonly #links = new Set<Link>();
  #current: HeldLink | undefined;
  #opening: Promise<HeldLink> | undefined;
  #reconnectTimes: number[] = [];

  constructor(source: McpSource) {
    this.#source = source;
  }

  /** Names the server in errors, without its other arguments or a URL's path, which may hold secrets. */
  get label(): string {
    const source = this.#source;
    if ("command" in source) return programOf(source);
    return "url" in source ? new URL(source.url).origin : "the given client";
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  async open(signal: AbortSignal): Promise<HeldLink> {
    const link = await this.#connect(signal);
    const watching = new AbortController();
    const close = () => (watching.abort(), link.close().finally(() => this.#links.delete(held)));
    const held: HeldLink = { ...link, close, users: 0, broken: false };
    this.#links.add(held);
    await watchTools(link.client, () => this.onToolsChanged(), watching.signal);
    return (this.#current = held);
  }

  /** Runs `request` on a live link. It is repeated only after a failure which proves that the server never ran it. */
  async use<T>(signal: AbortSignal, request: (link: Link) => Promise<T>): Promise<T> {
    for (let tries = 0; ; tries++) {
      try {
        return await this.#useOnce(signal, request);
      } catch (error) {
        const delay = RETRY_DELAYS_MS[tries];
        if (delay === undefined || !needsNewConnection(error) || !this.#mayReconnect()) throw error;
        await setTimeout(delay, undefined, { signal });
      }
    }
  }

  /** The server has answered a call, so it is not in a crash loop. */
  markHealthy(): void {
    this.#reconnectTimes = [];
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#opening?.catch(() => {});
    await Promise.all([...this.#links].map((link) => link.close()));
  }

  async #connect(signal: AbortSignal): Promise<Link> {
    const source = this.#source;
    if ("client" in source) return { client: source.client as Client, close: async () => {} };
    const sdk = await loadClientSdk();
    const create = (client: Client) =>
      "url" in source ? httpLink(sdk, client, source) : stdioLink(sdk, client, source);
    return openLink(sdk, create, signal);
  }

  async #useOnce<T>(signal: AbortSignal, request: (link: Link) => Promise<T>): Promise<T> {
    const link = this.#liveLink() ?? (await this.#waitForNewLink(signal));
    link.users++;
    try {
      return await request(link);
    } catch (error) {
      if (needsNewConnection(error) && !("client" in this.#source)) link.broken = true;
      throw error;
    } finally {
      if (--link.users === 0 && link.broken) void link.close();
    }
  }

  #liveLink(): HeldLink | undefined {
    const link = this.#current;
    // A caller's own client stays usable after `close()`, because it stays open.
    if (this.closed.aborted && !("client" in this.#source)) return undefined;
    return link?.client.transport && !link.broken && !link.isExpired?.() ? link : undefined;
  }

  #mayReconnect(): boolean {
    this.#reconnectTimes = this.#reconnectTimes.filter((time) => Date.now() - time < RECONNECT_WINDOW_MS);
    return !this.closed.aborted && !("client" in this.#source) && this.#reconnectTimes.length < MAX_RECONNECTS;
  }

  /** Requests that overlap share one reconnect, which goes on if one of them is aborted. */
  async #waitForNewLink(signal: AbortSignal): Promise<HeldLink> {
    if (this.closed.aborted || "client" in this.#source) throw new NotSent("the connection is closed");
    if (!this.#opening && !this.#mayReconnect())
      throw new NotSent(`it has failed ${MAX_RECONNECTS} times in a row, and is left alone for up to a minute`);
    const opening = (this.#opening ??= this.#reconnect().finally(() => (this.#opening = undefined)));
    opening.catch(() => {});
    return withTimeout(signal, 2 * SETUP_MS, () => opening).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new NotSent(`could not reconnect: ${sanitizeError(error)}`, { cause: error });
    });
  }

  async #reconnect(): Promise<HeldLink> {
    const old = this.#current!;
    const isProcess = "command" in this.#source;
    old.broken = true;
    // The old process may hold a lock or a port that the new one needs.
    if (isProcess) await old.close();
    else if (old.users === 0) void old.close();
    // Each start of a process counts. Trying an address that is down costs nothing, and must not delay its return.
    if (isProcess) this.#reconnectTimes.push(Date.now());
    const link = await this.open(this.closed);
    if (!isProcess) this.#reconnectTimes.push(Date.now());
    this.hasReconnected = true;
    this.onToolsChanged();
    return link;
  }
}
