// Runs a bundle's `main` with web globals only, no other module, and neither eval nor WebAssembly.
import { readFileSync } from "node:fs";
import { createContext, SourceTextModule } from "node:vm";

const WEB_GLOBALS =
  `AbortController AbortSignal Blob DOMException Event EventTarget File FormData Headers ReadableStream
  Request Response TextDecoder TextEncoder TransformStream URL URLSearchParams atob btoa console crypto fetch performance
  queueMicrotask structuredClone`.split(/\s+/);

const [file, argument] = process.argv.slice(2);
const imports = [];

function refuse(specifier) {
  imports.push(specifier);
  throw new Error(`No such module: ${specifier}`);
}

const globals = {
  ...Object.fromEntries(WEB_GLOBALS.map((name) => [name, globalThis[name]])),
  // On the web a timer is a number, with no `unref`.
  setTimeout: (...args) => Number(setTimeout(...args)),
  clearTimeout,
};
const context = createContext(globals, { codeGeneration: { strings: false, wasm: false } });
const bundle = new SourceTextModule(readFileSync(file, "utf8"), { context, importModuleDynamically: refuse });
await bundle.link(refuse);
await bundle.evaluate();
console.log(JSON.stringify({ ...(await bundle.namespace.main(argument)), imports }));
