import { tool, type Tool } from "fuseloop";
import { z } from "zod";
import { readConfig } from "./config.js";
import type { Service } from "./service.js";

const noInput = z.object({});
export const poolSizeInput = z.object({ size: z.int() });

export function sreTools(service: Service): Tool[] {
  return [
    tool({
      name: "readLogs",
      description: "Call to see the service's latest log lines.",
      input: noInput,
      readOnly: true,
      run: () => ({ lines: service.logs().slice(-50) }),
    }),
    tool({
      name: "readMetrics",
      description: "Call to see the running service's error rate and its use of database connections.",
      input: noInput,
      readOnly: true,
      run: () => service.metrics(),
    }),
    tool({
      name: "readConfig",
      description: "Call to see the config file. People edit it too, so it may differ from what is running.",
      input: noInput,
      readOnly: true,
      run: () => readConfig(service.configPath),
    }),
    tool({
      name: "setPoolSize",
      description: "Call to change the database pool size in the config file. It does not deploy.",
      input: poolSizeInput,
      idempotent: true,
      run: ({ size }) => service.setPoolSize(size),
    }),
    tool({
      name: "deploy",
      description: "Call to deploy the config file. It takes effect at the next restart.",
      input: noInput,
      idempotent: true,
      run: () => service.deploy(),
    }),
    tool({
      name: "restart",
      description: "Call to restart the service with the deployed config. It drops requests, so a person must approve.",
      input: z.object({ reason: z.string().describe("For the person who decides.") }),
      needsApproval: true,
      run: () => service.restart(),
    }),
  ];
}
