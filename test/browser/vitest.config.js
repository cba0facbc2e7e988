import { join } from "node:path";
import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  root: join(import.meta.dirname, "../.."),
  resolve: base.resolve,
  test: {
    include: ["test/browser/**/*.test.ts"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    fileParallelism: false,
    expect: { poll: { timeout: 20_000 } },
  },
});
