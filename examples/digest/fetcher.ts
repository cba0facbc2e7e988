import { MIMEType } from "node:util";
import { ToolError } from "fuseloop";

const LIMITS = { bytes: 5_000_000, ms: 15_000, redirects: 5 };
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

export interface Page {
  /** After any redirects. */
  url: string;
  type: string;
  text: string;
}

export type Fetcher = (url: string, signal?: AbortSignal) => Promise<Page>;

/** Fetches only from the scheme, host and port of each URL in `allowed`. */
export function fetcher(allowed: string[], limits = LIMITS): Fetcher {
  const origins = new Set(allowed.map((url) => new URL(url).origin));

  async function follow(url: URL, signal: AbortSignal): Promise<Page> {
    for (let hop = 0; hop <= limits.redirects; hop++) {
      const origin = `${url.protocol}//${url.host}`;
      if (!origins.has(origin)) throw new ToolError(`${origin} is not a configured host.`);
      // Left to itself, fetch would follow a redirect to any host.
      const response = await fetch(url, { redirect: "manual", signal });
      if (response.ok) return read(url.href, response, limits.bytes);
      await response.body?.cancel();
      const location = response.headers.get("location");
      if (!location || !REDIRECTS.has(response.status)) throw new ToolError(`The server answered ${response.status}.`);
      url = new URL(location, url);
    }
    throw new ToolError(`More than ${limits.redirects} redirects.`);
  }

  return async (url, signal) => {
    // One deadline covers every redirect and the body.
    const deadline = AbortSignal.timeout(limits.ms);
    try {
      return await follow(new URL(url), signal ? AbortSignal.any([signal, deadline]) : deadline);
    } catch (error) {
      throw deadline.aborted ? new ToolError(`The page took more than ${limits.ms} ms.`) : error;
    }
  };
}

async function read(url: string, response: Response, maxBytes: number): Promise<Page> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  // Counted as it arrives: Content-Length may be missing, or be the compressed size.
  for await (const chunk of response.body ?? []) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new ToolError(`The page has more than ${maxBytes} bytes.`);
    chunks.push(chunk);
  }
  const { essence, params } = new MIMEType(response.headers.get("content-type") ?? "text/html");
  return { url, type: essence, text: new TextDecoder(params.get("charset") ?? "utf-8").decode(Buffer.concat(chunks)) };
}
