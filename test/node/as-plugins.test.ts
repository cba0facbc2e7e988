import { notes, projectFiles } from "fuseloop/node";
import { expect, test } from "vitest";
import { connect, listed, rawServer } from "../adapters/mcp-support.js";
import { blocks, calls, expectOnlyGrew, outcomes, play, tempFolder, text } from "../support.js";

test("notes ask to be read, come as a tool's result, and leave the prefix alone as they change", async () => {
  const kept = notes(tempFolder({ "progress.md": "## Goal\n\nShip." }));
  const briefing = await kept.briefing();
  const script = [calls("read_notes"), calls({ name: "update_progress", input: { goal: "Rest." } }), "Done."];
  const first = await play(script, { plugins: [kept] });
  expect(first.api.requests[0].system[0].text).toContain("call read_notes before anything else");
  expect(blocks(first.result, "tool_result")[0].content).toBe(briefing);
  const second = await play(["Done."], { plugins: [kept], messages: first.result.messages });
  expectOnlyGrew([...first.api.requests, ...second.api.requests]);
});

test("the tools and hooks of notes, used on their own, add no text to a request", async () => {
  const { tools, hooks } = notes(tempFolder({ "progress.md": "## Goal\n\nShip." }));
  const { api } = await play(["Done."], { tools, hooks });
  expect(JSON.stringify(api.requests[0].system ?? [])).not.toContain("notes");
  expect(blocks(api.requests[0])).toEqual([text("Go.")]);
});

test("project files bring their instructions and subagents", async () => {
  const root = tempFolder({
    "CLAUDE.md": "Use tabs.",
    ".claude/agents/critic.md": "---\ndescription: Reviews.\n---\nCarp.",
  });
  const script = [calls({ name: "critic", input: { prompt: "Look." } }), "Bad.", "Done."];
  const { api, result } = await play(script, { plugins: [await projectFiles(root)] });
  expect(api.requests.map(({ system }) => system[0].text)).toEqual(["Use tabs.", "Carp.", "Use tabs."]);
  expect(blocks(result, "tool_result")[0].content).toBe("Bad.");
});

test("a project with no files is a plugin that changes nothing", async () => {
  const { api } = await play(["Done."], { plugins: [await projectFiles(tempFolder({}))] });
  expect(api.requests).toEqual((await play(["Done."])).api.requests);
});

test("an MCP connection brings its tools, and a clash names both plugins", async () => {
  const mcp = await connect(await rawServer([listed("read_notes")], () => ({ content: [text("Hi.")] })));
  expect(outcomes((await play([calls("read_notes"), "Done."], { plugins: [mcp] })).events)).toEqual(["ok"]);
  const { error } = await play([], { plugins: [mcp, notes(tempFolder({}))] });
  expect(error.message).toMatch(/"MCP: the given client".*"notes"/);
});
