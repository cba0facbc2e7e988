export { postgresStore } from "./store.js";
export type { PostgresStoreOptions } from "./store.js";
