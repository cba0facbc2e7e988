// The start of a run: opens the session, checks what the caller brought against the log, and logs it.
import type { Call } from "../log/calls.js";
import { isDone, noticeTest, openCalls, type Conversation } from "../log/conversation.js";
import type { ApprovalDecided } from "../log/entries.js";
import { conversationOf } from "../log/fold.js";
import type { Log } from "../log/log.js";
import { asTheyRan, isSideEffectList } from "../log/traces.js";
import { isResult, textOf, type Block, type Message } from "../messages/messages.js";
import { normalizeHistory, normalizePrompt, type UserMessage } from "../messages/normalize.js";
import { unansweredResultIds, withoutRefusalMark, withoutUnanswered } from "../messages/refused.js";
import { isAnswer } from "../messages/server-work.js";
import type { AgentOptions, Prompt } from "../options/options.js";
import { stoppableStore } from "../sessions/live.js";
import { STOP_TASK } from "../tools/execute.js";
import { misuse } from "../util/errors.js";
import type { Agent, RunState } from "./agent.js";
import { addNotice, addUserMessage, passedOn } from "./inbox.js";
import type { Outcome } from "./run.js";

/** What a run brings, checked and ready to log. */
export interface Start {
  /** Of a subagent's tool. */
  name?: string;
  /** Undefined if there is no new one. */
  prompt?: UserMessage;
  /** Set if `prompt` holds the host's words. */
  source?: "notification";
  /** Detaches the waiting calls that the prompt leaves open. */
  keepCalls?(): Promise<void>;
  imported?: ReturnType<typeof withoutRefusalMark> & { problems: string[] };
  decisions?: { call: Call; entry: ApprovalDecided }[];
  /** An earlier run left the history waiting for a reply. If the API rejects it now, smaller ones are tried. */
  wasLeftUnanswered?: boolean;
}

/**
 * For an engine that retries requests by itself: gives what earlier attempts used, by agent, which counts toward this
 * run's limits. Such an engine never aborts in order to retry, so an abort in the log is final.
 */
export type Retrying = (log: Log) => Promise<RunState["earlierTotals"]>;

/** Throws on misuse, and writes nothing. A request that the log has answered already gets that outcome. */
export async function openAndPrepare(agent: Agent, retrying?: Retrying): Promise<Start | Outcome> {
  const { run } = agent;
  const { session, whenBusy, promptId, approvals, answers } = agent.config.options;
  if (session) {
    const storage = session.storageFor({
      waitUntil: whenBusy === "wait" ? agent.signal : undefined,
      stop: () => agent.stop({ status: "aborted", reason: "The session was stopped." }),
      listen: (hear) => (run.events.listener = hear),
    });
    const wanted = [promptId ?? [], Object.keys({ ...approvals, ...answers })].flat();
    // An engine that retries has to get its stop into the log, however long that takes.
    await run.log.open(retrying ? storage : stoppableStore(storage, agent.stopped, agent.warn), wanted);
    agent.conversation = conversationOf(run.log.fold, agent.path);
  }
  run.earlierTotals = await retrying?.(run.log);
  const start = await checkAgainstLog(agent);
  const stored = session && (await (await import("./sent-twice.js")).storedOutcome(agent, retrying !== undefined));
  return stored ?? start;
}

async function checkAgainstLog(agent: Agent): Promise<Start> {
  const { conversation, config, run } = agent;
  const { promptId, compact, session, notification, whenPaused, messages = [] } = config.options;
  const isPromptLogged = promptId !== undefined && run.log.fold.promptSeqs.has(promptId);
  const prompt = isPromptLogged ? undefined : wordsOf(config.options);
  const isRetry = isPromptLogged || hasOnlyImportedHistory(conversation, messages);
  if (messages.length > 0 && conversation.messages.length > 0 && !isRetry)
    throw misuse(`\`messages\` cannot be given for session "${session?.id}", which has a history of its own.`);
  const problems: string[] = [];
  const imported = withoutRefusalMark(
    normalizeHistory(isRetry ? [] : messages, run.log.callIds, (problem) => problems.push(problem)),
  );
  const hasKept = openCalls(conversation).some(({ isKept }) => isKept);
  const hadStopTask = conversation.setup?.tools.some((tool) => "name" in tool && tool.name === STOP_TASK.name);
  const keeping =
    session && (notification || whenPaused || hadStopTask || hasKept) ? await import("./keep-calls.js") : undefined;
  const kept = prompt === undefined ? undefined : await keeping?.callsToKeep(agent);
  keeping?.offerWithdrawal(agent, Boolean(kept?.size) || hasKept);
  const decisions = await run.approver.takeOptions(agent, prompt !== undefined, kept);

  const last = imported.messages.at(-1) ?? conversation.messages.at(-1);
  if (prompt === undefined && !last) {
    throw misuse(
      `There is nothing to do: pass \`prompt\`, or ${session ? `a session that has messages ("${session.id}" has none)` : "`messages` to go on from"}.`,
    );
  }
  if (prompt === undefined && isAnswer(last) && !conversation.exchange && !compact && !isDone(conversation))
    throw misuse("`messages` ends with the model's reply, so a `prompt` is needed to go on.");
  return {
    prompt: prompt === undefined ? undefined : normalizePrompt(prompt),
    ...(notification && { source: "notification" }),
    keepCalls: kept && keeping!.planKeeping(agent, kept),
    imported: { ...imported, problems },
    decisions,
    wasLeftUnanswered: last !== undefined && last.role !== "assistant" && !isDone(conversation),
  };
}

