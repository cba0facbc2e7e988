// Stands in for Claude offline. It keeps no state, so it goes on in any process: each reply and summary is
// numbered, and the next step follows from the latest number and from the answer that it got.
import type { FakeCall, FakeMessage, FakeRequest } from "fuseloop/testing";
import { answeredCalls } from "../shared/transcript.js";

const read = (file_path: string): FakeCall => ({ name: "read", input: { file_path } });
const note = (input: object): FakeCall => ({ name: "update_progress", input });
const edit = (file_path: string, old_string: string, new_string: string): FakeCall => ({
  name: "edit",
  input: { file_path, old_string, new_string },
});
const step = (text: string, ...calls: FakeCall[]): FakeMessage => ({ text, calls });

const [STORAGE, TASKS, SETTINGS, TESTS] = ["src/storage.js", "src/tasks.js", "src/settings.js", "test/todo.test.js"];
const FS_IMPORTS =
  'import { existsSync, readFileSync, writeFileSync } from "node:fs";\nimport { join } from "node:path";';
const READ_FILE = 'existsSync(this.file) ? JSON.parse(readFileSync(this.file, "utf8")) :';

const STORAGE_CODE = `${FS_IMPORTS}

/**
 * @typedef {object} Storage
 * @property {(key: string) => unknown} load Gives undefined if nothing was saved.
 * @property {(key: string, value: unknown) => void} save
 */

/** @implements {Storage} */
export class FileStorage {
  constructor(directory) {
    this.directory = directory;
  }

  load(key) {
    const file = join(this.directory, key + ".json");
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
  }

  save(key, value) {
    writeFileSync(join(this.directory, key + ".json"), JSON.stringify(value));
  }
}
`;

const useStorage = (file: string, key: string): FakeCall[] => [
  edit(file, FS_IMPORTS, 'import { FileStorage } from "./storage.js";'),
  edit(
    file,
    `(directory) {\n    this.file = join(directory, "${key}.json");`,
    "(storage) {\n    this.storage = storage;",
  ),
  edit(file, READ_FILE, `this.storage.load("${key}") ??`),
  edit(file, `writeFileSync(this.file, JSON.stringify(${key}));`, `this.storage.save("${key}", ${key});`),
];

const acceptDirectory = (file: string): FakeCall =>
  edit(file, "= storage;", '= typeof storage === "string" ? new FileStorage(storage) : storage;');

const STEPS = [
  step("Asking where the disk is used.", { name: "researcher", input: { prompt: "Which files use node:fs?" } }),
  step("Planning.", note({ goal: "Extract a Storage interface.", todo: [STORAGE, TASKS, SETTINGS] }), read(TASKS)),
  step("Writing the interface.", { name: "write", input: { file_path: STORAGE, content: STORAGE_CODE } }),
  step("Moving Tasks onto it.", ...useStorage(TASKS, "tasks")),
  step("Reading Settings.", note({ done: [STORAGE, TASKS] }), read(SETTINGS)),
  step("Moving Settings onto it.", ...useStorage(SETTINGS, "settings")),
  step("Reading the tests.", note({ done: [SETTINGS] }), read(TESTS)),
  // The next two are wrong on purpose, to give the guard and beforeStop something to refuse.
  step("They pass a directory, so I will change them.", edit(`src/../${TESTS}`, "return directory;", "return {};")),
  step("Then I have finished."),
  step("A directory must still work.", acceptDirectory(TASKS), acceptDirectory(SETTINGS)),
  step("Checking the result.", note({ done: ["Accept a directory too"] }), read(TASKS), read(SETTINGS)),
  step("Tasks and Settings now take a Storage or a directory."),
];

export function scriptedModel(request: FakeRequest): FakeMessage {
  if (JSON.stringify(request.system).includes("You are a researcher")) return research(request);

  const lastReply = request.messages.findLast(({ role }) => role === "assistant");
  const number = Number(/Step (\d+)\./.exec(JSON.stringify(lastReply ?? ""))?.[1] ?? 0);
  const answer = JSON.stringify(request.messages.at(-1));
  if (answer.includes("<summary>")) return { text: `<summary>Step ${number}. My notes have the rest.</summary>` };

  // The crash falls on a step's first edit, after the file has changed. The edits behind it did not run.
  const [, ...rest] = STEPS[number - 1]?.calls ?? [];
  if (answer.includes("Outcome unknown"))
    return step(`Step ${number}. Cut off. Checking, and making the other edits.`, read(TASKS), ...rest);

  const next = STEPS[number] ?? step("I have nothing more to try.");
  return { ...next, text: `Step ${number + 1}. ${next.text}` };
}

function research(request: FakeRequest): FakeMessage {
  if (answeredCalls(request).length === 0) return step("Reading the project.", ...[TASKS, SETTINGS, TESTS].map(read));
  return step(`${TASKS} and ${SETTINGS} each read and write one JSON file, in a directory that they are given.`);
}
