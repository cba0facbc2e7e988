import { storeConformance } from "fuseloop/testing";
import { expect, test } from "vitest";
import { usePostgres } from "./support.js";

const database = usePostgres();

test.each(storeConformance(() => database().store()).map(({ name, run }) => [name, run]))("%s", async (_, run) => {
  await expect(run()).resolves.toBeUndefined();
});
