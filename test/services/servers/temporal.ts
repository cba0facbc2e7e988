import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, launch } from "./process.js";

const INSTALLED = join(import.meta.dirname, "../../../.tools/temporal/bin/temporal");

export interface Temporal {
  address: string;
  stop(): Promise<void>;
}

/** The dev server on loopback, in memory, and without the UI that would look for updates. */
export async function startTemporal(extraArgs: string[] = []): Promise<Temporal> {
  const command = process.env.TEMPORAL_BIN ?? INSTALLED;
  if (!existsSync(command)) throw new Error("Run scripts/install-services.sh, or set TEMPORAL_BIN to `temporal`.");
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const home = mkdtempSync(join(tmpdir(), "fuseloop-temporal-"));
  const options = { env: { HOME: home, TEMPORAL_VERSION_CHECK_DISABLED: "1" } };
  const args = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", String(port), ...extraArgs];
  const end = await launch(command, args, options, () =>
    promisify(execFile)(command, ["operator", "namespace", "describe", "-n", "default", "--address", address], options),
  );
  return {
    address,
    async stop() {
      await end("SIGKILL");
      rmSync(home, { recursive: true, force: true });
    },
  };
}
