export { checkpoints, type Checkpoints, type CheckpointsOptions } from "./checkpoints.js";
export { fileStore } from "./file-store.js";
export { notes, type Notes } from "./notes.js";
export { projectFiles, type ProjectFiles } from "./project-files.js";
