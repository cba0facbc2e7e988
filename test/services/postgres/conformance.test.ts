import { storeConformance } from "fuseloop/testing";
import { test } from "vitest";
import { usePostgres } from "./support.js";

const database = usePostgres();

for (const { name, run } of storeConformance(() => database().store())) test(name, run);
