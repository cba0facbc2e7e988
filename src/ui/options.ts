// What the caller gives `chatHandler`, and its check.
import type { AgentOptions } from "../options/options.js";
import type { Session } from "../sessions/session.js";
import type { OutputOption } from "../tools/output.js";
import { subagentOptionsOf } from "../tools/subagent.js";
import { misuse } from "../util/errors.js";
import { checkShape, FUNCTION, limit, shape } from "../util/shapes.js";
import type { PendingCall } from "../util/work.js";

export interface ChatRequest {
  /** Its body has been read. */
  request: Request;
  /** Chosen by the browser: up to 128 letters, digits, `_` and `-`. It proves nothing about who is asking. */
  chatId: string;
  /** The JSON of a POST, with any fields that your page adds. They are unchecked. */
  body?: Record<string, unknown>;
}

const FROM_THE_CHAT = ["prompt", "promptId", "messages", "approvals", "answers"] as const;

/** The options of `runAgent`, with a session, and without those that the chat supplies. */
export type ChatAgent<Context = unknown, Output extends OutputOption | undefined = OutputOption | undefined> = Omit<
  AgentOptions<Context, Output>,
  "prompt" | "promptId" | "messages" | "approvals" | "answers"
> & { session: Session };

export interface ChatHandlerOptions {
  /** Whether the chat's user may approve or decline this call. Default: none. */
  mayDecide?: (asked: ChatRequest & { call: PendingCall }) => boolean | Promise<boolean>;
  /** Whether the browser may answer this call of an `answer` tool. Required if the agent has such a tool. */
  mayAnswer?: (asked: ChatRequest & { call: PendingCall }) => boolean | Promise<boolean>;
  /** The major version of `ai` in the page. Only 7 can take back streamed text. Default 6, which 7 understands too. */
  aiSdk?: 6 | 7;
  /** Default 4,000,000. */
  maxBodyBytes?: number;
  /** Gets each run, for a platform that would otherwise freeze the process once the response has ended. */
  waitUntil?: (run: Promise<void>) => void;
  /** Gets the errors whose details the browser is not told. Default: `console.error`. */
  onError?: (error: unknown) => void;
}

export type Settings = Required<Omit<ChatHandlerOptions, "mayAnswer">> & Pick<ChatHandlerOptions, "mayAnswer">;

/** One request's view of a chat. */
export interface Chat {
  agent: ChatAgent;
  settings: Settings;
  /** Whether this request's user may decide on the call, or answer it. */
  maySettle(call: PendingCall): Promise<boolean>;
}

export function settingsFrom(options: ChatHandlerOptions): Settings {
  const callbacks = { mayDecide: FUNCTION, mayAnswer: FUNCTION, waitUntil: FUNCTION, onError: FUNCTION };
  const version = shape("6 or 7", (value) => value === 6 || value === 7);
  checkShape("chatHandler", options, { ...callbacks, aiSdk: version, maxBodyBytes: limit(1) });
  const {
    mayDecide = () => false,
    mayAnswer,
    aiSdk = 6,
    maxBodyBytes = 4_000_000,
    waitUntil = () => {},
    onError = (error) => console.error(error),
  } = options;
  async function report(error: unknown): Promise<void> {
    try {
      await onError(error);
    } catch (failure) {
      // A logger that is down must break neither the response nor the process.
      console.error(error, failure);
    }
  }
  return { mayDecide, mayAnswer, aiSdk, maxBodyBytes, waitUntil, onError: report };
}

export function chatFor(agent: ChatAgent, asked: ChatRequest, settings: Settings): Chat {
  if (typeof agent?.session?.follow !== "function")
    throw misuse("chatHandler: the callback must return a Response, or options with a `session`.");
  const taken = FROM_THE_CHAT.find((name) => (agent as AgentOptions)[name] !== undefined);
  if (taken) throw misuse(`chatHandler: the callback cannot set \`${taken}\`, which comes from the chat.`);
  const answered = !settings.mayAnswer && answerToolOf(agent);
  if (answered)
    throw misuse(
      `chatHandler: "${answered}" is an \`answer\` tool, so \`mayAnswer\` must say which calls the browser may answer.`,
    );
  return {
    agent,
    settings,
    maySettle: async (call) =>
      (await (call.needs ? settings.mayAnswer : settings.mayDecide)?.({ ...asked, call: structuredClone(call) })) ===
      true,
  };
}

/** The name of the first `answer` tool of an agent, its plugins or its subagents. Lists that are malformed are for the run to report. */
function answerToolOf(agent: ChatAgent): string | undefined {
  const agents = new Set<Pick<ChatAgent, "tools" | "plugins"> | undefined>([agent]);
  for (const one of agents) {
    const owners = [one, one?.plugins].flat();
    for (const tool of owners.flatMap((owner) => owner?.tools ?? []).filter(Boolean)) {
      if (Reflect.get(Object(tool), "answer") !== undefined) return Object(tool).name;
      agents.add(subagentOptionsOf(Object(tool)));
    }
  }
  return undefined;
}
