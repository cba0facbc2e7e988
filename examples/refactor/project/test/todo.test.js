import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Settings } from "../src/settings.js";
import { Tasks } from "../src/tasks.js";

function tempDirectory(t) {
  const directory = mkdtempSync(join(tmpdir(), "todo-"));
  t.after(() => rmSync(directory, { recursive: true }));
  return directory;
}

test("tasks are kept in tasks.json", (t) => {
  const directory = tempDirectory(t);
  new Tasks(directory).add(" Buy milk ");
  new Tasks(directory).finish(1);
  const saved = JSON.parse(readFileSync(join(directory, "tasks.json"), "utf8"));
  assert.deepEqual(saved, [{ id: 1, title: "Buy milk", done: true }]);
});

test("bad tasks are refused", (t) => {
  const tasks = new Tasks(tempDirectory(t));
  assert.throws(() => tasks.add(" "), /needs a title/);
  assert.throws(() => tasks.finish(7), /No task 7/);
});

test("settings fall back to their defaults", (t) => {
  const directory = tempDirectory(t);
  new Settings(directory).set("bullet", "*");
  assert.deepEqual(new Settings(directory).all(), { showDone: false, bullet: "*" });
});

// This one fails until the interface exists, so doing nothing does not pass.
test("any Storage can stand in for the directory", () => {
  const saved = new Map();
  const storage = { load: (key) => saved.get(key), save: (key, value) => saved.set(key, value) };
  new Tasks(storage).add("Buy milk");
  new Settings(storage).set("showDone", true);
  assert.deepEqual([...saved.keys()], ["tasks", "settings"]);
  assert.equal(new Tasks(storage).list()[0].title, "Buy milk");
  assert.equal(new Settings(storage).all().showDone, true);
});
