// The `fuseloop/node` entry: the parts that need files or a terminal.
export { checkpoints, type Checkpoints, type CheckpointsOptions } from "./checkpoints/checkpoints.js";
export { fileStore } from "./store/file-store.js";
export { notes, type Notes, type NotesOptions } from "./notes/notes.js";
export { permissions, type PermissionRules } from "./permissions/permissions.js";
export { printProgress } from "./progress/progress.js";
export { projectFiles, type ProjectFiles } from "./project-files/project-files.js";
export type { ProjectFilesOptions } from "./project-files/agent-file.js";
export { terminalApprovals, type TerminalApprovalsOptions } from "./terminal-approvals.js";
export { workspace, type WorkspaceOptions } from "./workspace/workspace.js";
