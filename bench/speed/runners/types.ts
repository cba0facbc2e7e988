import type { z } from "zod";

export interface Input {
  part: number;
}

export interface Setup {
  baseURL: string;
  /** More turns than the script has, for loops that have a cap. */
  maxTurns: number;
  threads: boolean;
  tool: { name: string; description: string; input: z.ZodType<Input>; run(input: Input): Promise<string> };
}

/** Makes one client and one tool, as a server would. The function it returns holds a conversation to its answer. */
export type Runner = (setup: Setup) => (prompt: string) => Promise<string>;
