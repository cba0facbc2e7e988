import { AnthropicBedrock, AnthropicBedrockMantle } from "@anthropic-ai/bedrock-sdk";
import { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { EventStreamCodec } from "@smithy/core/event-streams";
import { OAuth2Client } from "google-auth-library";

// Each platform has its real client, and the server's side of its wire format for gateway.ts. An option that is left
// out here would make the SDK read the environment, or start a credential chain that ends at a metadata server.

const noCredentials = async () => () => Promise.reject(new Error("No AWS credentials."));
const aws = { apiKey: null, webhookKey: null, awsRegion: "us-east-1", providerChainResolver: noCredentials };

const sse = {
  contentType: "text/event-stream",
  frame: (event) => Buffer.from(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`),
};

const codec = new EventStreamCodec(
  (bytes) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

function binaryFrame(kind, type, payload) {
  const fields = { ":message-type": kind, [`:${kind}-type`]: type, ":content-type": "application/json" };
  const headers = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, { type: "string", value }]));
  return codec.encode({ headers, body: Buffer.from(JSON.stringify(payload)) });
}

export const bedrock = {
  name: "Bedrock",
  model: "us.anthropic.claude-sonnet-5-6",
  connect: (baseURL, signedIn = true) =>
    new AnthropicBedrock({ ...aws, baseURL, ...(signedIn && { awsAccessKey: "dummy-id", awsSecretKey: "dummy" }) }),
  path: /^\/model\/(?<model>[^/]+)\/invoke-with-response-stream$/,
  authorization: /^AWS4-HMAC-SHA256 Credential=dummy-id\/\d{8}\/us-east-1\/bedrock\/aws4_request/,
  toParams: ({ anthropic_version, anthropic_beta, ...body }) => ({ ...body, stream: true }),
  refuse: (status, { message }) => [
    status === 529 ? 503 : status,
    { message: message.replace(/^prompt is too long.*/, "Input is too long for requested model.") },
  ],
  contentType: "application/vnd.amazon.eventstream",
  frame(event) {
    if (event.type !== "error") return binaryFrame("event", "chunk", { bytes: base64(JSON.stringify(event)) });
    const type = event.error.type === "overloaded_error" ? "serviceUnavailableException" : event.error.type;
    return binaryFrame("exception", type, { message: event.error.message });
  },
};

export const mantle = {
  name: "Bedrock Mantle",
  model: "anthropic.claude-sonnet-5-6",
  connect: (url, signedIn = true) =>
    new AnthropicBedrockMantle({
      ...aws,
      baseURL: `${url}/anthropic`,
      ...(signedIn && { awsAccessKey: "dummy-id", awsSecretAccessKey: "dummy" }),
    }),
  path: /^\/anthropic\/v1\/messages$/,
  authorization: /^AWS4-HMAC-SHA256 Credential=dummy-id\/\d{8}\/us-east-1\/bedrock-mantle\/aws4_request/,
  toParams: (body) => body,
  refuse: (status, error) => [status, { type: "error", error }],
  ...sse,
};

const GOOGLE_STATUS = { 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED" };

export const vertex = {
  name: "Vertex",
  model: "claude-sonnet-5-6",
  connect(url, signedIn = true) {
    // The SDK's `accessToken` option does not do: without `authClient` it looks for default credentials at once.
    const authClient = new OAuth2Client();
    if (signedIn) authClient.setCredentials({ access_token: "dummy-token" });
    const place = { baseURL: `${url}/v1`, region: "us-east5", projectId: "dummy" };
    return new AnthropicVertex({ ...place, authClient, webhookKey: null });
  },
  path: /^\/v1\/projects\/dummy\/locations\/us-east5\/publishers\/anthropic\/models\/(?<model>[^/]+):streamRawPredict$/,
  authorization: /^Bearer dummy-token$/,
  toParams: ({ anthropic_version, ...body }) => body,
  refuse(code, error) {
    if (code in GOOGLE_STATUS)
      return [code, [{ error: { code, message: error.message, status: GOOGLE_STATUS[code] } }]];
    if (!error.message.startsWith("prompt is too long")) return [code, { type: "error", error }];
    return [413, { type: "error", error: { ...error, message: "Prompt is too long" } }];
  },
  ...sse,
};

const base64 = (text) => Buffer.from(text).toString("base64");
