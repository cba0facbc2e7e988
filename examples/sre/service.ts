import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readConfig, writeConfig, type Config } from "./config.js";
import { simulate, type Metrics } from "./traffic.js";

const FAULTY_CONFIG: Config = { dbPoolSize: 10, queryTimeoutMs: 2_000 };

/** A checkout service that lives in a folder. A change is edited, then deployed, and takes effect at a restart. */
export class Service {
  readonly configPath: string;
  readonly deployedPath: string;
  readonly #logPath: string;
  readonly #metricsPath: string;

  constructor(readonly dir: string) {
    this.configPath = join(dir, "config.json");
    this.deployedPath = join(dir, "deployed.json");
    this.#logPath = join(dir, "service.log");
    this.#metricsPath = join(dir, "metrics.json");
  }

  /** Starts the incident, unless the folder has one. It overwrites no config. */
  setUp(): void {
    mkdirSync(this.dir, { recursive: true });
    for (const path of [this.configPath, this.deployedPath]) if (!existsSync(path)) writeConfig(path, FAULTY_CONFIG);
    if (!existsSync(this.#metricsPath)) this.restart();
  }

  logs(): string[] {
    return readFileSync(this.#logPath, "utf8").trimEnd().split("\n");
  }

  metrics(): Metrics {
    return JSON.parse(readFileSync(this.#metricsPath, "utf8"));
  }

  setPoolSize(dbPoolSize: number): Config {
    const config = { ...readConfig(this.configPath), dbPoolSize };
    writeConfig(this.configPath, config);
    return config;
  }

  deploy(): Config {
    const config = readConfig(this.configPath);
    writeConfig(this.deployedPath, config);
    return config;
  }

  restart(): Config {
    const config = readConfig(this.deployedPath);
    const { metrics, logs } = simulate(config);
    appendFileSync(this.#logPath, logs.map((line) => `${new Date().toISOString()} ${line}\n`).join(""));
    writeFileSync(this.#metricsPath, `${JSON.stringify(metrics, null, 2)}\n`);
    return config;
  }
}
