import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { bearerAuth } from "hono/bearer-auth";
import { z } from "zod";

const Account = z.strictObject({
  tenant: z.string().min(1),
  user: z.string().min(1),
  token: z.string().regex(/^[\w.~+/-]{16,}=*$/, "A token needs 16 or more letters, digits or any of _.~+/-"),
});
export type Account = z.infer<typeof Account>;

export const Accounts = z
  .array(Account)
  .min(1)
  .refine((all) => new Set(all.map(({ token }) => token)).size === all.length, "Two accounts share a token");

export interface Env {
  Variables: { account: Account };
}

export function authenticate(accounts: Account[]): MiddlewareHandler<Env> {
  const message = { error: "unauthorized", message: "Send a known token as `Authorization: Bearer TOKEN`." };
  return bearerAuth({
    verifyToken(token, c) {
      const [account] = accounts.filter((known) => timingSafeEqual(digest(known.token), digest(token)));
      if (account) c.set("account", account);
      return account !== undefined;
    },
    noAuthenticationHeader: { message },
    invalidAuthenticationHeader: { message },
    invalidToken: { message },
  });
}

/** Starts every session id of the tenant. Encoding keeps the tenant "a" out of the sessions of "a/b". */
export const prefixOf = ({ tenant }: Account): string => `${encodeURIComponent(tenant)}/`;

/** timingSafeEqual needs equal lengths. */
const digest = (token: string): Buffer => createHash("sha256").update(token).digest();
