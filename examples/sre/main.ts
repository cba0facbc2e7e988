import { join } from "node:path";
import { runAgent, type PendingCall, type Session } from "fuseloop";
import { fileStore, printProgress } from "fuseloop/node";
import { chooseClient } from "../shared/client.js";
import { viewCommand } from "../shared/commands.js";
import { fail } from "../shared/flags.js";
import { printable } from "../shared/printable.js";
import { sreAgent } from "./agent.js";
import { approvalOf } from "./audit.js";
import { readConfig } from "./config.js";
import { readFlags, sameCommand, USAGE, type Flags } from "./flags.js";
import { scriptedModel } from "./scripted-model.js";
import { Service } from "./service.js";

const say = (text: string): void => console.log(printable(text));

async function main(): Promise<void> {
  const flags = readFlags();
  if (flags.help) return say(USAGE);

  const { dir, live, answer } = flags;
  const service = new Service(dir);
  const sessions = join(dir, "sessions");
  // Two ids, so that the scripted model never finishes a run that Claude began.
  const session = fileStore(sessions).session(live ? "live" : "scripted");
  if (answer) await checkAnswerable(session, answer.callId);
  service.setUp();
  if (flags.status) return showStatus(service);

  const { client, label } = await chooseClient({ live }, scriptedModel);
  say(`Model: ${label}`);
  const approvals = answer && { [answer.callId]: answer.decision };
  const result = await printProgress(runAgent({ ...sreAgent(service, session), client, approvals }));
  say(`\nFor a trace page: ${viewCommand(sessions, session.id)}`);

  if (result.status === "paused") return result.pending.forEach((call) => showPending(call, flags));
  say(`Checkouts failing: ${service.metrics().errorPercent}%\nAudit log: ${join(dir, "audit.jsonl")}`);
  say("To start over, give a new --dir.");
  if (result.status !== "done") process.exitCode = 1;
}

/** runAgent ignores a second decision. The person who makes it should hear that it did not count. */
async function checkAnswerable(session: Session, callId: string): Promise<void> {
  if (!(await session.info())) throw new Error("No run is waiting. Give the same --dir and --live as when it paused.");
  const first = await approvalOf(session, callId);
  if (first) throw new Error(`Already ${first.allowed ? "approved" : "denied"} by ${first.by}: ${first.why}`);
}

function showPending({ callId, name, input }: PendingCall, flags: Flags): void {
  say(`\nPaused: ${name} ${JSON.stringify(input)} needs approval. To decide, now or later:\n`);
  for (const verb of ["approve", "deny"]) say(`  ${sameCommand(flags)} --${verb} ${callId} --by NAME --why "REASON"`);
}

function showStatus(service: Service): void {
  say(`Config: ${JSON.stringify(readConfig(service.configPath))}`);
  say(`Deployed: ${JSON.stringify(readConfig(service.deployedPath))}`);
  say(`Metrics: ${JSON.stringify(service.metrics())}`);
}

await main().catch((error: unknown) => fail(error, USAGE));
