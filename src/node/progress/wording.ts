// Formats log entries as terminal lines, for `printProgress` and `fuseloop show`.
// Each line starts with a fixed prefix, so that text from a model or a tool cannot pass for a line of its own.
import { allInputTokens } from "../../guards/budget.js";
import { callKey } from "../../guards/repeats.js";
import type { Call } from "../../log/calls.js";
import type {
  CacheWarmed,
  ContextRewritten,
  Entry,
  MessageAdded,
  ReplyDiscarded,
  ReplyReceived,
  Stamp,
  TaskFinished,
  ToolFinished,
} from "../../log/entries.js";
import type { Fold } from "../../log/fold.js";
import { isCall, type Block, type ResultContent } from "../../messages/messages.js";
import { isReference } from "../../messages/tool-references.js";
import { RUNAWAY } from "../../model/reply.js";
import { isWithdrawn } from "../../sessions/rewind.js";
import { dollars, plural, shorten } from "../../util/text.js";
import type { Ending, Failure, PendingCall, Totals, Warning } from "../../util/work.js";
import { oneLine, printableJson, printableLines, quoteIfOdd, type Style } from "../terminal.js";

export interface Line {
  text: string;
  style?: Style;
}

/** The prefix and style for lines of the model's text and thinking. */
export const LINE_STARTS = {
  text: { text: "  | " },
  thinking: { text: "  : ", style: "dim" },
} satisfies Record<string, Line>;

const PREVIEW_CHARS = 100;
const NOTICE_CHARS = 400;

export const REWRITE_CAUSES: Record<ContextRewritten["cause"], string> = {
  setup: "the system prompt, tools or pins changed",
  signature: "the API refused a thinking signature",
  media: "the API refused an image or a document, or that many of them",
  server_call: "a server tool's call was left unfinished",
  tool_reference: "it referred to a tool that is gone",
  rejection: "the API rejected it, and accepted a smaller one",
  refusal: "the API refused what followed the last reply",
};

export const warningLine = ({ code, message }: Omit<Warning, "agent">): Line => ({
  text: oneLine(`Warning (${code}): ${message}`),
  style: "yellow",
});

/** The log has one entry type for every request whose reply was not kept, so this tells the cases apart. */
export function discardLabel({ refused, stopReason, usage, text, trial }: ReplyDiscarded): string {
  if (refused) return "Request refused by a content policy";
  if (text !== undefined) return "Reply interrupted";
  if (stopReason === RUNAWAY) return "Runaway reply discarded";
  if (stopReason) return "Reply discarded";
  if (allInputTokens(usage) + usage.outputTokens === 0) return "Request failed";
  return trial ? "Unseen trial reply discarded" : "Reply discarded";
}

/** For an entry that has just been folded: whether it starts its call on the approval of an earlier one. */
export const startsAsRemembered = (entry: Entry, [call]: readonly Call[], { remembered }: Fold): boolean =>
  "input" in entry && !!call?.hasStarted && !call.decision && remembered.has(callKey(call.name, call.input));

export const turnLine = (turn: number): Line => ({ text: `Turn ${turn}`, style: "bold" });

export const FROM_LOG_LINE: Line = {
  text: "From the log: this request was answered before, so nothing ran or was spent now.",
};

export function closingLine(ended: (Ending | Failure) & Totals & { fromLog?: true }): Line {
  const cost = ended.cost ? dollars(ended.cost.billed) : "cost unknown";
  const reason = "reason" in ended ? ended.reason : "pending" in ended ? waitingFor(ended.pending) : "";
  const style = ended.status === "done" ? "bold" : ended.status === "paused" ? "yellow" : "red";
  const head = ended.fromLog ? "Ended earlier" : "Ended";
  return { text: oneLine(`${head}: ${ended.status}, ${plural(ended.turns, "turn")}, ${cost}. ${reason}`), style };
}

function waitingFor(pending: PendingCall[]): string {
  const sentence = (what: string, needs?: "answer"): string => {
    const calls = pending.filter((call) => call.needs === needs).map(({ name, callId }) => `${name} (${callId})`);
    return calls.length > 0 ? `Waiting for ${what}: ${calls.join(", ")}.` : "";
  };
  return `${sentence("approval")} ${sentence("an answer", "answer")}`;
}

