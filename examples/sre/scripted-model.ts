import type { FakeMessage, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, type AnsweredCall } from "../shared/transcript.js";

const metricsSchema = z.object({ errorPercent: z.number(), poolSize: z.number(), connectionsWanted: z.number() });
const configSchema = z.object({ dbPoolSize: z.number() });
const logsSchema = z.object({ lines: z.array(z.string()) });

const call = (text: string, name: string, input = {}): FakeMessage => ({ text, calls: [{ name, input }] });

/** Stands in for Claude offline. It keeps no state: each step follows from the tool results in the request. */
export function scriptedModel(request: FakeRequest): FakeMessage {
  const history = answeredCalls(request);
  const last = history.at(-1);
  if (!last) {
    const calls = ["readLogs", "readMetrics", "readConfig"].map((name) => ({ name, input: {} }));
    return { text: "Looking at the service.", calls };
  }
  if (!last.result) return recover(history, last.name, lastError(request));

  switch (last.name) {
    case "setPoolSize":
      return call("Deploying the change.", "deploy");
    case "deploy": {
      const reason = `Load pool size ${configSchema.parse(last.result).dbPoolSize}.`;
      return call("The change needs a restart.", "restart", { reason });
    }
    case "restart":
      return call("Checking that it helped.", "readMetrics");
    case "readMetrics": {
      const { errorPercent, poolSize } = metricsSchema.parse(last.result);
      const verdict = errorPercent === 0 ? "Resolved" : "Not resolved";
      return { text: `${verdict}: the pool now has ${poolSize} connections, and ${errorPercent}% of checkouts fail.` };
    }
    default:
      return diagnose(history);
  }
}

function diagnose(history: AnsweredCall[]): FakeMessage {
  const metrics = latest(history, "readMetrics", metricsSchema);
  const line = latest(history, "readLogs", logsSchema)?.lines.at(-1);
  if (!metrics || !line?.includes("pool exhausted")) return { text: `I see no pool problem to fix. Log: ${line}` };

  const { poolSize, connectionsWanted } = metrics;
  const cause = `The pool has ${poolSize} connections, and the traffic wants ${connectionsWanted}.`;
  // Both moves are rash on purpose, to give the guards something to refuse.
  return (latest(history, "readConfig", configSchema)?.dbPoolSize ?? 0) > poolSize
    ? call(`${cause} The config file already has a larger pool, so I will deploy that.`, "deploy")
    : call(`${cause} Allowing four times that.`, "setPoolSize", { size: connectionsWanted * 4 });
}

function recover(history: AnsweredCall[], name: string, error: string): FakeMessage {
  if (name === "restart") return { text: `Not resolved: the deployed change still needs a restart. ${error}` };

  const max = /safe range is \d+ to (\d+)/.exec(error)?.[1];
  const wanted = latest(history, "readMetrics", metricsSchema)?.connectionsWanted;
  const failures = history.filter(({ result }) => !result).length;
  if (!max || !wanted || failures > 1) return { text: `Not resolved: ${name} failed, and needs a person. ${error}` };
  const size = Math.min(Math.ceil(wanted * 1.5), Number(max));
  return call(`The most allowed is ${max}. Trying ${size}.`, "setPoolSize", { size });
}

function latest<T>(history: AnsweredCall[], name: string, schema: z.ZodType<T>): T | undefined {
  return schema.safeParse(history.findLast((answer) => answer.name === name)?.result).data;
}

function lastError({ messages }: FakeRequest): string {
  const blocks = messages.flatMap(({ content = [] }) => (typeof content === "string" ? [] : content));
  const content = blocks.findLast((block) => block.type === "tool_result")?.content;
  return typeof content === "string" ? content : JSON.stringify(content);
}
