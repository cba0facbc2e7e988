import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { ToolError } from "fuseloop";
import { z } from "zod";

// Strict, so that a misspelt key is reported and not ignored. The safe range is policy, and so belongs to the guards.
const configSchema = z.strictObject({ dbPoolSize: z.int().min(0), queryTimeoutMs: z.int().positive() });
export type Config = z.infer<typeof configSchema>;

/** The one reader, so that a guard and a tool never understand a file differently. */
export function readConfig(path: string): Config {
  try {
    // TextDecoder drops the byte-order mark that some editors add.
    return configSchema.parse(JSON.parse(new TextDecoder().decode(readFileSync(path))));
  } catch (error) {
    if (error instanceof z.ZodError) throw new ToolError(`${basename(path)} is not valid:\n${z.prettifyError(error)}`);
    if (error instanceof SyntaxError)
      throw new ToolError(`${basename(path)} is not plain UTF-8 JSON: ${error.message}`);
    throw error;
  }
}

export function writeConfig(path: string, config: Config): void {
  writeFileSync(path, `${JSON.stringify(config, null, 2)}\n`);
}
