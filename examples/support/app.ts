// The routes. The whole chat is the one call of `chatHandler`.
import { randomUUID } from "node:crypto";
import type { Store } from "fuseloop";
import { chatHandler } from "fuseloop/ui";
import { Hono } from "hono";
import { setCookie } from "hono/cookie";
import { secureHeaders } from "hono/secure-headers";
import { parse } from "hono/utils/cookie";
import type { Agent } from "./agent.js";
import type { Page } from "./build-page.js";
import type { Shop } from "./shop.js";
import { staffRoutes } from "./staff.js";

export interface AppOptions {
  agent: Agent;
  shop: Shop;
  store: Store;
  page: Page;
  aiSdk: 6 | 7;
  staffToken: string;
}

/** Stands in for your sign-in: whoever holds the random cookie is that customer. */
function customerOf(request: Request): string | undefined {
  const { customer = "" } = parse(request.headers.get("cookie") ?? "", "customer");
  return /^[\da-f-]{36}$/.test(customer) ? customer : undefined;
}

export function createApp(options: AppOptions): Hono {
  const { agent, store, page, aiSdk } = options;
  const chat = chatHandler(
    ({ request, chatId }) => {
      const customer = customerOf(request);
      if (!customer) return Response.json({ message: "Reload the page to sign in." }, { status: 401 });
      return { ...agent, context: { customer }, session: store.session(`${customer}/${chatId}`) };
    },
    {
      mayDecide: ({ call }) => call.name === "cancel_order",
      mayAnswer: ({ call }) => call.name === "get_time_zone",
      aiSdk,
    },
  );

  const app = new Hono();
  app.use(secureHeaders({ contentSecurityPolicy: { defaultSrc: ["'self'"], imgSrc: ["data:"] } }));
  app.all("/api/chat/*", (c) => chat(c.req.raw));
  app.route("/api/staff", staffRoutes(options));
  app.get("/page.js", (c) => c.body(page.js, 200, { "content-type": "text/javascript" }));
  app.get("/page.css", (c) => c.body(page.css, 200, { "content-type": "text/css" }));
  app.on("GET", ["/", "/staff"], (c) => {
    if (!customerOf(c.req.raw)) setCookie(c, "customer", randomUUID(), { httpOnly: true, sameSite: "Lax" });
    return c.html(page.html);
  });
  return app;
}
