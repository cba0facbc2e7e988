import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { plan } from "../../bench/options.js";

const partsOf = (line) => plan(line.split(" ").filter(Boolean)).parts;

test.each([
  ["", "loop"],
  ["--only speed --repeats 11 --write", "loop"],
  ["speed --runners fuseloop", "loop"],
  ["speed", "loop files"],
  ["cost gauge --verbose", "gauge"],
  ["scale --smoke", "stored growth stress hosting"],
])("`%s` runs: %s", (line, names) => {
  expect(partsOf(line).map(([name]) => name)).toEqual(names.split(" "));
});

test.each([
  ["price", 'no question "price"'],
  ["cost loop", 'no part "loop"'],
  ["cost bill gauge", '"gauge" is too much'],
  ["cost --repeats 3", "--repeats is only for"],
  ["speed files --smoke", "no --smoke size"],
  ["--runners fuseloop --write", "every workload and runner"],
])("`%s` is refused", (line, message) => {
  expect(() => partsOf(line)).toThrow(message);
});

test("every part's program exists", () => {
  const programs = ["speed", "cost", "scale", "faults"].flatMap(partsOf).flatMap(([, part]) => part.program ?? []);
  expect(programs.filter((program) => !existsSync(`bench/${program}`))).toEqual([]);
});
