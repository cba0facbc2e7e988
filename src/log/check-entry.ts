// Checks that what a store returned is an entry that this release can fold.
import { isObject } from "../util/text.js";
import { LOG_VERSION, type Entry } from "./entries.js";

type Kind = "string" | "number" | "boolean" | "object" | "array";

const CALL = { callId: "string", name: "string" } as const;

/** The fields that the folds rely on. */
const REQUIRED: Record<Entry["type"], Record<string, Kind>> = {
  run_started: {},
  prompt_denied: {},
  session_rewound: { to: "number" },
  setup_changed: { system: "array", tools: "array" },
  history_imported: { messages: "array" },
  message_added: { source: "string", content: "array" },
  reply_received: { content: "array", stopReason: "string", usage: "object" },
  reply_discarded: { usage: "object" },
  cache_warmed: { usage: "object", sentAt: "number" },
  approval_requested: CALL,
  approval_decided: { ...CALL, allowed: "boolean" },
  answer_requested: CALL,
  tool_started: CALL,
  task_finished: { ...CALL, outcome: "string" },
  tool_finished: { ...CALL, outcome: "string" },
  context_rewritten: {},
  context_compacted: { messages: "array", tokensAfter: "number" },
  summary_received: { usage: "object" },
  run_ended: { status: "string", text: "string", usage: "object" },
};

/** Why a stored value is not the entry that belongs at `seq`, or anywhere if that is undefined. */
export function entryProblem(value: unknown, seq: number | undefined): string | undefined {
  if (!isObject(value) || typeof value.v !== "number") return "it is not a log entry";
  if (value.v !== LOG_VERSION) {
    return `it has format version ${value.v}, and this release reads version ${LOG_VERSION}; upgrade fuseloop`;
  }
  if (seq !== undefined && value.seq !== seq) return `it is entry ${String(value.seq)}, where entry ${seq} belongs`;
  if (!Object.hasOwn(REQUIRED, String(value.type)))
    return `its type "${String(value.type)}" is unknown; upgrade fuseloop`;
  const fields = { seq: "number", at: "number", agent: "string", ...REQUIRED[value.type as Entry["type"]] };
  const wrong = Object.entries(fields).find(([key, kind]) => kindOf(value[key]) !== kind);
  return wrong && `its field "${wrong[0]}" is missing or wrong`;
}

const kindOf = (value: unknown): string => (Array.isArray(value) ? "array" : value === null ? "null" : typeof value);
