import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { fakeApi } from "fuseloop/testing";
import { expect, onTestFinished, vi } from "vitest";
import { researchAgent } from "../../examples/server/agent.js";
import { scriptedModel } from "../../examples/server/scripted-model.js";
import { startServer } from "../../examples/server/server.js";

// @hono/node-server replaces these, and test files share their globals.
const NATIVE = { Request, Response };
const account = (tenant, user) => ({ tenant, user, token: `token-of-${user}-0123456789` });
export const ACCOUNTS = [account("a", "ann"), account("a", "bob"), account("a/b", "cat"), account("a%2Fb", "dan")];
export const QUESTION = "Why the winter delays?";
export const PUBLISH = "Publish a report on winter delays.";
export const hang = () => ({ hang: true });
export const eventually = (check) => vi.waitFor(check, { timeout: 25_000, interval: 20 });

/** An instance in this process, on a real socket. It acts as a client with the first account's token. */
export async function instance(store, { script = scriptedModel, deliver, ...options } = {}) {
  const [published, errors, api] = [[], [], fakeApi(script)];
  const agent = researchAgent(api.client, deliver ?? (async (report) => void published.push(report)));
  const logError = (error) => errors.push(error);
  const settings = { port: 0, pollMs: 10, graceMs: 0, ...options };
  const server = await startServer({ store, agent, accounts: ACCOUNTS, logError, ...settings });
  let closed;
  const close = () => (closed ??= server.close());
  onTestFinished(async () => {
    await close();
    Object.assign(globalThis, NATIVE);
    expect(api.rejections).toEqual([]);
  });
  return { ...clientOf(server.url), close, published, errors, api };
}

/** `main.ts` in a process of its own. */
export function spawnServer(args, env = {}) {
  const command = ["--import", "tsx", "examples/server/main.ts", "--port", "0", ...args];
  const child = spawn(process.execPath, command, { cwd: join(import.meta.dirname, "../.."), env });
  const exited = once(child, "close").then(([code]) => code);
  onTestFinished(async () => void (child.kill("SIGKILL"), await exited));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  return {
    exited,
    output: () => output,
    kill: (signal) => (child.kill(signal), exited),
    async client() {
      await eventually(() => expect(output).toMatch(/Listening on .+\n/));
      return clientOf(/Listening on (.+)/.exec(output)[1], /Token.*: (.+)/.exec(output)?.[1]);
    },
  };
}

export function clientOf(url, token = ACCOUNTS[0].token) {
  const send = (path, { headers, ...init } = {}) =>
    fetch(url + path, { ...init, headers: { authorization: `Bearer ${token}`, ...headers } });
  const call = async (path, init) => {
    const response = await send(path, init);
    return { status: response.status, body: await response.json() };
  };
  const post = (path, body, headers) => call(path, { method: "POST", body: JSON.stringify(body), headers });

  async function* events(id, { query = "", headers } = {}) {
    const { body } = await send(`/sessions/${id}/events${query}`, { headers });
    const frames = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
    for await (const frame of frames) {
      const event = JSON.parse(frame.data);
      expect(frame.id).toBe(String(event.seq));
      yield event;
    }
  }

  return {
    url,
    send,
    call,
    post,
    events,
    as: (name) => clientOf(url, ACCOUNTS.find(({ user }) => user === name).token),
    say: (id, text, key) => post(`/sessions/${id}/messages`, { text }, key ? { "idempotency-key": key } : {}),
    decide: (id, callId, verdict) => post(`/sessions/${id}/approvals/${callId}`, verdict),
    stop: (id) => post(`/sessions/${id}/stop`),
    resume: (id) => post(`/sessions/${id}/resume`),
    history: async (id) => (await call(`/sessions/${id}/history`)).body.events,
    /** Waits for the session to have this status. */
    reaches: (id, status) =>
      eventually(async () => {
        const { body } = await call(`/sessions/${id}`);
        expect(body.status).toBe(status);
        return body;
      }),
  };
}

/** Reads up to and including the first event of this type, and hangs up. */
export async function until(type, events) {
  const seen = [];
  for await (const event of events) if (seen.push(event) && event.type === type) break;
  return seen;
}
