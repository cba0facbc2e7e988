// `checkpoints()`: a plugin that takes a snapshot of a directory around each call with side effects, and a way to rewind it.
import { resolve, sep } from "node:path";
import type { Plugin } from "../../options/options.js";
import { Session } from "../../sessions/session.js";
import type { Store } from "../../sessions/store.js";
import type { Hooks } from "../../tools/hooks.js";
import { checkOptions, misuse } from "../../util/errors.js";
import { checkpointHooks } from "./hooks.js";
import { Timeline, type Rewound } from "./timeline.js";

export interface CheckpointsOptions {
  /** The directory that the tools work in. It need not be a repository. */
  directory: string;
  /** Where the snapshots go: a directory for nothing else, which sessions may share. */
  gitDir: string;
  /** The session of the runs that get the hooks. */
  session: Session;
}

export interface Checkpoints extends Pick<Plugin, "name"> {
  /** Give these to every run of the session. They take a snapshot at each prompt, and around each call with side effects. */
  hooks: Hooks;
  /**
   * Puts the directory back as it was at the entry whose seq is `at`, `before` the prompt with that `promptId`, or as an
   * earlier rewind `saved` it. `before` keeps the changes of calls that were made before that prompt and ended after it,
   * as `session.rewind` keeps their results. The log stays as it is. Rejects with code `busy` while a run of any session is at work.
   */
  rewind(to: { at: number } | { before: string } | { saved: string }): Promise<Rewound>;
  /**
   * Removes this session's snapshots of the directory from the disk, before or after the session itself is deleted. What
   * other sessions need stays: `store` is the session's own, where its forks are looked for.
   */
  drop(store: Store): Promise<void>;
}

/**
 * Snapshots of a working directory, tied to a session's log. Making them reads and writes nothing.
 *
 * @example
 * ```ts
 * const session = fileStore(".fuseloop").session("refactor");
 * const history = checkpoints({ directory: "work", gitDir: ".checkpoints", session });
 * await runAgent({ ...agent, session, plugins: [history], prompt: "Rename the module." });
 * await history.rewind({ at: 0 });
 * ```
 */
export function checkpoints(options: CheckpointsOptions): Checkpoints {
  const timeline = new Timeline(resolveOptions(options));
  return {
    name: "checkpoints",
    hooks: checkpointHooks(timeline),
    async rewind(to) {
      checkOptions("rewind", to, ["at", "before", "saved"]);
      // Being the session's writer keeps runs away until the files are in place.
      const writer = await options.session.open();
      return timeline.rewind(to).finally(() => writer.close());
    },
    async drop(store) {
      if (typeof store?.list !== "function") throw misuse("drop needs the session's store, to find its forks.");
      const writer = await options.session.open();
      return timeline.drop(() => otherSessions(store, options.session.id)).finally(() => writer.close());
    },
  };
}

async function otherSessions(store: Store, id: string): Promise<Session[]> {
  // One page, because a session that is written to meanwhile would move past a cursor.
  const { sessions } = await store.list({ limit: 2 ** 30 });
  return sessions.flatMap((other) => (other.id === id ? [] : store.session(other.id)));
}

function resolveOptions(options: CheckpointsOptions): CheckpointsOptions {
  checkOptions("checkpoints", options, ["directory", "gitDir", "session"]);
  for (const key of ["directory", "gitDir"] as const)
    if (typeof options[key] !== "string" || !options[key]) throw misuse(`checkpoints: \`${key}\` must be a path.`);
  if (!(options.session instanceof Session)) throw misuse("checkpoints: `session` must come from store.session(id).");
  const [directory, gitDir] = [resolve(options.directory), resolve(options.gitDir)];
  if ((directory + sep).startsWith(gitDir + sep)) throw misuse("checkpoints: `gitDir` cannot be or hold `directory`.");
  return { directory, gitDir, session: options.session };
}
