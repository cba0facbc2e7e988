// Finds the code from this file's own place, and leaves the working directory alone so that the user's paths hold.
import { join } from "node:path";
import { register } from "tsx/esm/api";

register({ tsconfig: join(import.meta.dirname, "../../../tsconfig.json") });
await import("../main.ts");
