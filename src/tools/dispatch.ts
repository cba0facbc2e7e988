import { onAbort } from "../guards/abort.js";
import type { Call, Exchange } from "../log/conversation.js";
import { notRun, outcomeUnknown, type Answer, type ToolHost } from "./host.js";
import { report } from "./report.js";
import { vet, type Vetted } from "./vet.js";

/** A call has its answer, or is vetted and waits for approval, or stays open for the run's ending to deal with. */
type Attempt = Answer | Vetted | undefined;

const SUPERSEDED = "the user sent a new message first.";

/** Sees to it that each call of a reply gets exactly one result, and that side effects keep the model's order. */
export class Dispatcher {
  readonly #host: ToolHost;
  readonly #early = new Map<string, { attempt: Promise<Attempt>; controller: AbortController }>();
  #replyHasSideEffects = false;

  constructor(host: ToolHost) {
    this.#host = host;
  }

  /** Starts a call while its reply is still streaming, if that is safe. */
  offer(call: Call): void {
    const tool = this.#host.tools.get(call.name);
    this.#replyHasSideEffects ||= tool !== undefined && !tool.readOnly;
    if (this.#replyHasSideEffects || !tool || tool.subagent || call.malformed) return;
    const controller = new AbortController();
    const stopWatching = onAbort(this.#host.signal, () => controller.abort(this.#host.signal.reason));
    const attempt = this.#attempt(call, controller.signal);
    attempt.then(stopWatching, stopWatching);
    this.#early.set(call.id, { attempt, controller });
  }

  /** Aborts the early starts that nobody will collect, and gets ready for the next reply. */
  dropEarly(): void {
    for (const { controller } of this.#early.values()) controller.abort();
    this.#early.clear();
    this.#replyHasSideEffects = false;
  }

  /** Runs the open calls. It leaves some open only if one waits for approval, or the run was stopped. */
  async run(exchange: Exchange): Promise<void> {
    await this.#answerInterrupted(exchange);
    let blocked = false;
    for (const group of this.#groups(exchange.calls)) {
      const open = group.filter((call) => !call.result);
      if (blocked) await this.#askAhead(open);
      else {
        await this.#together(open.map((call) => this.#settle(call, exchange)));
        blocked = open.some((call) => !call.result);
      }
    }
    this.dropEarly();
  }

  /** Answers the open calls without running them. */
  async decline(calls: readonly Call[], why: string): Promise<void> {
    this.dropEarly();
    const open = calls.filter((call) => !call.result);
    await Promise.all(open.map((call) => report(this.#host, call, this.unanswered(call, why))));
  }

  unanswered(call: Call, why: string): Answer {
    const tool = this.#host.tools.get(call.name);
    if (call.started && tool?.subagent) return this.#host.describeUnfinished(call, why);
    const mayHaveActed = call.started && !tool?.readOnly;
    return mayHaveActed ? outcomeUnknown("the run was interrupted during the call.") : notRun(why);
  }

  /** A call that has started and has no result was cut off by a crash. Only some may run again. */
  async #answerInterrupted({ calls, supersededAt }: Exchange): Promise<void> {
    for (const call of calls) {
      const tool = this.#host.tools.get(call.name);
      const mayRerun =
        (tool?.readOnly || tool?.idempotent || tool?.final || tool?.subagent) && supersededAt === undefined;
      const why = supersededAt === undefined ? "it was interrupted." : SUPERSEDED;
      if (call.started && !call.result && !mayRerun) await report(this.#host, call, this.unanswered(call, why));
    }
  }

  /** Neighbours that may overlap form one group. Any other call is a group of its own. */
  #groups(calls: readonly Call[]): Call[][] {
    const groups: Call[][] = [];
    let shared: Call[] | undefined;
    for (const call of calls) {
      const tool = this.#host.tools.get(call.name);
      const overlaps = !tool || tool.readOnly || tool.parallel;
      if (overlaps && shared) shared.push(call);
      else groups.push([call]);
      shared = overlaps ? (shared ?? groups.at(-1)) : undefined;
    }
    return groups;
  }

  /** If one fails, the others are stopped and awaited, so that no call is answered twice. */
  async #together(settling: Promise<void>[]): Promise<void> {
    const errors: unknown[] = [];
    const stopAll = (error: unknown): void => {
      errors.push(error);
      this.#host.stop({ status: "aborted", reason: "The run failed." });
    };
    await Promise.all(settling.map((work) => work.catch(stopAll)));
    if (errors.length > 0) throw errors[0];
  }

  /** Why a call that has not started should not, in view of the others in its reply. */
  #objection(call: Call, { calls: batch, supersededAt }: Exchange): string | undefined {
    // An approval outlives a new prompt only if it came with it.
    const stands = call.decision && (!call.decision.allowed || call.decision.seq > (supersededAt ?? 0));
    if (supersededAt !== undefined && !stands) return SUPERSEDED;
    const earlier = batch.slice(0, batch.indexOf(call));
    if (earlier.some((other) => other.result?.outcome === "unknown"))
      return "the outcome of an earlier call in this reply is unknown.";
    const { tools } = this.#host;
    const failedToAct = ({ name, result }: Call): boolean =>
      result !== undefined && result.outcome !== "ok" && !tools.get(name)?.readOnly && !tools.get(name)?.final;
    if (!tools.get(call.name)?.final || !batch.some(failedToAct)) return undefined;
    return "an earlier call in this reply failed. Read its result before you give your answer.";
  }

  async #settle(call: Call, exchange: Exchange): Promise<void> {
    const host = this.#host;
    const objection = !call.started && this.#objection(call, exchange);
    if (objection) return report(host, call, notRun(objection));

    if (!call.asked) {
      const attempt = await (this.#early.get(call.id)?.attempt ?? this.#attempt(call, host.signal));
      this.#early.delete(call.id);
      if (!attempt) return;
      if ("outcome" in attempt) return report(host, call, attempt);
      await this.#ask(call, attempt);
    }
    if (!call.decision) {
      const decision = await host.decide({
        callId: call.id,
        name: call.name,
        input: call.asked?.input,
        agent: host.path,
      });
      if (decision === undefined) return;
      await host.record(decision);
    }
    const answer = (await this.#attempt(call, host.signal)) as Answer | undefined;
    if (answer) await report(host, call, answer);
  }

  async #attempt(call: Call, signal: AbortSignal): Promise<Attempt> {
    const vetted = await vet(this.#host, call, signal);
    if ("outcome" in vetted) {
      if (vetted.outcome === "not_run") return undefined;
      return call.started ? this.unanswered(call, "it was interrupted, and may not run again.") : vetted;
    }
    return vetted.needsApproval ? vetted : this.#host.perform(call, vetted, signal);
  }

  /** Calls behind a waiting one cannot run yet, but a person can decide on all of them at once. */
  async #askAhead(calls: readonly Call[]): Promise<void> {
    for (const call of calls) {
      if (call.asked) continue;
      const vetted = await vet(this.#host, call, this.#host.signal);
      if (!("outcome" in vetted) && vetted.needsApproval) await this.#ask(call, vetted);
    }
  }

  #ask(call: Call, { logged }: Vetted): Promise<void> {
    return this.#host.record({ type: "approval_requested", callId: call.id, name: call.name, ...logged });
  }
}
