import { join } from "node:path";
import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

// Each file starts the servers that it needs. They run in turn, since leases and heartbeats need a free core.
export default defineConfig({
  root: join(import.meta.dirname, "../.."),
  resolve: base.resolve,
  test: { include: ["test/services/**/*.test.ts"], testTimeout: 120_000, hookTimeout: 120_000, fileParallelism: false },
});
