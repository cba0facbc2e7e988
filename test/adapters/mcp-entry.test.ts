import { afterEach, expect, test, vi } from "vitest";
import { resolveSource } from "../../src/adapters/mcp/options.js";
import { connect, listed, namesOf, rawServer } from "./mcp-support.js";

const url = "http://127.0.0.1/mcp";
afterEach(() => vi.unstubAllEnvs());

test.each([
  [{ type: "http", url, description: "Notes", disabled: false, tools: ["*"], env: {} }, { url }],
  [
    { url: "${ENTRY_UNSET:-http://127.0.0.1}/mcp", headers: { key: "Bearer ${ENTRY_KEY}" } },
    { url, headers: { key: "Bearer k$&" } },
  ],
  [
    {
      type: "stdio",
      command: "${ENTRY_EMPTY:-node}",
      args: ["${OWN}", "$HOME"],
      env: { OWN: "${ENTRY_KEY}" },
      timeout: 5,
    },
    { command: "node", args: ["k$&", "$HOME"], env: { OWN: "k$&" } },
  ],
])("the entry %j is taken as written", (entry, source) => {
  vi.stubEnv("ENTRY_KEY", "k$&").stubEnv("ENTRY_EMPTY", "");
  expect(resolveSource(entry)).toEqual(source);
});

test.each([
  [{ type: "sse", url }, '"sse"'],
  [{ type: "stdio", url }, "needs a `command`"],
  [{ url, headers: { key: "${ENTRY_UNSET}" } }, "ENTRY_UNSET is not set"],
  [{ url, oauth: { clientId: "a" } }, "oauth"],
  [{ url, disabled: true }, "disabled"],
  [{ url, disabledTools: ["drop"] }, "`only`"],
  [{ mcpServers: { one: { url } } }, "one entry"],
])("the entry %j is refused", (entry, words) => expect(() => resolveSource(entry)).toThrow(words));

test("a long prefix stays whole", async () => {
  const prefix = `mcp__${"server".repeat(10)}__`;
  const names = namesOf(await connect(await rawServer([listed("click"), listed("a.b")]), { prefix }));
  expect(names).toEqual([`${prefix}a_b_2e7336dc`, `${prefix}click`]);
});
