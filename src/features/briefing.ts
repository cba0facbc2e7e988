// What a plugin of ours tells every subagent below the agent that has it.
import type { Hooks } from "../tools/hooks.js";

export interface Briefing {
  /** A subagent that has a briefing of its own on this topic does not get this one. */
  topic: string;
  instructions?: string;
  hooks: Pick<Hooks, "beforeTurn" | "beforeCompact">;
}

/** The key survives a copy of the hooks, and of this package. */
const BRIEFING = Symbol.for("fuseloop.briefing");

/** A briefing travels with a plugin's hooks, as its guards do. */
export const withBriefing = (hooks: Hooks, briefing: Briefing): Hooks => ({ ...hooks, [BRIEFING]: briefing }) as Hooks;

export const briefingsOf = (hooks: readonly Hooks[]): Briefing[] =>
  hooks.flatMap((one): Briefing | [] => Reflect.get(one, BRIEFING) ?? []);
