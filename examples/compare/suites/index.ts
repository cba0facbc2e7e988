import type { Suite } from "../suite.js";
import { compaction } from "./compaction.js";
import { faults } from "./faults.js";
import { reconciliation } from "./reconciliation.js";

export const SUITES: ReadonlyMap<string, Suite> = new Map(Object.entries({ reconciliation, compaction, faults }));
