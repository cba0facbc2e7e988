import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { serve } from "@hono/node-server";
import { openStore } from "../server/store.js";
import { chooseClient } from "../shared/client.js";
import { fail, UsageError } from "../shared/flags.js";
import { supportAgent } from "./agent.js";
import { createApp } from "./app.js";
import { buildPage } from "./build-page.js";
import { scriptedModel } from "./scripted-model.js";
import { Shop } from "./shop.js";

const USAGE = `Usage: npm run support -- [flags]

  --port N        on 127.0.0.1; default 8788
  --ai-sdk 6|7    the version in the page; default 7
  --dir FOLDER    where chats and orders are kept; default .fuseloop/support
  --database URL  keep the chats in PostgreSQL instead
  --live          use Claude; needs ANTHROPIC_API_KEY and costs money`;

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: {
      port: { type: "string", default: "8788" },
      "ai-sdk": { type: "string", default: "7" },
      dir: { type: "string", default: ".fuseloop/support" },
      database: { type: "string" },
      live: { type: "boolean", default: false },
      help: { type: "boolean" },
    },
  });
  if (flags.help) return console.log(USAGE);
  const aiSdk = Number(flags["ai-sdk"]);
  if (aiSdk !== 6 && aiSdk !== 7) throw new UsageError("--ai-sdk must be 6 or 7.");
  if (!/^\d+$/.test(flags.port) || Number(flags.port) > 65_535) throw new UsageError("--port must be from 0 to 65535.");

  const { client, label } = await chooseClient(flags, scriptedModel, { keepRequests: false });
  const { store } = openStore(flags, console.error);
  // A wrong URL should fail the start, and not the first request.
  await store.session("").info();
  const shop = new Shop(join(flags.dir, "orders"), console.log);
  const agent = supportAgent(client, shop);
  const page = await buildPage({ aiSdk, isLive: flags.live });
  const staffToken = randomBytes(24).toString("hex");
  const app = createApp({ agent, shop, store, page, aiSdk, staffToken });
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(flags.port) });
  await once(server, "listening");

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  console.log(`Model:    ${label}\nCustomer: ${url}/\nStaff:    ${url}/staff#${staffToken}`);
}

await main().catch((error: unknown) => fail(error, USAGE));
