import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { memoryStore, subagent } from "fuseloop";
import { workspace } from "fuseloop/node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Output } from "../../../src/node/workspace/output.js";
import { blocks, finish, gate, notices, ofType, play, start, tempFolder } from "../../support.js";
import { bash, call, isAlive, pidsIn, results } from "./support.js";

vi.setConfig({ testTimeout: 60_000 });
const SOON = { timeout: 30_000 };

async function work(script, directory = tempFolder(), options) {
  const played = await play([...script, "Done."], { plugins: [workspace(directory, options)] });
  return { ...played, results: results(played.events) };
}

/** A child, one that ignores SIGTERM, one with no environment, and on Linux a daemon that leaves its group. */
const FAMILY = [
  "sleep 100 & echo $! >> pids",
  "(trap '' TERM; exec sleep 100) & echo $! >> pids",
  "env -i sleep 100 & echo $! >> pids",
  ...(process.platform === "linux" ? ["(setsid sleep 100 >/dev/null 2>&1 & echo $! >> pids)"] : []),
].join("\n");

test.each([
  [[undefined], /path of a directory/],
  [["/no/such/place"], /is no directory/],
  [[".", { sandbox: true }], /no option "sandbox"/],
  [[".", { env: { PORT: 80 } }], /object of strings/],
  [[".", { wrap: "bwrap" }], /must be a function/],
])("workspace(...%j) is misuse", (args, message) => {
  expect(() => workspace(...args)).toThrow(message);
});

test.each([
  ["\x1b[1;31mred\x1b[0m \x1b]8;;file:a\x1b\\link\x1b]8;;\x07\x1b(B", "red link"],
  ["10%\r50%\r\x1b[K100%\r\nnext\r\n", "100% [2 earlier states of this line, each ended by CR, are left out]\nnext"],
  ["id,total\r1,10\r2,20\r", "id,total\n1,10\n2,20"],
  ["1,5%\r2,6%\r3,7%\r", "1,5%\n2,6%\n3,7%"],
  ["ann 5%\rbob 6%\rcy 7%\n", "ann 5%\nbob 6%\ncy 7%"],
  ["ab\bc\x85", "ab␈c\\x85"],
  ["-\x1b[1G\x1b[0Kdone", "-\ndone"],
  ["a\0b\x07 _\bc", "a␀b c"],
])("a command's output %j is plain text, however it is split", (printed, text) => {
  for (let cut = 0; cut < printed.length; cut++) {
    const output = new Output();
    for (const piece of [printed.slice(0, cut), printed.slice(cut)]) output.add(piece);
    expect(output.from(0)).toBe(text);
  }
});

describe("the file tools", () => {
  test("pass over the files of stores, links included", async () => {
    const log = `logs/s_${"0".repeat(32)}.jsonl`;
    const top = tempFolder({ [log]: "private", db: "private", "db-lock-0": "", "logs/mine": "" });
    symlinkSync(log, join(top, "link"));
    symlinkSync("db-wal", join(top, "dangling"));
    const { results } = await work(
      [
        call("grep", { pattern: "priv" }),
        call("glob", { pattern: "**/*" }),
        call("read", { file_path: "link" }),
        call("grep", { pattern: "priv", path: "link" }),
        call("edit", { file_path: "db", old_string: "private", new_string: "" }),
        call("write", { file_path: "dangling", content: "" }),
      ],
      top,
    );
    const refused = ["error", expect.stringContaining("belongs to the store")];
    expect(results).toEqual([["ok", "no matches"], ["ok", "logs/mine"], refused, refused, refused, refused]);
  });

  test("work with relative paths", async () => {
    const { results } = await work(
      [
        call("write", { file_path: "src/a.ts", content: "one\ntwo\n" }),
        call("edit", { file_path: "src/a.ts", old_string: "two", new_string: "three" }),
        call("glob", { pattern: "**/*.ts" }),
        call("grep", { pattern: "three", path: "src" }),
      ],
      tempFolder(),
    );
    expect(results.slice(2).map(([, text]) => text.trim())).toEqual(["src/a.ts", "src/a.ts:2:three"]);
  });

  test("are confined, links included", async () => {
    const top = tempFolder({ "outside.txt": "private", "project/a": "" });
    symlinkSync("../outside.txt", join(top, "project/link"));
    const { results } = await work(
      [
        call("read", { file_path: "../outside.txt" }),
        call("read", { file_path: "link" }),
        call("write", { file_path: "link", content: "" }),
      ],
      join(top, "project"),
    );
    expect(results.map(([outcome]) => outcome)).toEqual(["error", "error", "error"]);
    expect(readFileSync(join(top, "outside.txt"), "utf8")).toBe("private");
  });

  test("are read-only where they only read", () => {
    const readOnly = workspace(".").tools.flatMap((tool) => (tool.readOnly ? tool.name : []));
    expect(readOnly).toEqual(["read", "glob", "grep", "bash_output"]);
  });
});

