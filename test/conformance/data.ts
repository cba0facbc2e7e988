import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const root = process.env.FUSELOOP_TEST_DATA;

export const hasData = Boolean(root);

const NO_DATA = "FUSELOOP_TEST_DATA is not set. Point it at the folder that holds recordings/ and run-shapes/.";

/** The JSON files of one folder of the test data, each with its `file` name. */
export function readData(folder) {
  if (!root) {
    process.stderr.write(`Skipping the ${folder} tests: ${NO_DATA}\n`);
    return [];
  }
  const files = readdirSync(join(root, folder)).filter((file) => file.endsWith(".json"));
  if (files.length === 0) throw new Error(`${join(root, folder)} holds no JSON files.`);
  return files.map((file) => ({ file, ...JSON.parse(readFileSync(join(root, folder, file), "utf8")) }));
}
