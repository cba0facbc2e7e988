import { readdirSync, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { expect, onTestFinished, vi } from "vitest";
import { fileName } from "../../../src/node/store/session-files.js";
import { entries } from "../../../src/testing/stores/probe.js";
import { tempFolder } from "../../support.js";

export { entries, entry } from "../../../src/testing/stores/probe.js";

export const jsonl = (list) => list.map((entry) => `${JSON.stringify(entry)}\n`).join("");
export const failure = (code, words) => ({ name: "AgentError", code, message: expect.stringContaining(words) });

/** A file store in a directory that does not exist yet. */
export function tempStore() {
  const parent = tempFolder();
  const root = join(parent, "sessions");
  const store = fileStore(root);
  async function write(id, written = entries(3)) {
    const writer = await store.backend.open(id);
    await writer.append(written).finally(() => writer.close());
    const base = join(root, fileName(id));
    return { session: store.session(id), log: `${base}.jsonl`, labels: `${base}.labels.json` };
  }
  const files = () =>
    Object.fromEntries(readdirSync(root).map((name) => [name, readFileSync(join(root, name), "hex")]));
  return { parent, root, store, write, files };
}

/** Puts `replacement(original, ...args)` in place of a method of every file handle. */
export async function interceptHandles(method, replacement) {
  const handle = await open(import.meta.filename);
  await handle.close();
  const prototype = Object.getPrototypeOf(handle);
  const original = prototype[method];
  const spy = vi.spyOn(prototype, method).mockImplementation(function (...args) {
    return replacement(original.bind(this), ...args);
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

export async function bytesReadBy(work) {
  let total = 0;
  const spy = await interceptHandles("read", async (read, ...args) => {
    const result = await read(...args);
    total += result.bytesRead;
    return result;
  });
  await work();
  spy.mockRestore();
  return total;
}