export const wordsOf = ({ prompt, notification }: AgentOptions): Prompt | undefined => prompt ?? notification;

export const fromHost = ({ content }: UserMessage): string => passedOn("host", textOf(content));

/** A crash can leave the history imported and the prompt not yet added. */
function hasOnlyImportedHistory({ messages, promptSeq, setup }: Conversation, given: readonly Message[]): boolean {
  if (promptSeq !== undefined || setup || messages.length === 0) return false;
  return JSON.stringify(messages) === JSON.stringify(withoutRefusalMark(normalizeHistory(given)).messages);
}

/** The entries are not awaited one by one, so that they reach the store together. */
export async function recordRunStart(agent: Agent, start: Start): Promise<void> {
  const { prompt, source, imported, decisions = [] } = start;
  const { conversation, config, run } = agent;
  const { messages = [], isRefused, saidSince = [], problems = [] } = imported ?? {};
  const earlier = run.earlierTotals?.get(agent.path);
  if (earlier) agent.budget.countEarlierAttempts(earlier);
  agent.isBeforePrompt = prompt !== undefined;
  const writes = [agent.record({ type: "run_started", model: config.options.model })];
  for (const problem of problems) agent.warn("invalid_content", `In \`messages\`: ${problem}`);
  if (messages.length > 0)
    writes.push(agent.record({ type: "history_imported", messages, ...(isRefused && { refused: true }) }));
  for (const { call, entry } of decisions)
    writes.push(run.log.append(call.agent, entry).then((stored) => agent.announce(stored)));
  // Only a run that keeps calls waits here, since hooks must hear of those that it declines.
  if (start.keepCalls) await Promise.all([...writes, start.keepCalls()]);
  if (conversation.isRefused && (prompt || saidSince.length > 0)) writes.push(dropRefusedContent(agent, saidSince));
  const { promptId } = config.options;
  const time = prompt && timeNotice(conversation);
  if (prompt && source) {
    const about = { from: "host", notification: true, ...(promptId && { promptId }) } as const;
    writes.push(addNotice(agent, fromHost(prompt), about));
  } else if (prompt) writes.push(addUserMessage(agent, "prompt", prompt, promptId));
  if (time) writes.push(addNotice(agent, time, { tellsTime: true }));
  await Promise.all(writes);
}

const HOUR_MS = 3_600_000;
const LONG_GAP_HOURS = 3;

/** Without it the model takes "tomorrow" in an old message for tomorrow. It is appended, so the cache stays. */
function timeNotice({ timedAt = Infinity }: Conversation): string | undefined {
  const hours = Math.floor((Date.now() - timedAt) / HOUR_MS);
  if (hours < LONG_GAP_HOURS) return undefined;
  const gap = hours < 48 ? `${hours} hours` : `${Math.round(hours / 24)} days`;
  return `It is now ${new Date().toISOString().slice(0, 16)}Z. ${gap} have passed since the user's previous message, or the last note of the time.`;
}

/** The API goes on refusing for as long as the content that it refused is in the history. */
function dropRefusedContent(agent: Agent, saidSince: readonly Block[]): Promise<void> {
  const all = asTheyRan(agent.conversation);
  const isNotice = noticeTest(agent.conversation);
  const said = new Set(saidSince);
  // What stands in for the result of an open call is the loop's own, and a stub would say that the call had succeeded.
  const isOpen = (id: string): boolean => agent.conversation.calls.has(id);
  const stays = (block: Block): boolean =>
    isResult(block) ? isOpen(block.tool_use_id) : said.has(block) || (isNotice(block) && isSideEffectList(block));
  const withheld = unansweredResultIds(all).filter((id) => !isOpen(id));
  return agent.rewrite({ cause: "refusal", messages: withoutUnanswered(all, stays), withheld }, [
    "refused_content_dropped",
    "The API refused what followed the last reply, so the new prompt goes out without it.",
  ]);
}

/** For a run that ends before it has logged its start. */
export function warnOfUntaken({ inbox, config, warn }: Agent, { status, stored }: Outcome): void {
  const before = status === "refused" ? "The prompt was denied" : "The run was stopped before it began";
  const why = stored ? "The request had been answered already" : before;
  if (inbox.hasSteering) warn("steering_dropped", `${why}, so the steering that followed it was dropped too.`);
  if (!stored && Object.keys({ ...config.options.approvals, ...config.options.answers }).length > 0)
    warn("late_decision", `${why}, so the approvals and answers that came with it were not taken.`);
  if (inbox.hasNotifications) warn("notifications_dropped", `${why}, so no notification reached the model.`);
}
