export interface Entrant {
  label: string;
  /** In runners/. */
  file: string;
  /** Whose node_modules it imports from. That of bench/ holds pi's older copy of the Anthropic SDK. */
  home: "root" | "bench";
  kind: "floor" | "ours" | "framework";
  threads?: boolean;
}

const ENTRANTS = {
  floor: { label: "SDK calls alone", file: "floor", home: "root", kind: "floor" },
  bare: { label: "bare SDK loop", file: "bare", home: "root", kind: "floor" },
  fuseloop: { label: "fuseloop", file: "fuseloop", home: "root", kind: "ours" },
  "fuseloop-threads": { label: "fuseloop, threads", file: "fuseloop", home: "root", kind: "ours", threads: true },
  toolrunner: { label: "toolRunner", file: "tool-runner", home: "root", kind: "framework" },
  "toolrunner-threads": {
    label: "toolRunner, threads",
    file: "tool-runner",
    home: "root",
    kind: "framework",
    threads: true,
  },
  vercel: { label: "Vercel AI SDK", file: "vercel", home: "bench", kind: "framework" },
  pi: { label: "pi-agent-core", file: "pi", home: "bench", kind: "framework" },
} satisfies Record<string, Entrant>;

export type RunnerName = keyof typeof ENTRANTS;

export const FIELD: Record<RunnerName, Entrant> = ENTRANTS;
export const RUNNER_NAMES = Object.keys(FIELD) as RunnerName[];
