import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileStore } from "fuseloop/node";
import { fakeApi, type FakeReply, type FakeScript } from "fuseloop/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { tempFolder } from "../support.js";

const ROOT = join(import.meta.dirname, "../..");
const STALLS: FakeReply = { text: "Once upon", fault: { type: "stall" } };
const save = (...notes: string[]): FakeReply => ({
  calls: notes.map((text) => ({ name: "saveNote", input: { text } })),
});

/** A store to start chats on. With a script they run `--live`, against a loopback fake. */
async function setUp(script?: FakeScript) {
  const folder = tempFolder();
  const api = fakeApi(script ?? []);
  const server = await api.listen();
  onTestFinished(async () => {
    await server.close();
    expect(api.rejections).toEqual([]);
  });
  const env = { HOME: folder, ANTHROPIC_BASE_URL: server.url, ANTHROPIC_API_KEY: "dummy-key" };
  const flags = ["--store", folder, ...(script ? ["--live"] : [])];
  const start = (...args: string[]) => startChat([...flags, ...args], env);
  const notesFile = join(folder, "notes.txt");
  return {
    api,
    start,
    store: fileStore(folder),
    pipe: (input: string, ...args: string[]) => start(...args).finish(input),
    notes: () => (existsSync(notesFile) ? readFileSync(notesFile, "utf8") : ""),
    sent: (index: number) => JSON.stringify(api.requests.at(index)?.messages),
  };
}

function startChat(args: string[], env: NodeJS.ProcessEnv) {
  const child = spawn(process.execPath, ["--import", "tsx", "examples/chat/main.ts", ...args], { cwd: ROOT, env });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  const exit = once(child, "close").then(([code, signal]) => ({ code: code ?? signal, ...output }));
  return {
    child,
    exit,
    async type(input: string, expected: string | RegExp): Promise<void> {
      child.stdin.write(input);
      await vi.waitFor(() => expect(output.stdout).toMatch(expected), { timeout: 20_000 });
    },
    /** Ends the input, and expects a clean exit. */
    async finish(input: string): Promise<string> {
      child.stdin.end(input);
      expect(await exit).toMatchObject({ code: 0, stderr: "" });
      return output.stdout;
    },
  };
}

