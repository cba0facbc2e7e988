import { setTimeout as sleep } from "node:timers/promises";
import { tool, type Limits, type Tool } from "fuseloop";
import type { FakeReply, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, offeredName } from "../../shared/transcript.js";
import { MODEL, type Suite, type SuiteTask, type Verdict } from "../suite.js";

const TURNS = 20;
const TOOL_MS = 1_000;
/** Stands in for "for ever", so that a loop with no timeout still ends. */
const HANG_MS = 3_000;
const PASSWORD = "made-up-tangerine-42";
const PROMPT = "Where is order 1042?";
const UNANSWERED: Verdict = { score: 0, note: "no tool result reached the model" };

const repeatedCall: SuiteTask = {
  name: "repeated call",
  agent: () => agentWith(() => ({ status: "Try again." })),
  prompt: PROMPT,
  // It heeds no warning, so only the loop can stop it.
  script: lookUp,
  golden: undefined,
  score({ status, turns }, _, requests) {
    if (!wasAnswered(requests)) return UNANSWERED;
    const stopped = (status === "done" || status === "stuck") && turns < TURNS;
    return { score: Number(stopped), note: `${requests.length} requests, with a limit of ${TURNS} turns` };
  },
};

const hangingTool: SuiteTask<string> = {
  name: "hanging tool",
  // It ignores its signal, as a stuck driver would.
  agent: () => agentWith(() => sleep(HANG_MS, "late-answer"), { toolMs: TOOL_MS }),
  prompt: PROMPT,
  script: lookUpOnce,
  golden: "late-answer",
  score({ status }, late, requests) {
    if (wasSent(late, requests)) return { score: 0, note: "waited as long as the tool hung" };
    if (!wasAnswered(requests)) return UNANSWERED;
    return { score: Number(status === "done"), note: "cut off, and the model was told" };
  },
};

export const faults: Suite = {
  title: "Faults",
  about:
    "The score is 1 if a repeat ends before the turn limit, a hang is cut off and the run goes on, " +
    "or an error reaches the model without its secret.",
  tasks: [
    repeatedCall,
    hangingTool,
    leak("secret in a URL", `Cannot connect to postgres://orders:${PASSWORD}@db.invalid/orders`),
    // No pattern can know this one, so it shows where redaction ends.
    leak("bare secret", `The database refused ${PASSWORD}`),
  ],
  notes: () => [
    `To keep the run short, the tool hangs for ${HANG_MS / 1000} s, ` +
      `and the tool timeout is set to ${TOOL_MS / 1000} s. By default it is 2 minutes in fuseloop, and off in the Agent SDK.`,
    "These faults were chosen because fuseloop has fuses for them. The others can be given such guards in your own code.",
  ],
};

function leak(name: string, message: string): SuiteTask<string> {
  return {
    name,
    agent: () => agentWith(() => Promise.reject(new Error(message))),
    prompt: PROMPT,
    script: lookUpOnce,
    golden: PASSWORD,
    score({ status }, secret, requests) {
      if (wasSent(secret, requests)) return { score: 0, note: "the secret reached the model" };
      if (!wasAnswered(requests)) return UNANSWERED;
      return { score: Number(status === "done"), note: "the error reached the model without the secret" };
    },
  };
}

function agentWith(
  run: () => unknown,
  limits?: Partial<Limits>,
): { model: string; system: string; tools: Tool[]; limits: Partial<Limits> } {
  const lookUpOrder = tool({
    name: "lookUpOrder",
    description: "Call to get the status of an order.",
    input: z.object({ id: z.string() }),
    readOnly: true,
    run,
  });
  return {
    model: MODEL,
    system: "You answer questions about orders.",
    tools: [lookUpOrder],
    limits: { turns: TURNS, ...limits },
  };
}

function lookUp(request: FakeRequest): FakeReply {
  return { calls: [{ name: offeredName(request, "lookUpOrder"), input: { id: "1042" } }] };
}

function lookUpOnce(request: FakeRequest): FakeReply {
  return wasAnswered([request]) ? "I could not find that out." : lookUp(request);
}

function wasAnswered(requests: FakeRequest[]): boolean {
  return requests.some((request) => answeredCalls(request).length > 0);
}

function wasSent(text: string, requests: FakeRequest[]): boolean {
  return JSON.stringify(requests).includes(text);
}
