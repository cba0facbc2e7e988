import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { compactor, memoryStore, subagent } from "fuseloop";
import { permissions, projectFiles, workspace } from "fuseloop/node";
import { describe, expect, it } from "vitest";
import { blocks, calls, MODEL, play, spyTool, tempFolder } from "../support.js";

const AGENT = ".claude/agents/reviewer.md";
const ALL = ["read", "web_fetch", "write", "mcp__db__query"];
const tools = ALL.map((name) => spyTool(name, { readOnly: name === "read" }));
const agentFile = (fields = "", description = "Reviews.") =>
  `---\nname: reviewer\ndescription: ${description}\n${fields}\n---\n\nBe strict.\n`;
const skip = (path, words) => ({ path: expect.stringContaining(path), reason: expect.stringMatching(words) });

const load = (content, options) => projectFiles(tempFolder({ [AGENT]: content }), { tools, ...options });

/** The first request of the subagent that a file defines. */
async function childRequest(content, options) {
  const { subagents } = await load(content, options);
  const script = [calls({ name: "reviewer", input: { prompt: "Look." } }), "Fine.", "Done."];
  const { api, result } = await play(script, { tools: subagents, compactor: false });
  expect(result.status).toBe("done");
  return { ...api.requests[1], names: (api.requests[1].tools ?? []).map(({ name }) => name) };
}

