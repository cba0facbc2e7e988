// A shape holds the sizes of a run, and none of its text.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { seededRandom } from "../../examples/shared/random.js";

interface CallShape {
  name: string;
  inputChars: number;
  resultChars: number;
}

export type Step = { userChars: number } | { textChars: number; calls: CallShape[] };

export interface Shape {
  source: string;
  steps: Step[];
}

/** The recorded coding run, if the data folder has it. */
export function recordedShape(folder: string | undefined): Shape | undefined {
  const file = folder && join(folder, "run-shapes", "coding.json");
  if (!file || !existsSync(file)) return undefined;
  const { source, runs } = JSON.parse(readFileSync(file, "utf8")) as { source: string; runs: { steps: Step[] }[] };
  if (!runs[0]) throw new Error(`${file} holds no run.`);
  return { source: `the coding run from ${source}`, steps: runs[0].steps };
}

/** Like a coding run: mostly small results, a few very large ones, and a word from the user now and then. */
export function generatedShape(replies = 450): Shape {
  const { int, pick } = seededRandom(1);
  const steps: Step[] = [{ userChars: 700 }];
  for (let reply = 1; reply < replies; reply++) {
    if (int(1, 10) === 1) {
      steps.push({ textChars: int(200, 2500), calls: [] }, { userChars: int(20, 400) });
      continue;
    }
    const resultChars = int(1, 50) === 1 ? int(20_000, 52_000) : int(40, pick([200, 1000, 6000]));
    const call = { name: pick(["read", "bash", "edit"]), inputChars: int(60, pick([200, 600, 5000])), resultChars };
    steps.push({ textChars: int(0, 250), calls: [call] });
  }
  return { source: "a generated run", steps: [...steps, { textChars: 500, calls: [] }] };
}
