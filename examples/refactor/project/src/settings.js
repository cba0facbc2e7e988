import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const DEFAULTS = { showDone: false, bullet: "-" };

export class Settings {
  constructor(directory) {
    this.file = join(directory, "settings.json");
  }

  all() {
    const saved = existsSync(this.file) ? JSON.parse(readFileSync(this.file, "utf8")) : {};
    return { ...DEFAULTS, ...saved };
  }

  set(name, value) {
    if (!Object.hasOwn(DEFAULTS, name)) throw new Error(`No setting ${name}.`);
    const settings = { ...this.all(), [name]: value };
    writeFileSync(this.file, JSON.stringify(settings));
  }
}
