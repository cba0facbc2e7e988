import type { FakeServer } from "fuseloop/testing";
import { z } from "zod";

/** For later models pi sends `system` messages that hold only an effort, which the fake refuses as empty. */
export const MODEL = "claude-sonnet-5";

// What every runner is given, wherever it has an option for it.
export const MAX_TOKENS = 4096;
export const TURNS = 20;
export const RETRIES = 4;
export const TIMEOUT_MS = 1500;
export const RESULT_CHARS = 30_000;

export const TOOL = { name: "lookUpOrder", description: "Call to get the status of an order." } as const;
export const toolInput = z.object({ id: z.string() });

export type RunTool = (input: unknown, signal: AbortSignal | undefined) => Promise<string>;

export interface Ending {
  /** Whether the runner's own status or stop reason says that the model ended its turn normally. */
  finished: boolean;
  text: string;
}

/** Sends one user message after the history that the runner handed back last time. It may throw. */
export type Chat = (prompt: string, signal: AbortSignal) => Promise<Ending>;

export interface Runner {
  name: string;
  open(server: FakeServer, runTool: RunTool): Chat;
}