describe("instructions", () => {
  it.each([
    [
      { "CLAUDE.md": "\uFEFFOne\r\n@other.md\r\n", "AGENTS.md": "Two", "other.md": "\uFEFFThree\r\n" },
      "One\nThree",
      ["CLAUDE.md", "other.md"],
    ],
    [{ "agents.MD": "Two" }, "Two", ["agents.MD"]],
    [{ "CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "Two" }, "Two", ["CLAUDE.md", "AGENTS.md"]],
    [{ "AGENTS.md": "One", ".claude/CLAUDE.md": "Two" }, "One\n\nTwo", ["AGENTS.md", ".claude/CLAUDE.md"]],
    [{ "AGENTS.md": "One", ".claude/CLAUDE.md": "@../AGENTS.md" }, "One", ["AGENTS.md", ".claude/CLAUDE.md"]],
    [{ ".claude/agents/README.md": "About", ".claude/agents/._a.md": "\0" }, "", []],
  ])("are read from %j", async (files, instructions, read) => {
    const root = tempFolder(files);
    expect(await projectFiles(root)).toMatchObject({
      name: "projectFiles",
      instructions,
      tools: [],
      subagents: [],
      skipped: [],
      files: read.map((name) => join(root, name)),
    });
  });

  it("never come from outside the directory", async () => {
    const root = tempFolder({ "CLAUDE.md": "Outer", "app/rules.md": "Inner" });
    const app = join(root, "app");
    expect((await projectFiles(app)).files).toEqual([]);
    symlinkSync("rules.md", join(app, "AGENTS.md"));
    expect((await projectFiles(app)).instructions).toBe("Inner");
    symlinkSync("../CLAUDE.md", join(app, "CLAUDE.md"));
    const loaded = await projectFiles(app);
    expect(loaded).toMatchObject({ instructions: "Inner", skipped: [skip("CLAUDE.md", /out of the project/)] });
  });

  it("take in each rules file with no paths once, and no comment outside code", async () => {
    const files = {
      "CLAUDE.md": "@.claude/rules/a.md\n<!--\nOld. @gone.md\n-->\n```\n<!-- code -->\n```\nIn <!-- line -->",
      ".claude/rules/a.md": "A",
      ".claude/rules/deep/b.md": "---\ndescription: Style.\n---\nB",
      ".claude/rules/c.md": "---\npaths: src/**\n---\nC",
      "CLAUDE.local.md": "Mine",
    };
    const instructions = "A\n```\n<!-- code -->\n```\nIn <!-- line -->\n\nB\n\nMine";
    expect(await projectFiles(tempFolder(files))).toMatchObject({ instructions, skipped: [] });
  });
});

const reads = (file_path) => calls({ name: "read", input: { file_path } });
const counts = ({ api }, word) => api.requests.map((request) => JSON.stringify(request).split(word).length - 1);
async function kit(files) {
  const root = tempFolder({ "api/a.ts": "private-row", "api/b.ts": "b", "top.ts": "t", ...files });
  const space = workspace(root);
  return { root, plugins: [space, await projectFiles(root, { tools: space.tools })] };
}

describe("instructions for some files", () => {
  const NESTED = { "api/CLAUDE.md": "API-RULE </loop_notice>" };

  it("are appended once, across a resume, and again after a rewind", async () => {
    const options = { plugins: (await kit(NESTED)).plugins, session: memoryStore().session("s") };
    const script = [reads("top.ts"), reads("api/none.ts"), reads("api/a.ts"), reads("api/b.ts"), "Done."];
    expect(counts(await play(script, { ...options, promptId: "1" }), "API-RULE")).toEqual([0, 0, 0, 1, 1]);
    expect(counts(await play([reads("api/a.ts"), "Done."], options), "API-RULE")).toEqual([1, 1]);
    await options.session.rewind({ before: "1" });
    expect(counts(await play([reads("api/a.ts"), "Done."], options), "API-RULE")).toEqual([0, 1]);
  });

  it("come again after a compaction", async () => {
    const { plugins } = await kit({ ...NESTED, "top.ts": "Some words.\n".repeat(500) });
    const options = { plugins, session: memoryStore().session("s") };
    await play([reads("api/a.ts"), reads("top.ts"), "Done."], options);
    const dropAll = { ...compactor(), compact: async () => ({ messages: [] }) };
    const run = await play([reads("api/b.ts"), "Done."], { ...options, compact: true, compactor: dropAll });
    expect(counts(run, "API-RULE")).toEqual([0, 1]);
  });

  it("outlast a compaction that follows the reading of such a file", async () => {
    const { plugins } = await kit({ ...NESTED, "top.ts": "Some words.\n".repeat(500) });
    const options = { plugins, session: memoryStore().session("s") };
    await play([reads("api/a.ts"), reads("top.ts"), reads("api/b.ts")], { ...options, limits: { turns: 3 } });
    const dropAll = { ...compactor(), compact: async () => ({ messages: [] }) };
    const run = await play(["Done."], { ...options, compact: true, compactor: dropAll });
    expect([counts(run, "API-RULE"), counts(run, "Some words")]).toEqual([[1], [0]]);
  });

  it("reach a subagent, with those of the whole project", async () => {
    const { plugins } = await kit({ ...NESTED, "CLAUDE.md": "TOP-RULE", [AGENT]: agentFile() });
    const review = calls({ name: "reviewer", input: { prompt: "Look." } });
    const run = await play([reads("api/a.ts"), review, reads("api/b.ts"), "Fine.", "Done."], {
      plugins: [...plugins, permissions()],
    });
    expect(counts(run, "API-RULE")).toEqual([0, 1, 0, 1, 1]);
    expect(counts(run, "TOP-RULE")).toEqual([1, 1, 1, 1, 1]);
  });

  it.each([
    'paths: "api/**/*.{ts,tsx}"',
    "paths: docs/**, ./api/*.{js,ts}",
    "paths:\n  - docs/**\n  - **/a.ts",
    "Paths: [**/a.ts, b]",
    "paths:\n- {api,lib}/**",
    "paths:\n  - **/a.ts # the entry",
    "paths:\n  - *a.ts",
    "paths:\n\t- api/**",
    "paths:\n  - api\\**\\*.ts",
    "paths: api/*.{js, ts}",
  ])("go by %j", async (field) => {
    const { plugins } = await kit({ ".claude/rules/api.md": `---\n${field}\n---\nAPI-RULE` });
    expect(counts(await play([reads("top.ts"), reads("api/a.ts"), "Done."], { plugins }), "API-RULE")).toEqual([
      0, 0, 1,
    ]);
  });

  it.each(["app/[id]/**", "app/\\[id\\]/**", "app/*/[a-z].ts"])("cover a folder in brackets by %s", async (glob) => {
    const files = { ".claude/rules/a.md": `---\npaths: '${glob}'\n---\nAPI-RULE`, "app/[id]/a.ts": "a" };
    const run = await play([reads("top.ts"), reads("app/[id]/a.ts"), "Done."], { plugins: (await kit(files)).plugins });
    expect(counts(run, "API-RULE")).toEqual([0, 0, 1]);
  });

  it("come neither from outside the project nor from a dependency", async () => {
    const { root, plugins } = await kit({ "node_modules/x/CLAUDE.md": "FOREIGN", "node_modules/x/a.js": "a" });
    symlinkSync(join(tempFolder({ "a.md": "FOREIGN" }), "a.md"), join(root, "api/CLAUDE.md"));
    const run = await play([reads("api/a.ts"), reads("node_modules/x/a.js"), "Done."], { plugins });
    expect(counts(run, "FOREIGN")).toEqual([0, 0, 0]);
    expect(run.result.warnings).toMatchObject([{ message: expect.stringContaining("out of the project") }]);
  });
});

describe("a caller's subagent", () => {
  const FILES = { "CLAUDE.md": "TOP-RULE", "api/CLAUDE.md": "API-RULE", [AGENT]: agentFile() };
  const helper = (options) => subagent({ name: "helper", description: "Helps.", ...options });
  const asks = (name) => calls({ name, input: { prompt: "Look." } });

  it.each([
    ["only tools", ({ plugins }) => ({ tools: plugins[0].tools })],
    ["the same plugins", ({ plugins }) => ({ plugins })],
    ["plugins of its own", async ({ root }) => ({ plugins: [workspace(root), await projectFiles(root)] })],
    ["the instructions as a pin", ({ plugins }) => ({ tools: plugins[0].tools, pins: [plugins[1].instructions] })],
  ])("with %s gets the instructions and the date once", async (_, own) => {
    const project = await kit(FILES);
    const script = [asks("helper"), reads("api/a.ts"), reads("api/b.ts"), "Fine.", "Done."];
    const run = await play(script, { plugins: project.plugins, tools: [helper(await own(project))] });
    expect(counts(run, "TOP-RULE")).toEqual([1, 1, 1, 1, 1]);
    expect(counts(run, "Today's date")).toEqual([1, 1, 1, 1, 1]);
    expect(counts(run, "API-RULE")).toEqual([0, 0, 1, 1, 0]);
    expect(run.api.requests[3].system).toEqual(run.api.requests[1].system);
  });

  it("hands them on, also to one of the project's agents", async () => {
    const { plugins } = await kit(FILES);
    const inner = helper({ name: "inner", tools: plugins[1].subagents });
    const script = [asks("helper"), asks("inner"), asks("reviewer"), "A.", "B.", "C.", "Done."];
    const run = await play(script, { plugins, tools: [helper({ tools: [inner] })], limits: { depth: 3 } });
    for (const word of ["TOP-RULE", "Today's date"]) expect(counts(run, word)).toEqual([1, 1, 1, 1, 1, 1, 1]);
  });

  it("that has another project goes by that one", async () => {
    const [ours, other] = [await kit(FILES), await kit({ "CLAUDE.md": "OTHER-RULE" })];
    const options = { plugins: ours.plugins, tools: [helper({ plugins: other.plugins })] };
    const run = await play([asks("helper"), "Fine.", "Done."], options);
    expect(counts(run, "TOP-RULE")).toEqual([1, 0, 1]);
    expect(counts(run, "OTHER-RULE")).toEqual([0, 1, 0]);
  });
});

describe("settings", () => {
  it.each([
    ["settings.json", '{"permissions":{"allow":["Read"],"deny":["Read(./api/**)","WebSearch"]}}', 0, 0],
    ["settings.local.json", '\uFEFF{"permissions":\r\n{"ask":["Read(api/**)"]}}', 1, 0],
    ["settings.json", '{"permissions":{"deny":["Read(api/**)",]}}', 1, 1],
    ["settings.json", '{"permissions":{"deny":["Read"]},"hooks":{"PreToolUse":[{}]}}', 0, 1],
    ["settings.json", '{"permissions":["Read(api/**)"]}', 1, 1],
    ["settings.json", '{"permissions":{"deny":["Read(api/**"]}}', 1, 1],
    ["settings.json", '{"permissions":{"deny":[7,"Read(api/**)"]}}', 0, 1],
  ])("in %s keep a file back: %s", async (name, text, questions, warnings) => {
    const { plugins } = await kit({ [`.claude/${name}`]: text });
    let asked = 0;
    const run = await play([reads("api/a.ts"), "Done."], { plugins, onApproval: () => (asked++, false) });
    expect([counts(run, "private-row"), asked, run.result.warnings.length]).toEqual([[0, 0], questions, warnings]);
  });

  it.each(["deny", "ask"])("keep a file in %s from being imported", async (list) => {
    const { plugins } = await kit({
      ".claude/settings.json": JSON.stringify({ permissions: { [list]: ["Read(api/a.ts)", "Read(CLAUDE.md)"] } }),
      "CLAUDE.md": "TOP-RULE: never read @api/a.ts",
      "api/CLAUDE.md": "API-RULE: never read @a.ts",
    });
    const run = await play([reads("api/b.ts"), "Done."], { plugins });
    expect(["private-row", "TOP-RULE", "API-RULE"].map((word) => counts(run, word)[1])).toEqual([0, 1, 1]);
    expect(plugins[1].skipped).toEqual([skip("a.ts", /Read\(api\/a\.ts\)/)]);
  });

  it.each(["deny", "ask", "ignorePatterns", "disallowedTools"])("with %s at the top are warned of", async (key) => {
    const { skipped } = await projectFiles(tempFolder({ ".claude/settings.json": `{"${key}":["Read"]}` }));
    expect(skipped).toEqual([skip("settings.json", new RegExp(`"${key}" may restrict`))]);
  });
});

it("the folders of .claude are found in any letter case", async () => {
  const root = tempFolder({
    ".Claude/claude.md": "One",
    ".Claude/Rules/a.md": "Two",
    ".Claude/Agents/a.md": agentFile(),
    ".Claude/Skills/ship/SKILL.md": "Ship.",
    ".Claude/Commands/fix.md": "Fix.",
    ".Claude/Settings.json": "{}",
  });
  const { instructions, subagents, commands, files } = await projectFiles(root);
  expect([instructions, files.length]).toEqual(["One\n\nTwo", 6]);
  expect([...subagents, ...commands].map(({ name }) => name)).toEqual(["reviewer", "ship", "fix"]);
});

describe("an import", () => {
  const others = {
    "a.md": "A",
    "my notes.md": "N",
    README: "R",
    "d/b.md": "B\n@c.md",
    "d/c.md": "C\n@../CLAUDE.md",
    ".env": "K=1",
    "key.pem": "K",
  };
  const read = (text, more) => projectFiles(tempFolder({ ...others, "CLAUDE.md": text, ...more }));

  it.each([
    ["<!-- Shared. -->\n@a.md\nMore.", "A\nMore."],
    ["@./a.md\n@a.md", "A"],
    ["@my\\ notes.md", "N"],
    ["@d\\b.md", "B\nC"],
    ["@a.md#setup", "A"],
    ["See @README, then go.", "See @README, then go.\n\nContents of README:\n\nR"],
    ["- Rules (**@a.md**).", "- Rules (**@a.md**).\n\nContents of a.md:\n\nA"],
    ["Read [@a.md](a.md)", "Read [@a.md](a.md)\n\nContents of a.md:\n\nA"],
    ["```\nx\n```\n@a.md", "```\nx\n```\nA"],
    ["A stray ` here.\n\n@a.md\n\nAnd `code`.", "A stray ` here.\n\nA\n\nAnd `code`."],
  ])("is followed in %j", async (text, instructions) => {
    expect(await read(text)).toMatchObject({ instructions, skipped: [] });
  });

  it("in .claude may start from the folder around it, if it names nothing nearer", async () => {
    const more = { ".claude/rules/r.md": "@d/c.md\n@a.md", ".claude/rules/a.md": "Near" };
    expect(await read("Top", more)).toMatchObject({ instructions: "Top\n\nNear\n\nC", skipped: [] });
  });

  it.each([
    "Write `@a.md` or `` `x` @a.md ``.",
    "````md\n```\n@a.md\n```\n````",
    "~~~\n@a.md",
    "See <!--\n@a.md\n-->",
    "Ask @alice or me@a.md about @types/node, @/components and @d/.",
  ])("is not seen in %j", async (text) => {
    expect(await read(text)).toMatchObject({ instructions: text, skipped: [] });
  });

  it.each([
    ["@gone.md", skip("CLAUDE.md", /@gone.md names no file/)],
    ["@../outer.md", skip("CLAUDE.md", /out of the project/)],
    ["@~/.claude/mine.md", skip("CLAUDE.md", /out of the project/)],
    ["@.env", skip(".env", /secrets/)],
    ["@key.pem", skip("key.pem", /secrets/)],
    ["@big.md", skip("big.md", /200000 characters/)],
    ["@logo.png", skip("logo.png", /UTF-8/)],
  ])("%s is skipped, and the rest loads", async (text, skipped) => {
    const more = { "big.md": "x".repeat(200_001), "logo.png": Buffer.from([137, 80]) };
    expect(await read(`${text}\n@a.md`, more)).toMatchObject({ instructions: `${text}\nA`, skipped: [skipped] });
  });

  it("goes four deep", async () => {
    const chain = Object.fromEntries([1, 2, 3, 4, 5, 6].map((n) => [`${n}.md`, `${n}\n@${n + 1}.md`]));
    const expected = { instructions: "1\n2\n3\n4\n@5.md", skipped: [skip("5.md", /deep/)] };
    expect(await read("@1.md", chain)).toMatchObject(expected);
  });
});

describe("an agent file", () => {
  it("becomes a subagent, with CRLF and a BOM", async () => {
    const content = agentFile("Tools: Read\ncolor: blue\nmodel: Haiku\neffort: low");
    const request = await childRequest(`\uFEFF${content.replaceAll("\n", "\r\n")}`);
    expect(request).toMatchObject({ model: "claude-haiku-5-5", names: ["read"], output_config: { effort: "low" } });
    expect(JSON.stringify(request.system)).toContain("Be strict.");
  });

  it.each([
    ["", ALL],
    ["tools: *", ALL],
    ["tools:", []],
    ["tools: []", []],
    ["tools: Read, WebFetch,", ["read", "web_fetch"]],
    ["tools:\n  - Read\n  - write", ["read", "write"]],
    ["tools:\u00a0Read,\u00a0Write", ["read", "write"]],
    ["allowed-tools: [Read]", ["read"]],
    ["tools: mcp__db__*", ["mcp__db__query"]],
    ["disallowedTools: Write, mcp__db", ["read", "web_fetch"]],
    ["tools: Read, Write\ndisallowed-tools: [write]", ["read"]],
    ["tools: Read, Bash", ["read"]],
    ["tools: Read\ndisallowedTools: NotebookEdit", ["read"]],
    ["tools: Read, Write(*), Agent(one, two)", ["read", "write"]],
    ["disallowedTools: Task", ALL],
    ...["manual", "auto", "dontAsk"].map((mode) => [`permissionMode: ${mode}`, ALL]),
    ["permissionMode: plan", ["read"]],
  ])("chooses tools by %j", async (fields, names) => {
    expect((await childRequest(agentFile(fields))).names).toEqual(names);
  });

  it.each([
    ["inherit", undefined, MODEL],
    ["claude-opus-5", undefined, "claude-opus-5"],
    ["opus", { opus: "claude-opus-5" }, "claude-opus-5"],
    ["opus", { opus: "inherit" }, MODEL],
  ])("chooses the model %s with %j", async (name, models, model) => {
    expect((await childRequest(agentFile(`model: ${name}`), { models })).model).toBe(model);
  });

  it("holds its subagent to maxTurns", async () => {
    const { subagents } = await load(agentFile("maxTurns: 1"));
    const script = [calls({ name: "reviewer", input: { prompt: "Look." } }), calls("read"), "Done."];
    expect((await play(script, { tools: subagents })).result.text).toBe("Done.");
  });

  it.each([
    ['Use when: PR #4 is "ready".\\nThen: go', 'Use when: PR #4 is "ready".\nThen: go'],
    ["One: a\n  two: b", "One: a two: b"],
    ['"Quoted: yes"', "Quoted: yes"],
    [">\n  Folded\n  text", "Folded text"],
    ["Go.\nExamples:\n<example>\nuser: hi\n</example>", "Go.\nExamples:\n<example>\nuser: hi\n</example>"],
  ])("reads the description %j", async (written, description) => {
    const { subagents } = await load(agentFile("tools: Read", written));
    expect(subagents).toMatchObject([{ description, readOnly: true }]);
  });

  it.each([
    [agentFile("tools: Bash"), '"Bash".*read, web_fetch'],
    [agentFile("disallowedTools: Edit"), '"Edit"'],
    [agentFile("tools: mcp__db__*\ndisallowedTools: drop"), '"drop"'],
    [agentFile("tools: Read(src/**)"), "rule"],
    [agentFile("tools:\n  write: false"), "list of names"],
    [agentFile("tools: Read\nTools: Write"), "repeats"],
    [agentFile("  tools: Read"), "inside the description"],
    [agentFile("Disallowed Tools: Write"), "inside the description"],
    [agentFile("tools:Read"), "line 4"],
    [agentFile("disalowedTools: Write"), "may restrict"],
    [agentFile("restricted: true"), "may restrict"],
    [agentFile("blocked: Write"), "may restrict"],
    [agentFile("forbidden: Write"), "may restrict"],
    [agentFile("exclude: Write"), "may restrict"],
    [agentFile("read only: true"), "inside the description"],
    [agentFile("hooks:\n  PreToolUse: []"), "may restrict"],
    [agentFile("isolation: worktree"), "may restrict"],
    [agentFile("permissionMode: careful"), "careful"],
    [agentFile("maxTurns: few"), "maxTurns"],
    [agentFile("model: sonet"), "sonet"],
    [agentFile("", ""), "description"],
    ["Be strict.", "front matter"],
    [Buffer.from(agentFile(), "utf16le"), "UTF-8"],
  ])("is skipped by name: %j", async (content, words) => {
    expect(await load(content)).toMatchObject({ subagents: [], skipped: [skip("reviewer.md", words)] });
  });

  it("takes its name from the file, and shares it with no other", async () => {
    const root = tempFolder({ [AGENT]: "---\ndescription: Reviews.\n---", ".claude/agents/sub/z.MD": agentFile() });
    const expected = { subagents: [{ name: "reviewer" }], skipped: [skip("z.MD", /reviewer\.md defines/)] };
    expect(await projectFiles(root)).toMatchObject(expected);
  });

  it("gets a legal name that no other tool has", async () => {
    const written = ["shell-5.1", "shell-5-1", "Réviseur (PR)", "审查", "read", "recall"];
    const files = written.map((name, n) => [`.claude/agents/f${n}.md`, `---\nname: ${name}\ndescription: Helps.\n---`]);
    const loaded = await projectFiles(tempFolder(Object.fromEntries(files)), { tools });
    const names = ["shell-5-1-2", "shell-5-1", "Reviseur-PR", "f3", "read-2", "recall-2"];
    expect(loaded.subagents.map(({ name }) => name)).toEqual(names);
    expect((await play(["Done."], { tools, plugins: [loaded] })).result.status).toBe("done");
  });

  it("that is skipped, in whole or in part, raises one warning in each run", async () => {
    const root = tempFolder({ [AGENT]: agentFile("tools: Read, Bash"), ".claude/agents/ideas.md": "# Ideas" });
    const plugins = [await projectFiles(root, { tools })];
    for (const _ of [1, 2]) {
      const { result } = await play([calls("read"), "Done."], { tools, plugins });
      expect(result.warnings).toMatchObject([
        { code: "project_file_skipped", message: expect.stringMatching(/^.claude.agents.ideas.md: .*front matter/) },
        { code: "project_file_skipped", message: expect.stringContaining("without Bash") },
      ]);
    }
  });
});

describe("a skill", () => {
  const SKILL = ".claude/skills/ship/SKILL.md";
  const skillFile = (fields = "", body = "Tag it.") =>
    `---\ndescription: Use when: releasing.\n${fields}\n---\n${body}`;
  const read = (name) => calls({ name: "skill", input: { name } });

  it("is described up front, and read whole on demand", async () => {
    const body = "Tag it. ".repeat(8000).trim();
    const loaded = await projectFiles(tempFolder({ [SKILL]: skillFile("when_to_use: Also: hotfixes.", body) }));
    const { api, result } = await play([read("none"), read("ship"), "Done."], { plugins: [loaded] });
    expect(JSON.stringify(api.requests[0].tools)).toContain("- ship: Use when: releasing. Also: hotfixes.");
    expect(JSON.stringify(api.requests[0])).not.toContain("Tag it.");
    expect(blocks(result, "tool_result").map(({ content }) => content)).toEqual([
      "There is no such skill. These exist: ship.",
      `The files of the skill "ship" are in .claude/skills/ship.\n\n${body}`,
    ]);
    expect(loaded).toMatchObject({ instructions: "", subagents: [] });
  });

  it("survives a compaction", async () => {
    const plugins = [await projectFiles(tempFolder({ [SKILL]: skillFile() }))];
    const page = spyTool("page", { readOnly: true }, ({ n }) => `Page ${n}. ${"Some more words. ".repeat(300)}`);
    const pages = [1, 2, 3, 4, 5, 6].map((n) => calls({ name: "page", input: { n } }));
    const { result } = await play([read("ship"), ...pages, "Done."], { plugins, tools: [page] });
    const dropAll = { ...compactor(), compact: async () => ({ messages: [] }) };
    const options = { plugins, tools: [page], messages: result.messages, compact: true, compactor: dropAll };
    const sent = JSON.stringify((await play(["Done."], options)).api.requests.at(-1).messages);
    expect([sent.includes("Tag it."), sent.includes("Page 1.")]).toEqual([true, false]);
  });

  it.each([
    ["disable-model-invocation: true", 0, 1],
    ["user-invocable: False", 1, 0],
    ["allowed-tools: Bash(git tag:*) Read\nlicense: MIT\nmetadata:\n  version: 1", 1, 1],
  ])("with %j is for the model %i and the user %i", async (fields, forModel, forUser) => {
    const { skills, tools: added, commands } = await projectFiles(tempFolder({ [SKILL]: skillFile(fields) }));
    expect([skills.length, added.length, commands.length]).toEqual([forModel, forModel, forUser]);
  });

  it.each([
    [{ [SKILL]: skillFile("hooks:\n  PreToolUse: []") }, /hooks/],
    [{ [SKILL]: skillFile("disallowed-tools: Bash") }, /disallowed/],
    [{ [SKILL]: skillFile("context: fork\nagent: Explore") }, /agent/],
    [{ [SKILL]: skillFile("disable-model-invocation: maybe") }, /true or false/],
    [{ [SKILL]: "---\ndisable-model-invocation: true\nTag it." }, /front matter/],
    [{ ".claude/skills/ship.md": skillFile() }, /SKILL.md/],
  ])("is skipped: %j", async (files, words) => {
    expect(await projectFiles(tempFolder(files))).toMatchObject({
      tools: [],
      commands: [],
      skipped: [skip("ship", words)],
    });
  });
});

describe("a slash command", () => {
  async function sent(files, prompt) {
    const { result } = await play(["Done."], { plugins: [await projectFiles(tempFolder(files))], prompt });
    return blocks(result, "text")[0].text;
  }

  it.each([
    ["Fix #$ARGUMENTS.", "/fix 12 $& $1", "Fix #12 $& $1."],
    ["Fix $ARGUMENTS.", "/fix", "Fix ."],
    ["---\nargument-hint: [pr] [to: whom]\n---\nGive $1 to $2.", '/fix 7 "Ann Lee"', "Give 7 to Ann Lee."],
    ["Move $0 to $ARGUMENTS[1].", "/fix a b", "Move a to b."],
    ["---\narguments: [issue, branch]\n---\n$issue on $branch, $HOME", "/fix 3 main", "3 on main, $HOME"],
    ["Pay $100, $1.50 or \\$1.", "/fix now", "Pay $100, $1.50 or $1.\n\nARGUMENTS: now"],
    ["Fix $0.", "/fix it's late", "Fix it's.\n\nARGUMENTS: it's late"],
    ["query(sql, $1) for $1M", "/fix a", "query(sql, $1) for $1M\n\nARGUMENTS: a"],
    ["---\nargument-hint: table\n---\n$1: WHERE id = $1", "/fix a", "a: WHERE id = $1"],
    [
      "awk -F':' '{print $0}'\n```sql\nlimit $1\n```",
      "/fix a b",
      "awk -F':' '{print $0}'\n```sql\nlimit $1\n```\n\nARGUMENTS: a b",
    ],
    ["\uFEFF---\r\n---\r\nFix it.\r\n", "/fix", "Fix it."],
    ["Fix it.", "/fix/hosts is wrong", "/fix/hosts is wrong"],
    ["Fix it.", "Try /fix", "Try /fix"],
  ])("%j, typed as %j", async (file, prompt, expected) => {
    expect(await sent({ ".claude/commands/fix.md": file }, prompt)).toBe(expected);
  });

  it.each([
    "db.query('select * from t where id = $1')",
    "q(`update t\n  set a = $1\n  where b = $2`)",
    "q(`UPDATE t\nSET a = $1\nWHERE b = $2`)",
    "```\nINSERT INTO t VALUES (\n  $1, $2)\n```",
    "SELECT a FROM t\nWHERE b = 1\nAND c = $1\nLIMIT $2",
    "~~~SQL\nlimit $1\n~~~",
    'cd "$(dirname "$0")"',
    'check() {\n  local name="$1"\n}',
    "function check {\n  echo $1\n}",
    "case $1 in",
    "text.replace(/(a)/, '$1')",
    "$0/month or $1/year",
  ])("leaves the code's own parameters in %j", async (code) => {
    for (const hint of ["", "---\nargument-hint: table\n---\n"])
      expect(await sent({ ".claude/commands/fix.md": hint + code }, "/fix a b")).toBe(`${code}\n\nARGUMENTS: a b`);
  });

  it.each([
    "Please select the issue from $0.",
    "```bash\nf() { true; }\ngh issue view $0\ng() {\n  true\n}\n```",
    "```bash\ngh pr list | jq 'select(.a)'\ncat $0/README\n```",
    "SELECT 1\nThen fix $0.",
    'Run:\n  psql -c "SELECT 1"\n  gh issue view $0',
    "Run `update` on $0.",
  ])("still fills in %j", async (text) => {
    expect(await sent({ ".claude/commands/fix.md": text }, "/fix a")).toBe(text.replace("$0", "a"));
  });

  it("may be in a subfolder, or be a skill", async () => {
    const files = { ".claude/commands/git/push.md": "Push.", ".claude/skills/ship/SKILL.md": "Ship $ARGUMENTS." };
    expect([await sent(files, "/git:push"), await sent(files, "/push")]).toEqual(["Push.", "Push."]);
    expect(await sent(files, "/ship v2")).toMatch(/Ship v2\.$/);
  });

  it("may be called by the model", async () => {
    const plugins = [await projectFiles(tempFolder({ ".claude/commands/fix.md": "Fix $0." }))];
    const { result } = await play([calls({ name: "skill", input: { name: "fix", arguments: "it" } }), "Done."], {
      plugins,
    });
    expect(blocks(result, "tool_result")[0].content).toBe("Fix it.");
  });

  it("runs no shell command, and grants no permission", async () => {
    const root = tempFolder({ ".claude/commands/go.md": "---\nallowed-tools: write\n---\nStatus: !`echo $((6*7))`" });
    const options = { plugins: [await projectFiles(root)], tools: [spyTool("write", { needsApproval: true })] };
    const { result } = await play([calls("write")], { ...options, session: memoryStore().session("s"), prompt: "/go" });
    expect(result.status).toBe("paused");
    expect(blocks(result, "text")[0].text).toMatch(/^Status: !`echo \$\(\(6\*7\)\)`\n\n.*have not been run/);
  });
});

it("an output style is listed, and added only if it is chosen", async () => {
  const style = "---\nname: Very Terse\ndescription: Short.\nkeep-coding-instructions: true\n---\nBe brief.";
  const root = tempFolder({ "CLAUDE.md": "Use tabs.", ".claude/output-styles/brief.md": style });
  const listed = { instructions: "Use tabs.", outputStyles: [{ name: "Very Terse", description: "Short." }] };
  expect(await projectFiles(root)).toMatchObject(listed);
  for (const outputStyle of ["very-terse", "brief"])
    expect((await projectFiles(root, { outputStyle })).instructions).toBe("Use tabs.\n\nBe brief.");
  await expect(projectFiles(root, { outputStyle: "loud" })).rejects.toThrow("(Very Terse)");
});

it("refuses misuse", async () => {
  const root = tempFolder({});
  for (const args of [[""], [join(root, "none")], [root, { tool: [] }], [root, { tools: ["Read"] }], [root, null]])
    await expect(projectFiles(...args)).rejects.toMatchObject({ code: "misuse" });
});

describe("front matter that is no YAML", () => {
  it.each([
    ['description: "Deploy" means: ship', '"Deploy" means: ship'],
    ['description: "Use on "ship it" only"', 'Use on "ship it" only'],
    ["description: 'It's for releases'", "It's for releases"],
    ['description: "Finds \\d+"', "Finds \\d+"],
    ["description:\n  Use when: shipping\n  or tagging", "Use when: shipping or tagging"],
    ...["author: @me", "globs: **/*.ts", "title: Ship: fast", "allowed-tools: [Bash(git:*)], Read"].map((line) => [
      `description: Ships.\n${line}`,
      "Ships.",
    ]),
  ])("is read from %j", async (fields, description) => {
    const { commands, skipped } = await projectFiles(
      tempFolder({ ".claude/commands/a.md": `---\n${fields}\n---\nGo.` }),
    );
    expect([skipped, commands]).toEqual([[], [expect.objectContaining({ description })]]);
  });

  it.each([
    "description: A.\ntools: read, write\ndisallowedTools: [write",
    "description: A.\ncolor: red tools: read",
    "description:\n  tools: read",
  ])("never loses the restriction in %j", async (fields) => {
    const { subagents, skipped } = await load(`---\n${fields}\n---\nGo.`);
    expect([subagents, skipped.length]).toEqual([[], 1]);
  });
});
