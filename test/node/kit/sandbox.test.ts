// Runs the recipe as docs/coding-agent.md shows it. It needs bubblewrap, and a kernel that lets it make namespaces.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { workspace } from "fuseloop/node";
import { fromMarkdown } from "mdast-util-from-markdown";
import { expect, onTestFinished, test } from "vitest";
import { play, tempFolder } from "../../support.js";
import { bash, results } from "./support.js";

const root = join(import.meta.dirname, "../../..");
const probe = spawnSync("bwrap", ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]);

async function recipe() {
  // Inside the checkout, so that it finds its packages.
  const folder = tempFolder({}, { parent: join(root, ".tools") });
  const { children } = fromMarkdown(readFileSync(join(root, "docs/coding-agent.md"), "utf8"));
  writeFileSync(join(folder, "sandbox.ts"), children.find(({ value }) => value?.startsWith("// sandbox.ts\n")).value);
  return (await import(join(folder, "sandbox.ts"))).sandboxedWorkspace;
}

test.skipIf(probe.status !== 0)("the sandbox keeps a command from what it can reach without one", async () => {
  const server = createServer((_request, response) => response.end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());

  async function tryAll(makeWorkspace) {
    const top = tempFolder({ "outside.txt": "mine", "project/a": "" });
    const script = [
      bash(`${process.execPath} -e 'fs.writeFileSync("a", "made")'`),
      bash("cat ../outside.txt"),
      bash(`echo > /dev/tcp/127.0.0.1/${server.address().port}`),
      bash(`test -d /proc/${process.pid}`),
      bash("echo changed > ../outside.txt"),
      bash("echo halfway; sleep 100", { timeout_ms: 3000 }),
      "Done.",
    ];
    const all = results((await play(script, { plugins: [makeWorkspace(join(top, "project"))] })).events);
    expect(all.at(-1)).toEqual(["unknown", expect.stringMatching(/halfway/)]);
    const read = (path) => readFileSync(join(top, path), "utf8").trim();
    return [...all.slice(1, 4).map(([outcome]) => outcome), read("project/a"), read("outside.txt")];
  }

  expect(await tryAll(workspace)).toEqual(["ok", "ok", "ok", "made", "changed"]);
  expect(await tryAll(await recipe())).toEqual(["error", "error", "error", "made", "mine"]);
});
