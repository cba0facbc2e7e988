import type { Hooks } from "fuseloop";
import { readConfig } from "./config.js";
import type { Service } from "./service.js";
import { poolSizeInput } from "./tools.js";

const MIN_POOL_SIZE = 5;
const MAX_POOL_SIZE = 100;

/** Checks what the model asks for. */
export const poolSizeGuard: Hooks = {
  beforeTool({ name, input }) {
    if (name === "setPoolSize") return checkPoolSize(poolSizeInput.parse(input).size, "The call");
  },
};

/** Checks what is on disk, however it got there. If the file cannot be read, the guard throws, and that denies. */
export function configGuard({ configPath, deployedPath }: Service): Hooks {
  return {
    beforeTool({ name }) {
      if (name === "deploy") return checkPoolSize(readConfig(configPath).dbPoolSize, "config.json");
      // Guards run again after an approval, so this also catches an edit made during the pause.
      if (name === "restart") return checkPoolSize(readConfig(deployedPath).dbPoolSize, "deployed.json");
    },
  };
}

/** The model reads the denial, so it names the range. */
function checkPoolSize(size: number, source: string): { deny: string } | undefined {
  if (size >= MIN_POOL_SIZE && size <= MAX_POOL_SIZE) return undefined;
  return { deny: `${source} has pool size ${size}; the safe range is ${MIN_POOL_SIZE} to ${MAX_POOL_SIZE}.` };
}