describe("a command", () => {
  test.each([
    ["echo a; echo b >&2; echo c >/dev/stderr; echo d", "ok", "a\nb\nc\nd"],
    ["echo no; exit 3", "error", "no\n[exit code 3]"],
    ["printf '\\033]cut short'", "ok", "cut short"],
    ["cat", "ok", "(no output)"],
    ["printf '\\033[31mred\\033[0m\\0é'", "ok", "red␀é"],
    ["sleep 100 & echo left", "ok", "left"],
    ["echo gone; kill -9 $$", "error", "gone\n[exit code 137]"],
    ["kill -9 0", "error", "(no output)\n[exit code 137]"],
    ["-x", "error", expect.stringMatching(/-x: command not found\n\[exit code 127]/)],
    ["a\0b", "error", "A command cannot contain a NUL character."],
  ])("%j", async (command, outcome, content) => {
    expect((await work([bash(command)])).results).toEqual([[outcome, content]]);
  });

  test("that is too long says what to do", async () => {
    expect((await work([bash(`: ${"x".repeat(140_000)}`)])).results[0][1]).toMatch(/to a file first/);
  });

  test("starts in the workspace each time, and says if that is gone", async () => {
    const directory = tempFolder();
    const { results } = await work([bash("cd /"), bash('pwd; rmdir "$PWD"'), bash("true")], directory);
    expect(results.slice(1)).toEqual([
      ["ok", directory],
      ["error", expect.stringMatching(/could not start/)],
    ]);
  });

  test("inherits no secrets", async () => {
    vi.stubEnv("PLAIN_NAME", "dummy-secret");
    onTestFinished(() => void vi.unstubAllEnvs());
    const command = 'echo "${PLAIN_NAME-unset} $PORT ${HOME-unset} $PATH"';
    const { results } = await work([bash(command)], tempFolder(), { env: { PORT: "80", HOME: undefined } });
    expect(results).toEqual([["ok", `unset 80 unset ${process.env.PATH}`]]);
  });

  test("goes through `wrap`, and does not run if that fails", async () => {
    const directory = tempFolder();
    const wrapped = await work([bash("echo $BOX")], directory, { wrap: (argv) => ["env", "BOX=1", ...argv] });
    const broken = await work([bash("touch ran")], directory, { wrap: () => undefined });
    expect([...wrapped.results, ...broken.results]).toEqual([
      ["ok", "1"],
      ["error", expect.stringMatching(/must return a list/)],
    ]);
    expect(existsSync(join(directory, "ran"))).toBe(false);
  });

  test("streams its output, and keeps it when the run is aborted", async () => {
    const directory = tempFolder();
    const controller = new AbortController();
    const started = start([bash(`${FAMILY}\necho halfway; sleep 100`)], {
      plugins: [workspace(directory)],
      signal: controller.signal,
    });
    const finished = finish(started);
    for await (const event of started.run)
      if (event.type === "tool_progress" && event.data === "halfway\n") controller.abort();
    const { events, result } = await finished;
    expect(results(events)).toEqual([["unknown", expect.stringMatching(/^Outcome unknown.*printed:\nhalfway$/s)]]);
    expect(result.warnings).toEqual([]);
    await expect.poll(() => pidsIn(directory).filter(isAlive), SOON).toEqual([]);
  });

  test("is stopped at the model's timeout, with all that it started and nothing else", async () => {
    const directory = tempFolder();
    // The test itself lets the time run out, once the command is ready for it.
    const timeout_ms = 543_210;
    const timers = vi.spyOn(globalThis, "setTimeout");
    onTestFinished(() => timers.mockRestore());
    let alive;
    const script = [
      bash("sleep 100 & echo $! >> pids"),
      bash(`${FAMILY}\ntrap 'echo tidied' TERM; echo halfway; wait`, { timeout_ms }),
      "Done.",
    ];
    const started = start(script, {
      plugins: [workspace(directory)],
      hooks: { beforeStop: () => void (alive = pidsIn(directory).filter(isAlive)) },
    });
    const finished = finish(started);
    for await (const event of started.run)
      if (event.type === "tool_progress" && event.data === "halfway\n")
        timers.mock.calls.find(([, ms]) => ms === timeout_ms)[0]();
    const { events } = await finished;
    expect(results(events)[1]).toEqual(["unknown", expect.stringMatching(/after 543210 ms.*halfway\n.*tidied/s)]);
    expect(alive).toEqual(pidsIn(directory).slice(0, 1));
  });

  test("has a time limit in the loop that is longer than any that the model can ask for", () => {
    const { timeoutMs, input } = workspace(".").tools.find(({ name }) => name === "bash");
    expect(timeoutMs).toBeGreaterThan(input.properties.timeout_ms.maximum);
  });

  test("that prints without measure keeps its start and its end", async () => {
    const { results } = await work([bash("echo first; yes | head -c 20000000; echo last")]);
    expect(results[0][1]).toMatch(/^first\n.*last$/s);
    const output = new Output();
    for (const piece of ["a", "b", "c", "d"]) output.add(piece.repeat(400_000));
    expect(output.from(399_999).replace(/d+$/, ({ length }) => length)).toBe(
      "a\n[800000 characters were not kept]\n400000",
    );
    expect(output.from(output.length - 2)).toBe("dd");
  });
});