describe("the chat", { timeout: 60_000 }, () => {
  test("runs offline and says so, even when there is a key", async () => {
    const { api, pipe, notes } = await setUp();
    const shown = await pipe("notes\n\nremember milk\ny\nremember eggs\nn\n/compact\nnotes");
    expect(shown).toMatch(/Model: scripted.*no notes yet.*saveNote: ok.*saveNote: denied.*compacted.*said: milk\n/s);
    expect([notes(), api.requests]).toEqual(["milk\n", []]);
  });

  test("shows the last three exchanges on a new start, and goes on", async () => {
    const { pipe, sent } = await setUp((_, { index }) => `Reply ${index}.`);
    await pipe("one\ntwo\nthree\nfour\n/quit\nunsent\n");
    expect(await pipe("five\n")).toMatch(/commands\.\nyou> two\nReply 1\..*Reply 3\..*you> five\nReply 4\./s);
    expect(sent(-1)).toMatch(/one.*Reply 0.*five/);
  });

  test("asks again after quitting in a pause, for each call in turn", async () => {
    const { pipe, notes } = await setUp([save("milk", "eggs"), "Done."]);
    expect(await pipe("Save both.\n/compact\n/quit\n")).toMatch(/"milk"}\nAllow\?.*Answer y or n first/s);
    expect(notes()).toBe("");
    expect(await pipe("n\n")).toMatch(/"milk"}\nAllow\? \[y\/n\] n\n.*"eggs"/s);
    expect(await pipe("Y\n")).toContain("Done.");
    expect(notes()).toBe("eggs\n");
  });

  test("takes a new message in a pause as a no", async () => {
    const { pipe, notes, sent } = await setUp([save("milk"), "Fine."]);
    expect(await pipe("Save it.\nyou had better not\n")).toMatch(/saveNote: denied.*Fine\./s);
    expect([notes(), sent(-1)]).toEqual(["", expect.stringContaining("you had better not")]);
  });

  test("stops a streaming reply on Ctrl-C, and quits on Ctrl-C at the prompt", async () => {
    const { start, pipe, sent } = await setUp([STALLS, "Short."]);
    const chat = start();
    await chat.type("A story.\n", "Once upon");
    chat.child.kill("SIGINT");
    await chat.type("", /You stopped the reply\.\nyou> $/);
    chat.child.kill("SIGINT");
    expect(await chat.exit).toMatchObject({ code: 0, stderr: "" });
    expect(await pipe("Shorter.\n")).toContain("you> Shorter.\nShort.");
    expect(sent(-1)).toMatch(/A story.*Shorter/);
  });

  test("reports a busy session, and finishes the turn once its writer is killed", async () => {
    const { start, pipe } = await setUp([STALLS, "The end."]);
    const first = start();
    await first.type("A story.\n", "Once upon");
    expect(await pipe("Hello?\n")).toMatch(/Hello\?\nError: Session "chat" is in use/);
    first.child.kill("SIGKILL");
    await first.exit;
    expect(await pipe("")).toMatch(/you> A story\.\n.*unfinished turn\)\nThe end\./);
  });

  test("asks again if the session was busy when the answer came", async () => {
    const { start, store, notes } = await setUp([save("milk"), "Done."]);
    const chat = start();
    await chat.type("Save it.\n", "Allow?");
    const writer = await store.backend.open("chat");
    await chat.type("y\n", /is in use.*Allow\?/s);
    await writer.close();
    await chat.finish("y\n");
    expect(notes()).toBe("milk\n");
  });

  test("reports an API error, and goes on", async () => {
    const { pipe } = await setUp([save("milk"), { error: { status: 401, message: "bad key" } }, "Back."]);
    expect(await pipe("Save it.\ny\nAgain.\n")).toMatch(/Error: .*bad key.*\nyou> Again\.\nBack\./s);
  });

  test("compacts with instructions", async () => {
    const { pipe, sent } = await setUp(["Old reply.", "Second.", "<summary>The gist.</summary>", "Third."]);
    expect(await pipe("one\ntwo\n/compact keep the dates\nthree\n")).toMatch(/compacted from \d+.*Third\./s);
    expect(sent(2)).toContain("keep the dates");
    expect(sent(3)).toContain("The gist.");
    expect(sent(3)).not.toContain("Old reply.");
  });

  test("forks from now or from a number that it showed, and leaves the original alone", async () => {
    const { pipe, sent, store } = await setUp(() => "Noted.");
    const seq = /\[#(\d+)\]/.exec(await pipe("apples\npears\n", "--session", "a/b"))?.[1];
    const original = await store.session("a/b").read();
    const shown = await pipe(`/fork now\nplums\n/fork early ${seq}\nfigs\n`, "--session", "a/b");
    expect(shown).toMatch(/npm run fuseloop -- view .* early\n$/);
    expect(sent(2)).toMatch(/apples.*pears.*plums/);
    expect(sent(3).match(/apples|pears|plums|figs/g)).toEqual(["apples", "figs"]);
    expect(await store.session("a/b").read()).toEqual(original);
  });

  test("explains commands that cannot work", async () => {
    const { pipe } = await setUp(["Hello."]);
    const shown = await pipe("/compact\n/fork x\nhi\n/fork\n/fork x y\n/fork x 99\n/fork chat\n/nope\n/help\n");
    expect(shown).toMatch(
      /nothing to compact.*no session "chat".*Usage: \/fork.*Usage: \/fork.*from 0 to \d.*already exists.*no command \/nope.*\/quit/s,
    );
  });

  test("strips control characters from replies, questions and history", async () => {
    const { pipe } = await setUp([
      { text: "a\u001B[2Jb\r", calls: [{ name: "saveNote", input: { text: "c\u009B\u202Ed" } }] },
    ]);
    for (const shown of [await pipe("hi\n"), await pipe("")]) {
      expect(shown).toContain('a[2Jb\nThe model wants to call saveNote {"text":"cd"}');
    }
  });

  test.each([
    ["--help", 0],
    ["--sesion", 2],
    ["--store=", 2],
  ])("answers %s with the usage", async (flag, exitCode) => {
    const { code, stdout, stderr } = await (await setUp()).start(flag).exit;
    expect([code, stdout + stderr]).toEqual([exitCode, expect.stringContaining("Usage: npm run chat")]);
  });
});

test("the model's question outlives the process, and the next line answers it", async () => {
  const { pipe } = await setUp();
  expect(await pipe("remember\n", "--session", "s")).toContain("The model asks: Remember what?");
  expect(await pipe("/compact\ny\n", "--session", "s")).toMatch(/Answer the question first[^]*The tool said: y/);
});
