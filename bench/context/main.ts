import { parseArgs } from "node:util";
import { MOST_RATIO, report } from "./report.js";
import { generatedShape, recordedShape } from "./shape.js";

const { values } = parseArgs({ options: { ceiling: { type: "string", default: "80000" } } });

const recorded = recordedShape(process.env.FUSELOOP_TEST_DATA);
if (!recorded) console.log("FUSELOOP_TEST_DATA names no folder with run-shapes/coding.json, so the run is generated.");

const ratio = await report(recorded ?? generatedShape(), Number(values.ceiling), console.log);
process.exitCode = ratio <= MOST_RATIO ? 0 : 1;
