import type { RunnerResult, Task } from "fuseloop/compare";
import type { FakeRequest, FakeScript } from "fuseloop/testing";

export const MODEL = "claude-sonnet-5-6";

export interface Verdict {
  score: number;
  note: string;
}

/** A task of `fuseloop/compare`, with a model for offline runs and a scorer that also sees the wire. */
export interface SuiteTask<Golden = unknown, Output = unknown> extends Pick<
  Task<Golden>,
  "name" | "prompt" | "golden"
> {
  /** Called for each trial, so that tools with state start afresh. */
  agent: Extract<Task["agent"], () => unknown>;
  script: FakeScript;
  score(result: RunnerResult<Output>, golden: Golden, requests: FakeRequest[]): Verdict;
}

export interface Suite {
  title: string;
  /** What a score means here. */
  about: string;
  tasks: SuiteTask[];
  /** What a reader of the table must also know. */
  notes(scripted: boolean): string[];
}
