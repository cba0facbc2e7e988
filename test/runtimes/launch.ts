// Installs the built package beside the app, and starts the app in Bun, Deno or workerd.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cp, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { build } from "esbuild";

const here = import.meta.dirname;
const root = join(here, "../..");

const SERVE = {
  bun: `console.log(JSON.stringify({ port: Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: app.fetch }).port }));`,
  deno: `Deno.serve({ hostname: "127.0.0.1", port: 0, onListen: (at) => console.log(JSON.stringify(at)) }, app.fetch);`,
};
// The addon is allowed, so that nothing but fuseloop's own check keeps it from loading.
const DENO_MAY = ["net=127.0.0.1", "env", "read", "write", "sys", "ffi"].map((what) => `--allow-${what}`);
const RUN = { bun: ["--no-install"], deno: ["run", "--cached-only", "--no-lock", ...DENO_MAY] };

// With no flag for Node compatibility. Its requests can reach nothing but this machine's loopback address.
const WORKERD_CONFIG = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "app", worker = (modules = [(name = "app", esModule = embed "bundle.js")], compatibilityDate = "2025-09-01")),
    (name = "internet", network = (allow = ["127.0.0.1/32"])),
  ],
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "app")],
);`;

const bin = (runtime) => join(here, "node_modules/.bin", runtime);
const optionsIn = (folder) => ({
  cwd: join(folder, "app"),
  env: { PATH: dirname(process.execPath), HOME: folder, DO_NOT_TRACK: "1", DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" },
});

export async function install(folder) {
  const app = join(folder, "app");
  await symlink(join(root, "node_modules"), join(folder, "node_modules"), "junction");
  for (const path of ["dist", "package.json"]) {
    await cp(join(root, path), join(app, "node_modules/fuseloop", path), { recursive: true });
  }
  for (const file of ["app.js", "worker.js", "stores.js"]) await cp(join(here, file), join(app, file));
  await cp(join(root, "test/clients/web-app.js"), join(app, "web-app.js"));
  await writeFile(join(app, "package.json"), JSON.stringify({ type: "module" }));
  for (const [name, code] of Object.entries(SERVE)) {
    await writeFile(
      join(app, `serve-${name}.js`),
      `import { createApp } from "./app.js";\nconst app = createApp();\n${code}`,
    );
  }
  await writeFile(join(app, "config.capnp"), WORKERD_CONFIG);
  await build({
    entryPoints: [join(app, "worker.js")],
    outfile: join(app, "bundle.js"),
    external: ["cloudflare:workers"],
    bundle: true,
    format: "esm",
    platform: "browser",
    conditions: ["workerd", "worker"],
  });
}

/** Each runtime prints its port as a line of JSON. */
export async function serve(runtime, folder) {
  const args =
    runtime === "workerd" ? ["serve", "config.capnp", "--control-fd=1"] : [...RUN[runtime], `serve-${runtime}.js`];
  const child = spawn(bin(runtime), args, { ...optionsIn(folder), stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const [line] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    exited.then(([code]) => Promise.reject(new Error(`${runtime} ended with code ${code}.`))),
  ]);
  return { url: `http://127.0.0.1:${JSON.parse(line).port}`, stop: () => (child.kill("SIGKILL"), exited) };
}

/** Rejects unless the script ends with code 0. */
export async function runScript(runtime, folder, ...args) {
  const { stdout } = await promisify(execFile)(bin(runtime), [...RUN[runtime], ...args], optionsIn(folder));
  return JSON.parse(stdout);
}
