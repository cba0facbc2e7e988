// This has a file of its own, because `replay` learns what is ours only once in a process.
import { runAgent } from "fuseloop";
import { fakeApi, record, replay } from "fuseloop/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { MODEL, useFakeClock } from "../support.js";

test("the first replay loads under a fake clock, and adds no span to the user's traces", async () => {
  const startSpan = vi.fn();
  const getTracer = () => ({ startSpan, startActiveSpan: startSpan });
  vi.stubGlobal(Symbol.for("opentelemetry.js.api.1"), { trace: { getTracer } });
  onTestFinished(() => void vi.unstubAllGlobals());
  useFakeClock();

  await replay(record(fakeApi([]).client).fixture());
  expect(startSpan).not.toHaveBeenCalled();

  vi.useRealTimers();
  await runAgent({ model: MODEL, prompt: "Go.", client: fakeApi(["Done."]).client });
  expect(startSpan).toHaveBeenCalled();
});
