import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

export function launch() {
  const { CHROMIUM_BIN, PATH = "" } = process.env;
  const onPath = PATH.split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  const executablePath = CHROMIUM_BIN || onPath.find((file) => existsSync(file));
  if (!executablePath) throw new Error("Chromium is not on PATH. Install it, or set CHROMIUM_BIN to its path.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...OFFLINE], env: { PATH } });
}
