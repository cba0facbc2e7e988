import { Readable } from "node:stream";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { render, toJson } from "../../src/tools/render.js";

const withJson = (json) => Object.assign(new Error("503"), { toJSON: () => json });
const brief = { name: "Error", message: "503" };
class Account {
  #balance = 1;
  get balance() {
    return this.#balance;
  }
}

test.each([
  ["a Response", new Response("x", { status: 404 }), "[Response: status 404, body not read]"],
  ["a web stream", new ReadableStream(), "[ReadableStream: not read]"],
  ["a Node stream", Readable.from(["x"]), "[Stream: not read]"],
  ["a generator", (function* () {})(), "[Generator: not read]"],
  ["an async generator", (async function* () {})(), "[AsyncGenerator: not read]"],
  ["an iterable", { async *[Symbol.asyncIterator]() {} }, "[Iterable: not read]"],
  ["the values of a Map", new Map([["a", 1n]]).values(), ["1"]],
  ["a Promise", Promise.resolve(1), "[Promise: not awaited]"],
  ["a Blob", new Blob(["abc"], { type: "text/plain" }), "[Blob: text/plain, 3 bytes, not read]"],
  ["bytes of text", new TextEncoder().encode("a héllo").subarray(2), "héllo"],
  ["a few bytes", new Uint8Array([0, 255]).buffer, [0, 255]],
  ["many bytes", new Uint8Array(5000), "[Binary data: 5000 bytes]"],
  ["a vector", new Float32Array([0.5, 1]), [0.5, 1]],
  ["big integers", new BigInt64Array([1n]), ["1"]],
  ["Headers", new Headers({ etag: "a", authorization: "x" }), { etag: "a", authorization: "[redacted]" }],
  ["no Headers", new Headers(), {}],
  ["a query", new URLSearchParams("a=1&a=2&b=3"), { a: ["1", "2"], b: "3" }],
  ["a WeakMap", new WeakMap(), "[WeakMap: contents not readable]"],
  ["private fields", new Account(), "[Account: contents not readable]"],
  ["boxed values", [Object("ab"), Object(0), Object(false)], ["ab", 0, false]],
  ["what is empty", [{}, new Map(), Object.create(null), new (class {})(), { a: undefined }], [{}, {}, {}, {}, {}]],
  ["an error from another realm", runInNewContext("new Error('503')"), brief],
  ["an error whose JSON has a request", withJson({ config: { headers: { custom: "x" } } }), brief],
  ["an error whose JSON has a secret", withJson({ url: "redis://:x@cache" }), brief],
  ["an error whose JSON is harmless", withJson({ code: 7 }), { code: 7 }],
])("%s inside a result", (_, value, expected) => {
  expect(JSON.parse(render({ value }))).toEqual({ value: expected });
  expect(JSON.parse(render([value]))).toEqual([expected]);
});

test("an input is copied as stored logs have it", () => {
  expect(toJson({ bytes: new Uint8Array([7]), account: new Account() })).toEqual({ bytes: { 0: 7 }, account: {} });
});

test("rendering leaves the value alone, and takes shared parts for no cycle", () => {
  const shared = { n: 1n };
  expect(render([shared, shared])).toBe('[{"n":"1"},{"n":"1"}]');
  expect(shared.n).toBe(1n);
});

test.each([
  ["a key named __proto__", JSON.parse('{"__proto__":{"a":1}}'), '{"__proto__":{"a":1}}'],
  ["a toJSON that reads its key", { a: { toJSON: (key) => key } }, '{"a":"a"}'],
  ["what JSON has no form for", { f() {}, list: [undefined, () => {}] }, '{"list":[null,null]}'],
  [
    "a toJSON that copies itself",
    {
      n: 1,
      toJSON() {
        return { ...this, n: this.n + 1 };
      },
    },
    '{"n":2}',
  ],
])("rendering %s", (_, value, expected) => {
  expect(render(value)).toBe(expected);
});

test("nesting without end is cut off", () => {
  const endless = () => ({ toJSON: () => [endless()] });
  expect(JSON.stringify(toJson(endless()))).toMatch(/^\[+"\[Array\]"\]+$/);
});
