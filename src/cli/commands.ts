// The table of commands.
import { fork, remove, tag } from "./change.js";
import type { FlagName, Invocation } from "./flags.js";
import { list } from "./list.js";
import { show } from "./show.js";
import { view } from "./view.js";

export interface Command {
  about: string;
  /** A last one that ends in "..." may be repeated. */
  operands: string[];
  flags: FlagName[];
  required?: FlagName;
  onlyReads?: true;
  run(invocation: Invocation): Promise<void>;
}

export type CommandName = "list" | "show" | "view" | "fork" | "tag" | "delete";

export const COMMANDS: Record<CommandName, Command> = {
  list: {
    about: "List the sessions, latest first.",
    operands: [],
    flags: ["prefix", "tag", "limit"],
    onlyReads: true,
    run: list,
  },
  show: { about: "Print what the agent did, and why.", operands: ["ID"], flags: ["full"], onlyReads: true, run: show },
  view: {
    about: "Write a session as one HTML page.",
    operands: ["ID"],
    flags: ["out"],
    required: "out",
    onlyReads: true,
    run: view,
  },
  fork: { about: "Copy a session, or its start.", operands: ["ID", "NEW_ID"], flags: ["at"], run: fork },
  tag: { about: "Add tags to a session.", operands: ["ID", "TAG..."], flags: ["remove"], run: tag },
  delete: { about: "Delete a session for good.", operands: ["ID"], flags: [], run: remove },
};
