import { join } from "node:path";
import type { AgentOptions, Session } from "fuseloop";
import { auditLog } from "./audit.js";
import { configGuard, poolSizeGuard } from "./guards.js";
import type { Service } from "./service.js";
import { sreTools } from "./tools.js";

const SYSTEM = `You are on call for the checkout service. Find the cause of the alert before you change anything.
A fix takes three steps: change the config, deploy, restart. Then check the metrics.
If a person denies the restart, do not ask again. End with a short report: the cause, what you did, and what is left.`;

/** Everything that runAgent needs except the client and the approvals. Every process passes the same. */
export function sreAgent(service: Service, session: Session): AgentOptions<unknown, undefined> {
  return {
    model: "claude-sonnet-5-6",
    system: SYSTEM,
    prompt: "Alert: checkouts are failing. Investigate and fix it.",
    // The prompt counts once, so a later process resumes the run. A new prompt would decline the pending restart.
    promptId: "checkout-alert",
    session,
    tools: sreTools(service),
    hooks: [poolSizeGuard, configGuard(service), auditLog(join(service.dir, "audit.jsonl"))],
    limits: { turns: 15 },
  };
}
