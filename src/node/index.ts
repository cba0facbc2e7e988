export { fileStore } from "./file-store.js";
export { notes, type Notes } from "./notes.js";
