import { readFlags } from "../../shared/flags.js";
import { writePage } from "../../shared/page.js";
import { measure } from "./measure.js";
import { details, summary } from "./report.js";
import { readSamples } from "./samples.js";

const flags = readFlags("verbose");

const data = process.env.FUSELOOP_TEST_DATA;
const samples = data ? readSamples(data) : [];
if (samples.length === 0) {
  console.error("Set FUSELOOP_TEST_DATA to the folder that holds recordings/, with answered requests in it.");
  process.exit(2);
}

const readings = await Promise.all(samples.map(measure));
if (flags.verbose) console.log(`${details(readings)}\n`);
console.log(summary(readings));
if (flags.write) await writePage("cost/README.md", { errors: summary(readings) });
