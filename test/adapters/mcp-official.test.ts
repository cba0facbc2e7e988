// Runs the official reference servers over stdio, with a scripted model.
import { writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { calls, ofType, play, png, tempFolder } from "../support.js";
import { callOnce, connect, useSdk } from "./mcp-support.js";

async function official(name, args = [], env = {}) {
  const program = createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`);
  const mcp = await connect({ command: process.execPath, args: [program, ...args], env, stderr: "ignore" });
  expect(mcp.skipped).toEqual([]);
  return mcp;
}

describe.each([1, 2])("with SDK %i", (version) => {
  useSdk(version);

  test("everything: instructions, progress, images, data and tasks", async () => {
    const mcp = await official("everything", ["stdio"]);
    const slow = { name: "trigger-long-running-operation", input: { duration: 0.2, steps: 2 } };
    const { api, events } = await play([calls(slow), "Done."], { plugins: [mcp] });
    expect(JSON.stringify(api.requests[0].system)).toContain("Everything Server");
    expect(ofType(events, "tool_progress")[0]).toMatchObject({ name: slow.name, data: { progress: 1, total: 2 } });
    expect((await callOnce(mcp, "get-tiny-image")).content.map(({ type }) => type)).toEqual(["text", "image", "text"]);
    const weather = await callOnce(mcp, "get-structured-content", { location: "Chicago" });
    expect(JSON.parse(weather.content)).toHaveProperty("temperature");
    const report = await callOnce(mcp, "simulate-research-query", { topic: "fuses" });
    expect(report).toMatchObject({ outcome: "ok", content: expect.stringContaining("Research Report: fuses") });
  });

  test("filesystem: a text and an image arrive once", async () => {
    const folder = tempFolder();
    const mcp = await official("filesystem", [folder]);
    const [path, picture] = [join(folder, "a.txt"), join(folder, "a.png")];
    await writeFile(picture, png().source.data, "base64");
    await callOnce(mcp, "write_file", { path, content: 'One "line".\n' });
    expect((await callOnce(mcp, "read_text_file", { path })).content).toBe('One "line".\n');
    expect((await callOnce(mcp, "read_media_file", { path: picture })).content).toEqual([png()]);
    expect(await callOnce(mcp, "read_text_file", { path: join(folder, "absent") })).toMatchObject({ outcome: "error" });
  });

  test("memory: what is stored comes back once", async () => {
    const mcp = await official("memory", [], { MEMORY_FILE_PATH: join(tempFolder(), "memory.jsonl") });
    const entities = [{ name: "Bolt", entityType: "part", observations: ["M6"] }];
    expect(JSON.parse((await callOnce(mcp, "create_entities", { entities })).content)).toEqual(entities);
    expect(JSON.parse((await callOnce(mcp, "read_graph")).content)).toEqual({ entities, relations: [] });
    const deleted = await callOnce(mcp, "delete_entities", { entityNames: ["Bolt"] });
    expect(JSON.stringify(deleted.content).match(/deleted/g)).toHaveLength(1);
  });
});
