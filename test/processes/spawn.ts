import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { gate, tempFolder } from "../support.js";

const LOCK_ADDON = "node_modules/fs-native-extensions";

/** Bundles the child once for a test file, which starts far faster than tsx. Returns the function that starts one. */
export function useChildren() {
  const folder = tempFolder({}, { removeAt: afterAll });
  beforeAll(async () => {
    await mkdir(join(folder, "node_modules"));
    await symlink(join(import.meta.dirname, "../..", LOCK_ADDON), join(folder, LOCK_ADDON), "junction");
    await build({
      entryPoints: [join(import.meta.dirname, "child.ts")],
      outfile: join(folder, "child.cjs"),
      tsconfig: join(import.meta.dirname, "../../tsconfig.json"),
      bundle: true,
      platform: "node",
      minify: true,
      // The child has no zod schema, so that is only more to parse.
      external: ["fs-native-extensions", "zod", "zod-to-json-schema"],
    });
  });
  return () => startChild(join(folder, "child.cjs"));
}

/** The child loads, and then waits for `run`. */
function startChild(path) {
  // Optimizing the HTTP parser of `fetch` would cost a short-lived process more than its work does.
  const child = spawn(process.execPath, ["--liftoff-only", path], { env: {} });
  const closed = once(child, "close");
  onTestFinished(async () => void (child.kill("SIGKILL"), await closed));

  const notes = [];
  const firsts = { ready: gate(), entry: gate(), busy: gate(), dying: gate(), result: gate() };
  onLine(child.stdout, (line) => {
    notes.push(JSON.parse(line));
    firsts[Object.keys(notes.at(-1))[0]].open();
  });
  let stderr = "";
  child.stderr.on("data", (data) => (stderr += data));
  const all = (key) => notes.flatMap((note) => note[key] ?? []);

  return {
    kill: (signal) => child.kill(signal),
    says: (key) => firsts[key].opened,
    async run(job) {
      child.stdin.end(JSON.stringify(job));
      const [code, signal] = await closed;
      if (code !== 0 && signal !== "SIGKILL") throw new Error(`The child failed (${signal ?? code}):\n${stderr}`);
      return {
        signal,
        entries: all("entry"),
        busy: all("busy").length,
        place: all("dying")[0],
        result: all("result")[0],
      };
    },
  };
}

/** Unlike `readline`, this drops a last line that a kill cut short. */
function onLine(stream, listener) {
  let rest = "";
  stream.setEncoding("utf8").on("data", (data) => {
    const lines = (rest + data).split("\n");
    rest = lines.pop();
    lines.forEach((line) => listener(line));
  });
}
