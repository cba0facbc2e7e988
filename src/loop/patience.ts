/** How often the loop answers each kind of setback before it gives up. */
export const PATIENCE = {
  /** In a row: an empty reply, prose where `output` wants a call, or a reply that had to be dropped. */
  noAnswer: 2,
  /** In a row: a reply that was cut off. */
  cutOff: 3,
  /** In a row: a turn that the server paused. */
  serverPause: 20,
  /** Since the user last spoke: `beforeStop` said to continue. */
  sentBack: 5,
};

export type Setback = keyof typeof PATIENCE;

export class Patience {
  readonly #used = new Map<Setback, number>();

  /** Counts a setback, and says whether the loop may answer it. */
  allows(setback: Setback): boolean {
    const used = (this.#used.get(setback) ?? 0) + 1;
    this.#used.set(setback, used);
    return used <= PATIENCE[setback];
  }

  noteProgress(): void {
    for (const setback of this.#used.keys()) if (setback !== "sentBack") this.#used.delete(setback);
  }

  reset(): void {
    this.#used.clear();
  }
}