export class EntryFormatter {
  readonly #uncut: boolean;
  /** The names of the calls, by id. Calls of one tool in one reply are numbered, as they may end in any order. */
  readonly #callNames = new Map<string, string>();
  /** The `servedBy` of each agent's latest reply. */
  readonly #servingModels = new Map<string, string | undefined>();

  /** The model that each agent last asked. */
  readonly #models = new Map<string, string>();
  /** Each agent's keep-alives since its last other entry. */
  readonly #keepAlives = new Map<string, CacheWarmed[]>();

  constructor({ uncut = false } = {}) {
    this.#uncut = uncut;
  }

  /** What goes before each line of an agent: the calls that led to it. */
  margin(agent: string): string {
    const steps = agent.split("/").slice(1);
    const names = steps.map((step) => this.#callNames.get(step.slice(step.indexOf(":") + 1)) ?? quoteIfOdd(step));
    return names.length > 0 ? `    [${names.join("/")}] ` : "";
  }

  /** Takes every entry. The keep-alives of one wait get one line, which goes before the entry that ends the wait. */
  keepAlives(entry: Entry): Line[] {
    if (entry.type !== "cache_warmed") return this.endWait(entry.agent);
    this.#keepAlives.set(entry.agent, [...(this.#keepAlives.get(entry.agent) ?? []), entry]);
    return [];
  }

  endWait(agent: string): Line[] {
    const sent = this.#keepAlives.get(agent) ?? [];
    if (!this.#keepAlives.delete(agent)) return [];
    const usd = sent.reduce((sum, { cost }) => sum + (cost?.billed ?? 0), 0);
    return [{ ...remark(`Cache: ${describeKeepAlives(sent)}, ${dollars(usd)}`), style: "dim" }];
  }

  /**
   * Takes an entry, the records of the calls that it names, and their fold. A reply's text and thinking are left out if
   * they were `streamed`. An entry's warnings are left to the caller.
   */
  lines(entry: Entry, calls: readonly Call[], fold: Fold, { streamed = false } = {}): Line[] {
    if ("callId" in entry) this.#callNames.set(entry.callId, this.#name(entry));
    const lines = this.#lines(entry, calls[0], fold, streamed);
    if (!("callId" in entry) || !startsAsRemembered(entry, calls, fold)) return lines;
    return [{ text: `  = ${this.#name(entry)} approved earlier, and remembered` }, ...lines];
  }

  #lines(entry: Entry, call: Call | undefined, fold: Fold, streamed: boolean): Line[] {
    switch (entry.type) {
      case "prompt_denied":
        return [
          { text: `Prompt denied: ${new Date(entry.at).toISOString()}`, style: "bold" },
          ...this.#quote("  ! Because", entry.reason, "yellow", NOTICE_CHARS),
        ];
      case "run_started":
        this.#models.set(entry.agent, entry.model);
        return [{ text: oneLine(`Started: ${entry.model}, ${new Date(entry.at).toISOString()}`), style: "bold" }];
      case "setup_changed": {
        const tools = entry.tools.map((tool) => ("name" in tool ? tool.name : tool.type));
        const system = entry.system.map(({ text }) => text).join("\n");
        const parts = Object.entries({ Tools: tools.join(", "), System: system });
        return parts.flatMap(([head, text]) => (text ? this.#quote(head, text, "dim") : []));
      }
      case "history_imported":
        return [
          {
            text: `History: ${plural(entry.messages.length, "earlier message")}${entry.refused ? ", the last of which the API had refused" : ""}`,
          },
        ];
      case "message_added":
        return this.#message(entry);
      case "reply_received":
        this.#nameCalls(entry.content);
        return [
          ...this.#blocks(entry.content, streamed),
          ...this.#changeOfModel(entry),
          ...unusualStop(entry.stopReason),
          ...this.#servedBy(entry),
        ];
      case "reply_discarded":
        return [
          ...modelLines(LINE_STARTS.text, streamed ? "" : (entry.text ?? "")),
          remark(`${discardLabel(entry)}: ${entry.reason}`),
        ];
      case "approval_requested":
        return [
          ...this.#quote(`  ? ${this.#name(entry)} needs approval`, printableJson(entry.input), "yellow"),
          ...(entry.reason ? this.#quote("  ? Because", entry.reason, "yellow", NOTICE_CHARS) : []),
        ];
      case "approval_decided": {
        if (entry.withdrawn) return this.#quote(`  = ${this.#name(entry)} withdrawn`, entry.reason);
        const by = entry.by ? ` by ${quoteIfOdd(entry.by)}` : "";
        const verdict = `${entry.allowed ? "approved" : "denied"}${by}${entry.remember ? ", to be remembered" : ""}`;
        const head = `  = ${this.#name(entry)} ${verdict}`;
        const input = entry.input === undefined ? [] : this.#quote("  = With the input", printableJson(entry.input));
        return [...this.#quote(head, entry.reason), ...input];
      }
      case "answer_requested":
        return this.#quote(`  ? ${this.#name(entry)} needs an answer`, printableJson(entry.input), "yellow");
      case "tool_started": {
        if (entry.replacement === undefined) return [];
        const author = call?.decision?.input === undefined ? "a hook" : "its approval";
        // `printProgress` has seen neither the call nor its approval, if earlier runs logged both.
        const what = call?.decision || call?.sent !== undefined ? `input from ${author}` : "changed input";
        return this.#quote(`  > ${this.#name(entry)} with ${what}`, printableJson(entry.input), "cyan");
      }
      case "tool_finished":
      case "task_finished":
        return this.#result(entry, call && isWithdrawn(call, fold) ? "withdrawn" : entry.outcome);
      case "context_rewritten":
        return [remark(`History rewritten: ${REWRITE_CAUSES[entry.cause] ?? entry.cause}`)];
      case "cache_warmed":
        return []; // `keepAlives` tells of these together.
      case "summary_received":
        return entry.problem ? [remark(`Summary discarded: ${entry.problem}`)] : [];
      case "context_compacted": {
        const { trigger, tokensBefore, tokensAfter, dropped, summary, messages } = entry;
        const gone = `${plural(dropped.results.length, "result")} dropped or shortened`;
        const line = remark(
          `Compacted (${trigger}) from ${tokensBefore} to about ${tokensAfter} tokens; ${plural(messages.length, "message")} now, ${gone}`,
        );
        return [line, ...(summary ? this.#quote("  ! Summary", summary, "dim") : [])];
      }
      case "session_rewound":
        return [{ text: oneLine(`Rewound to before the prompt "${entry.before}" (entry ${entry.to})`), style: "bold" }];
      case "run_ended":
        return [closingLine(entry)];
    }
  }

  progress(event: { callId: string; name: string; data: unknown }): Line[] {
    const { data = "" } = event;
    return this.#quote(`  ~ ${this.#name(event)}`, typeof data === "string" ? data : printableJson(data), "dim");
  }

  /** What an entry wrote to the session's state. */
  state({ state = {} }: Stamp): Line[] {
    return Object.entries(state).flatMap(([key, value]) =>
      this.#quote(`  * State ${quoteIfOdd(key)}`, printableJson(value), "dim"),
    );
  }

  /** After a fallback, a return from one, or a choice by `beforeTurn`. */
  #changeOfModel({ agent, model }: Stamp & ReplyReceived): Line[] {
    const previous = this.#models.get(agent) ?? model;
    this.#models.set(agent, model);
    return model === previous ? [] : [remark(`The model is now ${model}`)];
  }

  #message({ source, content, taskId, notification }: MessageAdded): Line[] {
    if (taskId) return [remark(`Told the model the result of ${this.#name({ callId: taskId, name: taskId })}`)];
    if (source !== "loop") return this.#quote(source === "prompt" ? "Prompt" : "Steering", plainText(content));
    const untagged = plainText(content).replaceAll(/<\/?loop_notice>/g, "");
    if (notification) return this.#quote("Notification", untagged.replace(/^From the host.*\n/, ""));
    return this.#quote("  ! Told the model", untagged, "yellow", NOTICE_CHARS);
  }

  /** A gateway may serve every reply from another model, so only a change gets a line. */
  #servedBy({ agent, model, servedBy }: Stamp & ReplyReceived): Line[] {
    const previous = this.#servingModels.get(agent);
    this.#servingModels.set(agent, servedBy);
    if (servedBy === previous) return [];
    return [remark(servedBy ? `Served by ${servedBy}, in place of ${model}` : `Served by ${model} again`)];
  }

  #nameCalls(content: Block[]): void {
    const calls = content.filter(isCall);
    for (const call of calls) {
      const alike = calls.filter(({ name }) => name === call.name);
      const name = quoteIfOdd(shorten(call.name, PREVIEW_CHARS));
      this.#callNames.set(call.id, alike.length > 1 ? `${name}#${alike.indexOf(call) + 1}` : name);
    }
  }

  #name({ callId, name }: { callId: string; name: string }): string {
    return this.#callNames.get(callId) ?? quoteIfOdd(name);
  }

  #blocks(content: Block[], streamed: boolean): Line[] {
    let modelText = "";
    return content.flatMap((block, index) => {
      if ("input" in block) {
        return this.#quote(`  > ${this.#name({ ...block, callId: block.id })}`, printableJson(block.input), "cyan");
      }
      if (block.type === "thinking") return streamed ? [] : modelLines(LINE_STARTS.thinking, block.thinking);
      if (block.type === "redacted_thinking") return [];
      if (block.type !== "text") {
        return this.#quote(`  < ${quoteIfOdd(block.type)}`, "content" in block ? printableJson(block.content) : "");
      }
      // A cited answer is split over many blocks in mid-sentence.
      modelText = content[index - 1]?.type === "text" ? modelText + block.text : block.text;
      return streamed || content[index + 1]?.type === "text" ? [] : modelLines(LINE_STARTS.text, modelText);
    });
  }

  #result(entry: ToolFinished | TaskFinished, outcome: string): Line[] {
    if ("kept" in entry) return [{ text: `  ? ${this.#name(entry)} still waits`, style: "yellow" }];
    if ("background" in entry) return [{ text: `  & ${this.#name(entry)} goes on in the background`, style: "cyan" }];
    const whole = this.#uncut ? entry.full : undefined;
    const head = `  < ${this.#name(entry)} ${quoteIfOdd(outcome)}${whole ? " (clipped for the model)" : ""}`;
    const text = whole ?? plainText(entry.content);
    return this.#quote(
      head,
      entry.outcome === "denied" ? text.replace(/^Denied: /, "") : text,
      entry.outcome === "ok" ? undefined : "red",
    );
  }

  /** A heading followed by untrusted text: cut to fit the same line, or in full on lines that start with a bar. */
  #quote(head: string, quoted = "", style?: Style, maxChars = PREVIEW_CHARS): Line[] {
    const lines = this.#uncut ? printableLines(quoted) : [shorten(oneLine(quoted), maxChars)];
    if (lines.length === 1) return [{ text: lines[0] ? `${head}: ${lines[0]}` : head, style }];
    return [{ text: `${head}:`, style }, ...lines.map((line) => ({ text: `    | ${line}` }))];
  }
}

export function describeKeepAlives(sent: readonly CacheWarmed[]): string {
  const problems = sent.flatMap(({ problem }) => problem ?? []);
  const failed = problems.length > 0 ? `, of which ${problems.length} failed (${problems.at(-1)})` : "";
  return `${plural(sent.length, "keep-alive")}${failed}`;
}

const remark = (text: string): Line => ({ text: `  ! ${oneLine(text)}`, style: "yellow" });

const unusualStop = (stopReason: string): Line[] =>
  stopReason === "end_turn" || stopReason === "tool_use" ? [] : [remark(`The reply stopped at ${stopReason}`)];

const modelLines = (lineStart: Line, modelText: string): Line[] =>
  modelText.trim()
    ? printableLines(modelText.trimEnd()).map((line) => ({ ...lineStart, text: lineStart.text + line }))
    : [];

function plainText(content: ResultContent | Block[]): string {
  if (typeof content === "string") return content;
  return content
    .map((block) => (block.type === "text" ? block.text : `[${isReference(block) ? block.tool_name : block.type}]`))
    .join("\n");
}
