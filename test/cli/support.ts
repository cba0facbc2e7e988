import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import { fileStore } from "fuseloop/node";
import { runCli } from "../../src/cli/run.js";
import { start, tempFolder } from "../support.js";

export const CONTROLS = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/u;
export const ONE_LINE = /^fuseloop: .+\n$/;

/** Runs the command in this process. */
export async function command(...args) {
  const seen = { stdout: "", stderr: "" };
  const into = (name) => new Writable({ write: (chunk, _, done) => done(void (seen[name] += chunk)) });
  const code = await runCli(args, { stdout: into("stdout"), stderr: into("stderr") });
  return { code, ...seen };
}

export function newStore() {
  const folder = tempFolder();
  const dir = join(folder, ".fuseloop");
  const store = fileStore(dir);
  const cli = (...args) => command("--store", dir, ...args);
  const fileOf = (id, suffix = ".jsonl") =>
    join(
      dir,
      readdirSync(dir).find((name) => name.startsWith(`${id}_`) && name.endsWith(suffix)),
    );
  return {
    folder,
    dir,
    store,
    cli,
    fileOf,
    json: async (...args) => JSON.parse((await cli("--json", ...args)).stdout),
    add: (id, script = ["Hi."], options = {}) => start(script, { session: store.session(id), ...options }).run,
    /** Every file of the store, with its content. */
    files: () => Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")])),
    /** Replaces the line of an entry, counted from the end if negative. */
    damage(id, seq, change = () => "{oops") {
      const lines = readFileSync(fileOf(id), "utf8").trimEnd().split("\n");
      writeFileSync(fileOf(id), `${lines.with(seq, change(lines.at(seq))).join("\n")}\n`);
    },
  };
}
