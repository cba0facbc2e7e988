import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const START_MS = 60_000;

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Starts a server and waits until `probe` stops throwing. The function that it returns ends the server. */
export async function launch(
  command: string,
  args: string[],
  options: SpawnOptions,
  probe: () => Promise<unknown>,
): Promise<(signal: NodeJS.Signals) => Promise<void>> {
  const child = spawn(command, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  await once(child, "spawn");
  let said = "";
  child.stderr.on("data", (chunk) => (said = (said + chunk).slice(-4000)));
  const exited = once(child, "exit");
  const abandon = (): void => void child.kill("SIGINT");
  process.once("exit", abandon);
  const end = async (signal: NodeJS.Signals): Promise<void> => {
    process.off("exit", abandon);
    child.kill(signal);
    await exited;
  };
  for (const started = Date.now(); child.exitCode === null && Date.now() - started < START_MS; await sleep(100)) {
    if (
      await probe().then(
        () => true,
        () => false,
      )
    )
      return end;
  }
  await end("SIGKILL");
  throw new Error(`${command} did not start:\n${said}`);
}
