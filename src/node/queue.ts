// Makes the jobs of this process that need the same thing take turns: a directory, a lock file or a keyboard.

const lastJobs = new Map<string | object, Promise<unknown>>();

/** Runs `job` once the earlier jobs for `key` have ended. */
export function inTurn<T>(key: string | object, job: () => Promise<T>): Promise<T> {
  const result = (lastJobs.get(key) ?? Promise.resolve()).then(job);
  const ended: Promise<unknown> = result
    .catch(() => {})
    .then(() => lastJobs.get(key) === ended && lastJobs.delete(key));
  lastJobs.set(key, ended);
  return result;
}
