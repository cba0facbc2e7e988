import { expect, test } from "vitest";
import { measure } from "../../bench/cost/gauge/measure.js";
import { summary } from "../../bench/cost/gauge/report.js";
import { readSamples, samplesOf } from "../../bench/cost/gauge/samples.js";
import { hasData } from "../conformance/data.js";
import { assistant, MODEL, user } from "../support.js";

const first = [user("word ".repeat(60))];
const request = (messages, fields) => ({ model: MODEL, messages, ...fields });
const event = (data) => `data: ${JSON.stringify(data)}\n\n`;

test("a first request is estimated whole, and a later one only by what it adds", async () => {
  const samples = samplesOf("made-up", [
    { request: request(first), status: 429 },
    {
      request: request(first),
      status: 200,
      sse:
        event({ message: { usage: { input_tokens: 10, cache_read_input_tokens: 70, output_tokens: 1 } } }) +
        event({ usage: { output_tokens: 20 } }),
    },
    {
      request: request([...first, assistant("Yes."), user("word ".repeat(6))]),
      status: 200,
      response: { usage: { input_tokens: 108 } },
    },
  ]);
  const readings = await Promise.all(samples.map(measure));

  expect(readings).toMatchObject([
    { kind: "plain", actual: 80, rough: 100 },
    { kind: "added", actual: 8, rough: 10 },
  ]);
  expect(readings[0].tiktoken).not.toBe(readings[0].rough);
  expect(summary(readings)).toMatch(/Increment +\| characters .* \+25% /);
});

test("a request with a server tool is no sample", () => {
  const tools = [{ type: "web_search_20250305", name: "web_search" }];
  const response = { usage: { input_tokens: 9000 } };
  expect(samplesOf("made-up", [{ request: request(first, { tools }), status: 200, response }])).toEqual([]);
});

test.skipIf(!hasData)(
  "the gauge is within 1,000 tokens of each recorded count (needs FUSELOOP_TEST_DATA)",
  async () => {
    const readings = await Promise.all(readSamples(process.env.FUSELOOP_TEST_DATA).map(measure));

    expect(readings.length).toBeGreaterThan(40);
    const miss = ({ actual, rough, tiktoken }) => Math.max(Math.abs(rough - actual), Math.abs(tiktoken - actual));
    expect(readings.filter((reading) => miss(reading) >= 1000)).toEqual([]);
  },
);
