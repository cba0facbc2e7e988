// Talks to an MCP server that runs as a child process.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import type { Client, JSONRPCMessage, ReadBuffer, Transport } from "@modelcontextprotocol/client";
import { sanitizeError } from "../../guards/sanitize.js";
import { messageOf, misuse } from "../../util/errors.js";
import { NotSent } from "./failures.js";
import type { NewLink } from "./link.js";
import type { StdioSource } from "./options.js";
import { ProcessTree } from "./process-tree.js";
import type { ClientSdk } from "./sdk.js";

/** How long the last output of a server that has ended may take to arrive. */
const DRAIN_MS = 200;
/** More of stderr is kept than is shown, since most of a crash report is a stack, which is taken out. */
const STDERR_CHARS = { kept: 7000, shown: 1000 };
/** A shorter value of `env` is a setting rather than a secret. */
const MIN_SECRET_CHARS = 8;

/** The command, and the script or package that it runs, since "node" or "npx" alone names no server. */
export function programOf({ command, args = [] }: StdioSource): string {
  const first = String(args.find((arg) => !["-y", "--yes", "-m", "-jar", "run"].includes(arg)) ?? "");
  if (/^[^-][^=?\n]*\.(?:[cm]?[jt]s|py|rb|sh|jar)$/.test(first)) return `${command} ${basename(first)}`;
  const isPackage = /\b(?:npx|bunx|uvx|python3?)$/.test(command) && /^[@\w][\w@./-]*$/.test(first);
  return isPackage ? `${command} ${first}` : command;
}

export function stdioLink(sdk: ClientSdk, client: Client, source: StdioSource): NewLink {
  // Node would report that the command is missing.
  if (source.cwd && !existsSync(source.cwd))
    throw misuse(`connectMcp: \`cwd\` is ${source.cwd}, which does not exist.`);
  const transport = new ChildTransport(sdk, source);
  return { client, transport, close: () => transport.close(), whyEnded: (error) => transport.whyEnded(error) };
}

/** The SDK's transport signals only the process that it started, and does not tell whether a write failed. */
class ChildTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Version 2 of the SDK knows a stdio transport by this field and `pid`. */
  readonly stderr = null;
  readonly #source: StdioSource;
  readonly #buffer: ReadBuffer;
  #tree: ProcessTree | undefined;
  #drained: Promise<unknown> | undefined;
  #closing: Promise<void> | undefined;
  readonly #secrets: string[];
  #stderr = "";
  /** Why the process ended, unless we asked it to. */
  #failure: string | undefined;
  #hasSpoken = false;
  #stoppedReading = false;

  constructor(sdk: ClientSdk, source: StdioSource) {
    // The SDK has a short list of harmless variables, and Node leaves out those that are undefined.
    this.#source = { ...source, env: { ...sdk.getDefaultEnvironment(), ...source.env } };
    this.#buffer = new sdk.ReadBuffer();
    this.#secrets = Object.values(source.env ?? {})
      .map(String)
      .filter((value) => value.length >= MIN_SECRET_CHARS && value !== "undefined");
  }

  get pid(): number | undefined {
    return this.#tree?.child.pid;
  }

  async start(): Promise<void> {
    if (this.#closing) throw new NotSent("the connection is closed");
    const { command, args = [], env, cwd, stderr = "inherit" } = this.#source;
    const { child } = (this.#tree = new ProcessTree(command, args, { env, cwd, stdio: "pipe" }));
    for (const emitter of [child, child.stdin, child.stdout, child.stderr])
      emitter?.on("error", (error: Error) => this.onerror?.(error));
    child.stdout?.on("data", (chunk: Buffer) => this.#read(chunk));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      if (stderr === "inherit") process.stderr.write(text);
      this.#stderr = lastWords(this.#stderr + text, STDERR_CHARS.kept);
    });
    child.on("exit", (status, signal) => {
      if (!this.#closing || (this.#stoppedReading && !signal))
        this.#failure ??= signal ? `it was ended by ${signal}` : `it exited with status ${status}`;
      void this.close();
    });
    this.#drained = new Promise((resolve) => child.on("close", resolve));
    await once(child, "spawn").catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") this.#failure = "the program was not found (ENOENT)";
      throw error;
    });
  }

  whyEnded(error: unknown): string | undefined {
    if (!this.#failure && this.#hasSpoken) return undefined;
    const why = this.#failure ?? messageOf(error);
    const plain = stripVTControlCharacters(this.#stderr).replace(/[^\P{Cc}\n\t]/gu, "");
    const text = this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), plain);
    if (!text.trim()) return this.#failure;
    const whole = sanitizeError(text);
    const end = whole.length <= STDERR_CHARS.shown ? whole : sanitizeError(lastWords(text, STDERR_CHARS.shown));
    return `${why}. Its stderr ends:\n${end}`;
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      const input = this.#tree?.child.stdin;
      if (!input || this.#closing) return reject(new NotSent("the server has exited"));
      input.write(`${JSON.stringify(message)}\n`, (error) => {
        if (!error) return resolve();
        this.#stoppedReading = true;
        reject(new NotSent(`the server has exited: ${messageOf(error)}`));
      });
    });
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#stop());
  }

  async #stop(): Promise<void> {
    await this.#tree?.end();
    await Promise.race([this.#drained, setTimeout(DRAIN_MS)]);
    // A process that got away may hold the pipe open, which would keep ours from exiting.
    this.#tree?.child.stdout?.destroy();
    this.#tree?.child.stderr?.destroy();
    this.onclose?.();
  }

  #read(chunk: Buffer): void {
    try {
      this.#buffer.append(chunk);
    } catch (error) {
      // The message is over the SDK's limit, and its call would wait in vain.
      this.#failure ??= `it sent a message that is too large (${messageOf(error)})`;
      return void this.close();
    }
    for (;;) {
      try {
        const message = this.#buffer.readMessage();
        if (!message) return;
        this.#hasSpoken = true;
        this.onmessage?.(message);
      } catch (error) {
        // Some servers log to their output. Such a line is passed over.
        this.onerror?.(error as Error);
      }
    }
  }
}

/** Starts at a line if there is one, since half a secret, or a value without its name, would match no pattern. */
const lastWords = (text: string, chars: number): string =>
  text.length <= chars ? text : text.slice(-chars).replace(/^(?:.*\n(?=\s*\S)|\S*)/, "");
