export type { ClaudeAgentSdkOptions } from "./options.js";
export { runWithClaudeAgentSdk, type ClaudeAgentSdkResult } from "./run.js";
