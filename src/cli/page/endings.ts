// The title, colour and reason that the page shows for each way in which a run can end.
import type { PromptDenied, RunEnded } from "../../log/entries.js";

export interface EndingLabel {
  title: string;
  tone: "ok" | "warn" | "bad";
  reason?: string;
}

export const UNFINISHED: EndingLabel = {
  title: "Unfinished",
  tone: "warn",
  reason: "The last run has no ending in the log: it is still going, its process died, or the session was forked here.",
};

export const REWOUND: EndingLabel = {
  title: "Rewound",
  tone: "warn",
  reason: "The latest prompts were taken back, with all that followed them. What they cost still counts.",
};

export const damaged = (entries: number): EndingLabel => ({
  title: "Damaged",
  tone: "bad",
  reason: `Part of this session cannot be read. The page shows its first ${entries} entries, and more may have followed.`,
});

export function endingLabel(ended: RunEnded | PromptDenied): EndingLabel {
  if (ended.type === "prompt_denied") return { title: "Prompt denied", tone: "warn", reason: ended.reason };
  switch (ended.status) {
    case "done":
      return { title: "Done", tone: "ok" };
    case "paused": {
      const waits = (what: string, needs?: "answer"): string[] => {
        const names = new Set(ended.pending.filter((call) => call.needs === needs).map(({ name }) => name));
        return names.size > 0 ? [`${what} ${[...names].join(", ")}`] : [];
      };
      const all = [...waits("a decision on"), ...waits("an answer to", "answer")];
      return { title: "Paused", tone: "warn", reason: `Waiting for ${all.join(", and for ")}.` };
    }
    case "limit":
    case "stuck":
      return { title: `Fuse blown: ${"limit" in ended ? ended.limit : "stuck"}`, tone: "bad", reason: ended.reason };
    case "aborted":
      return { title: "Aborted", tone: "warn", reason: ended.reason };
    default:
      return { title: ended.status === "refused" ? "Refused" : "Failed", tone: "bad", reason: ended.reason };
  }
}
