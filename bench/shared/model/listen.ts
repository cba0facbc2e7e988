import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";

/** Answers on loopback while `client` runs. */
export async function listening<T>(answer: RequestListener, client: (baseURL: string) => Promise<T>): Promise<T> {
  // A connection that closed while a busy client was not looking would cost it a retry.
  const server = createServer({ keepAliveTimeout: 600_000 }, answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    return await client(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  } finally {
    server.close();
    server.closeAllConnections();
  }
}
