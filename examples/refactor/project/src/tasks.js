import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export class Tasks {
  constructor(directory) {
    this.file = join(directory, "tasks.json");
  }

  list() {
    return existsSync(this.file) ? JSON.parse(readFileSync(this.file, "utf8")) : [];
  }

  add(title) {
    if (!title?.trim()) throw new Error("A task needs a title.");
    const tasks = this.list();
    const task = { id: tasks.length + 1, title: title.trim(), done: false };
    this.#save([...tasks, task]);
    return task;
  }

  finish(id) {
    const tasks = this.list();
    if (!tasks.some((task) => task.id === id)) throw new Error(`No task ${id}.`);
    this.#save(tasks.map((task) => (task.id === id ? { ...task, done: true } : task)));
  }

  #save(tasks) {
    writeFileSync(this.file, JSON.stringify(tasks));
  }
}
