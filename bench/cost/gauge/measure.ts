// Asks the loop's own gauge for the size of a sample, with and without tiktoken.
import { gauge, loadTokenizer } from "../../../src/compactor/gauge.js";
import { modelFacts } from "../../../src/model/facts.js";
import type { Sample } from "./samples.js";

/** Tokens of the part that the gauge has to estimate: all of a first request, or what an increment adds. */
export interface Reading extends Pick<Sample, "name" | "kind"> {
  actual: number;
  rough: number;
  tiktoken: number;
}

export async function measure(sample: Sample): Promise<Reading> {
  if (!(await loadTokenizer())) throw new Error("tiktoken did not load, so both readings would be the rough one.");
  const { name, kind, setup, model, measured, tokens } = sample;
  const known = measured?.tokens ?? 0;
  const readNear = (trigger: number): Promise<number> => gauge(sample, setup, modelFacts(model), trigger);
  // The gauge asks tiktoken only near the trigger.
  const rough = await readNear(Infinity);
  const tiktoken = await readNear(rough);
  return { name, kind, actual: tokens - known, rough: rough - known, tiktoken: tiktoken - known };
}
