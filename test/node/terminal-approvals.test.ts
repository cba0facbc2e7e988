import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { permissions, terminalApprovals, workspace } from "fuseloop/node";
import { expect, test, vi } from "vitest";
import { play, tempFolder } from "../support.js";
import { bash, call, results } from "./kit/support.js";

vi.setConfig({ testTimeout: 30_000 });

/** Each answer is typed, or called, when a prompt appears. */
function terminal(...answers) {
  const [input, output] = [0, 1].map(() => Object.assign(new PassThrough(), { isTTY: true }));
  const self = { input, output, screen: "" };
  output.setEncoding("utf8").on("data", (text) => {
    self.screen += text;
    const answer = text === "Allow? " && answers.shift();
    if (answer) setImmediate(() => (typeof answer === "string" ? input.write(answer) : answer(input)));
  });
  return self;
}

async function ask({ input, output }, script, files = {}, more = {}) {
  const plugins = [workspace(tempFolder(files)), permissions()];
  const played = await play([...script, "Done."], {
    plugins,
    onApproval: terminalApprovals({ input, output }),
    ...more,
  });
  return { ...played, results: results(played.events) };
}

test("shows a whole command and why it asks, spells out control characters, and passes on a reason", async () => {
  const tty = terminal("\r", "use make\r");
  const long = "x".repeat(5000);
  const { results } = await ask(tty, [bash(`touch a\x1b[2K\r\u202e\ntouch ${long}`, { description: "Tidy" })]);
  expect(tty.screen).toContain(`description: "Tidy"\n  $ touch a\\u{1b}[2K␍\\u{202e}\n  > touch ${long}\n`);
  expect(tty.screen).toMatch(/x\n  \S.*\ny: yes/);
  expect(results).toEqual([["denied", expect.stringContaining("use make")]]);
});

test("shows a diff of an edit, and of a write against the file", async () => {
  const tty = terminal("n\r", "n\r");
  const edit = call("edit", { file_path: "a", old_string: "one\ntwo", new_string: "one\n2", replace_all: true });
  await ask(tty, [edit, call("write", { file_path: "a", content: "1\ntwo\n" })], { a: "one\ntwo\n" });
  expect(tty.screen).toContain("? edit a\n  replace_all: true\n   one\n  -two\n  +2\n");
  expect(tty.screen).toContain("? write a\n  @ line 1\n  -one\n  +1\n   two\n");
});

test("always covers a prefix or a file, and nothing else", async () => {
  const tty = terminal("a\r", "a\r", "n\r", "n\r");
  const write = (file_path, content) => call("write", { file_path, content });
  const script = [bash("mkdir a"), bash("mkdir b"), write("c", "1"), write("c", "2"), write("d", ""), bash("touch e")];
  const { results } = await ask(tty, script);
  expect(results.map(([outcome]) => outcome)).toEqual(["ok", "ok", "ok", "ok", "denied", "denied"]);
  expect(tty.screen).toContain("always for `mkdir ...`");
});

test("keys typed ahead, or after an answer, approve nothing", async () => {
  const tty = terminal("n\ry\r", "\r", "n\r");
  tty.input.write("y\ry");
  const { results } = await ask(tty, [bash("touch a"), bash("touch b")]);
  expect(results.map(([outcome]) => outcome)).toEqual(["denied", "denied"]);
});

test("the program's own readline gets no answer, and works afterwards", async () => {
  const tty = terminal("y\r");
  const lines = [];
  createInterface({ input: tty.input }).on("line", (line) => lines.push(line));
  expect((await ask(tty, [bash("touch a")])).results[0][0]).toBe("ok");
  tty.input.write("next\n");
  await expect.poll(() => lines).toEqual(["next"]);
});

test.each([
  ["Ctrl-D", ["\x04", "\x04"]],
  ["the end of the input after half an answer", [(input) => input.end("y")]],
])("%s denies", async (_, answers) => {
  const { results } = await ask(terminal(...answers), [bash("touch a"), bash("touch b")]);
  const denied = ["denied", expect.stringContaining("unanswered")];
  expect(results).toEqual([denied, denied]);
});

test("a pipe denies, and both the model and the caller are told why", async () => {
  const { results, result } = await ask({ ...terminal(), input: new PassThrough().end("y\n") }, [bash("touch a")]);
  expect(results).toEqual([["denied", expect.stringMatching(/no terminal.*touch a/)]]);
  expect(result.warnings).toMatchObject([{ code: "no_terminal" }]);
});

test("an abort gives the keyboard back", async () => {
  const controller = new AbortController();
  const tty = terminal(() => controller.abort());
  const { result } = await ask(tty, [bash("touch a")], {}, { signal: controller.signal });
  expect([result.status, tty.input.listenerCount("data"), tty.input.isPaused()]).toEqual(["aborted", 0, true]);
});
