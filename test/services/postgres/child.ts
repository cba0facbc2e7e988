// A writer that pays once. It says what it does on stdout, and may stop its own process at a given point.
import { writeSync } from "node:fs";
import { runAgent, tool } from "fuseloop";
import { postgresStore } from "fuseloop/postgres";
import { fakeApi } from "fuseloop/testing";
import pg from "pg";

const { url, schema, leaseMs, freezeAt } = JSON.parse(process.argv[2]);
const say = (line) => writeSync(1, `${line}\n`);

function reach(point) {
  if (point !== freezeAt) return;
  say("frozen");
  process.kill(process.pid, "SIGSTOP");
}

const pool = new pg.Pool({ connectionString: url });
const watched = {
  async query(text, values = []) {
    const isIntent = values.some((value) => String(value).includes('"type":"tool_started"'));
    if (isIntent) reach("before the commit");
    const answer = await pool.query(text, values);
    if (isIntent) reach("before the answer");
    return answer;
  },
};

function run() {
  say("paid");
  reach("in the tool");
  return "Paid.";
}

const ending = await runAgent({
  model: "claude-sonnet-5-6",
  prompt: "Pay.",
  client: fakeApi([{ calls: [{ name: "pay" }] }, "The child is done."]).client,
  tools: [tool({ name: "pay", description: "Pays.", input: { type: "object" }, run })],
  session: postgresStore(watched, { schema, leaseMs }).session("s"),
}).catch((error) => ({ status: error.code }));
say(ending.status);
await pool.end();
