import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import type { Session } from "fuseloop";
import { checkpoints, fileStore } from "fuseloop/node";

const ORIGINAL = join(import.meta.dirname, "project");

export interface Workspace {
  /** The agent's copy. The rest lives beside it, out of reach of the file tools. */
  project: string;
  notesDir: string;
  storeDir: string;
  session: Session;
  history: ReturnType<typeof checkpoints>;
}

/** A new folder each time, so that nothing is ever overwritten. */
export function createFolder(parent: string): string {
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(resolve(parent), "run-"));
  cpSync(ORIGINAL, join(folder, "project"), { recursive: true });
  return folder;
}

export function openWorkspace(folder: string): Workspace {
  const project = join(folder, "project");
  const storeDir = join(folder, "sessions");
  const session = fileStore(storeDir).session("refactor");
  const history = checkpoints({ directory: project, gitDir: join(folder, "checkpoints.git"), session });
  return { project, notesDir: join(folder, "notes"), storeDir, session, history };
}

/** The paths that were added, removed or edited, compared with the original. */
export function changedFiles(project: string): string[] {
  const [before, after] = [readFiles(ORIGINAL), readFiles(project)];
  const paths = new Set([...before.keys(), ...after.keys()]);
  return [...paths].filter((path) => before.get(path) !== after.get(path)).sort();
}

function readFiles(root: string): Map<string, string> {
  const files = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return new Map(paths.map((path) => [relative(root, path), readFileSync(path, "utf8")]));
}
