import { defineConfig } from "vitest/config";

export default defineConfig({
  resolve: { alias: aliases() },
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["test/services/**", "test/browser/**", "test/runtimes/**"],
    setupFiles: ["test/preload.ts"],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000 } },
    pool: "threads",
    isolate: false,
    maxWorkers: 2,
  },
});

// Examples and tests import the package by name, as users do; here the name means the source.
function aliases() {
  const source = `${import.meta.dirname}/src`;
  return [
    { find: /^fuseloop$/, replacement: `${source}/index.ts` },
    { find: /^fuseloop\/(testing|node|compare|ui)$/, replacement: `${source}/$1/index.ts` },
    { find: /^fuseloop\/(.+)$/, replacement: `${source}/adapters/$1/index.ts` },
  ];
}