describe("a background command", () => {
  const until = (file) => `until [ -e ${file} ]; do sleep .05; done`;
  const background = (command, more) => bash(command, { run_in_background: true, ...more }, "toolu_server");
  const output = (wait_ms, more) => call("bash_output", { id: "toolu_server", wait_ms, ...more });

  test("tells the model of new output and of its end, and shows the output only in results", async () => {
    const step = (name) => bash(`touch ${name}; ${until(`${name}.done`)}; sleep 1`);
    const server = background(`${until("one")}; echo hit; touch one.done; ${until("two")}; touch two.done; exit 4`);
    const { events, result } = await work([server, step("one"), output(), step("two"), output()]);
    expect(results(events)[2][1]).toMatch(/^hit\n\[Background command toolu_server is running/);
    expect(results(events)[4][1]).toMatch(/^\(no new output\)\n.*exit code 4/);
    const told = blocks(result, "text").filter(({ text }) => text.includes("toolu_server"));
    expect(told.map(({ text }) => /printed something new|exit code 4/.exec(text)[0])).toEqual([
      "printed something new",
      "exit code 4",
    ]);
    expect(JSON.stringify(told)).not.toMatch(/\bhit\b/);
  });

  test("can be waited for and stopped", async () => {
    const directory = tempFolder();
    let alive;
    const script = [
      background(`${FAMILY}\n${until("go")}; echo ready; wait`),
      output(undefined, { until: "READY" }),
      call("bash_stop", { id: "toolu_server", description: "Stop it" }),
      "Done.",
    ];
    const hooks = {
      beforeTool: ({ name }) => void (name === "bash_output" && writeFileSync(join(directory, "go"), "")),
      beforeStop: () => void (alive = pidsIn(directory).filter(isAlive)),
    };
    const { events, api } = await play(script, { plugins: [workspace(directory)], hooks });
    expect(results(events).slice(1)).toEqual([
      ["ok", expect.stringMatching(/^ready\n/)],
      ["ok", expect.stringMatching(/was stopped/)],
    ]);
    expect([alive, api.requests.length]).toEqual([[], 4]);
  });

  test.each([{ wait_ms: 50_000 }, { timeout: 50_000 }, { block: true }])(
    "is waited for in one call: %j",
    async (how) => {
      const directory = tempFolder();
      const command = `${until("go")}; for n in 1 2 3; do echo $n; sleep .1; done`;
      const script = [background(command, { description: "Count" }), output(undefined, how), "Done."];
      const hooks = {
        beforeTool: ({ name }) => void (name === "bash_output" && writeFileSync(join(directory, "go"), "")),
      };
      const { events, result } = await play(script, { plugins: [workspace(directory)], hooks });
      expect(results(events)[1][1]).toMatch(/^1\n2\n3\n.*exit code 0/);
      expect([result.turns, notices(result).slice(1)]).toEqual([3, []]);
    },
  );

  test.each([
    ["is not announced once it is read", output(), []],
    ["earns a model that was answering another turn", "Done.", [expect.stringMatching(/exit code 0.*bash_output/)]],
  ])("that ends during a reply %s", async (_, reply, told) => {
    const directory = tempFolder();
    async function script(_request, { index }) {
      if (index !== 1) return index === 0 ? background(`${until("go")}; echo passed; touch over`) : "Done.";
      writeFileSync(join(directory, "go"), "");
      await vi.waitUntil(() => existsSync(join(directory, "over")), SOON);
      await new Promise((resolve) => setTimeout(resolve, 1000));
      return reply;
    }
    const { result } = await play(script, { plugins: [workspace(directory)] });
    expect([result.turns, notices(result).slice(1)]).toEqual([3, told]);
  });

  test("takes `timeout`, but not two limits that differ", async () => {
    const { results } = await work([bash("sleep 100", { timeout: 50 }), bash("true", { timeout: 5, timeout_ms: 6 })]);
    expect(results.map(([, text]) => text).join()).toMatch(/stopped after 50 ms.*not both/s);
  });

  test("honours a timeout, and reports a quick failure at once", async () => {
    const script = [background("sleep 100", { timeout_ms: 1500 }), output(30_000)];
    expect((await work(script)).results[1][1]).toMatch(/timeout had passed/);
    expect(JSON.stringify((await work([background("exit 2"), output(30_000)])).results)).toMatch(/exit code 2/);
  });

  test("ends with its run, and the next run is told once", async () => {
    const directory = tempFolder();
    const agent = { plugins: [workspace(directory)], session: memoryStore().session("chat") };
    await play([background(`${FAMILY}\ntouch up; wait`), bash(until("up")), "Done."], agent);
    expect(pidsIn(directory).filter(isAlive)).toEqual([]);
    const { result, events } = await play([output(), "Done."], agent);
    expect(notices(result).slice(1)).toEqual([expect.stringMatching(/no longer running: toolu_server/)]);
    expect(results(events)).toEqual([["error", expect.stringMatching(/earlier runs were stopped/)]]);
  });

  test("outlives the subagent that started it", async () => {
    const directory = tempFolder();
    const helper = subagent({ name: "helper", description: "Helps.", plugins: [workspace(directory)] });
    let alive;
    const script = [call("helper", { prompt: "Go." }), bash("sleep 100 & echo $! > pids"), "Started.", "Done."];
    await play(script, { tools: [helper], hooks: { beforeStop: () => void (alive = pidsIn(directory).map(isAlive)) } });
    expect(alive).toEqual([true]);
    await expect.poll(() => pidsIn(directory).filter(isAlive), SOON).toEqual([]);
  });

  test("belongs to one run, although the plugin serves two", async () => {
    const directory = tempFolder();
    const plugins = [workspace(directory)];
    const [waiting, mayEnd] = [gate(), gate()];
    const hooks = { beforeStop: () => (waiting.open(), mayEnd.opened) };
    const first = play([background("echo $$ > pids; touch up; sleep 100"), bash(until("up")), "Done."], {
      plugins,
      hooks,
    });
    await waiting.opened;
    const second = await play([bash("true"), call("bash_stop", { id: "toolu_server" }), "Done."], { plugins });
    expect(ofType(second.events, "tool_finished")[1].outcome).toBe("error");
    expect(pidsIn(directory).map(isAlive)).toEqual([true]);
    mayEnd.open();
    await first;
    expect(pidsIn(directory).map(isAlive)).toEqual([false]);
  });
});

test("an ESM bundle works, and nothing outlives it when it is killed", async () => {
  const directory = tempFolder();
  const contents = `
    import { runAgent } from "fuseloop";
    import { permissions, workspace } from "fuseloop/node";
    import { fakeApi } from "fuseloop/testing";
    const read = { name: "read", input: { file_path: "family.sh" } };
    const { client } = fakeApi([{ calls: [read, { name: "bash", input: { command: "bash family.sh" } }] }]);
    const plugins = [workspace("."), permissions({ allow: ["Bash(bash family.sh)"], deny: ["Read(*.pem)"] })];
    for await (const event of runAgent({ model: "claude-sonnet-5-6", prompt: "Go.", client, plugins }))
      if (event.type === "tool_progress" || (event.outcome ?? "ok") !== "ok") console.log(event.data ?? event.content);`;
  writeFileSync(join(directory, "family.sh"), `${FAMILY}\necho started; wait`);
  await build({
    stdin: { contents, sourcefile: "host.ts", resolveDir: import.meta.dirname },
    tsconfig: join(import.meta.dirname, "../../../tsconfig.json"),
    outfile: join(directory, "host.mjs"),
    bundle: true,
    format: "esm",
    platform: "node",
    external: ["fs-native-extensions"],
  });
  const env = { PATH: "/usr/bin:/bin" };
  const host = spawn(process.execPath, ["host.mjs"], { cwd: directory, env, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void host.kill("SIGKILL"));
  expect(String(await Promise.race([once(host.stdout, "data"), once(host, "close")]))).toMatch(/started/);
  expect(pidsIn(directory).every(isAlive)).toBe(true);
  host.kill("SIGKILL");
  await expect.poll(() => pidsIn(directory).filter(isAlive), SOON).toEqual([]);
});

test("a plugin that comes first still sees, and can redact, what an aborted command had printed", async () => {
  const redact = { hooks: { afterTool: ({ content }) => ({ content: content.replaceAll("hunter2", "***") }) } };
  const { run } = start([bash("echo hunter$((1+1)); sleep 30")], { plugins: [redact, workspace(tempFolder())] });
  for await (const event of run) if (event.type === "tool_progress") run.stop();
  const [{ content }] = blocks(await run, "tool_result");
  expect(content).toContain("It had printed:\n***");
});
