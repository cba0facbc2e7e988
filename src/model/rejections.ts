// What a rejected request is blamed for. Most runs never load this file.
import { AgentError } from "../util/errors.js";
import {
  apiMessageOf,
  explanationOf,
  FailedReply,
  fieldsOf,
  isContentPolicyError,
  isFirewallPage,
  statusOf,
  tellsOfOverflow,
} from "./api-errors.js";

const WINDOW = [
  /(?:tokens|\+ \d+) > (\d+)/,
  /(?:context|prompt|model|allowed input) (?:length|size|window|limit|window limit) (?:is |of |\()?(?:only )?(\d+)/i,
  /(?:tokens allowed \(|exceeds the limit of |token limit: |should be \[1, |must be <= |must have less than )(\d+)/i,
  /(\d+) maximum context/i,
];

const PROMPT_TOKENS = [
  /(\d+)(?: tokens| \+ \d+) > \d/,
  // These come before the others, whose figure includes the tokens that were asked for the reply.
  /(\d+) (?:of text input|in (?:the messages|your prompt)|input tokens|tokens from the input)/i,
  /(?:request \(|input \(|resulted in |contains |requested:? (?:about )?|token count (?:of |\())(\d+)/i,
  /(?:given: |input length |prompt has |keep the first )(\d+)/i,
];

/** The sizes in tokens, where the error gives them. */
export interface Overflow {
  tokens?: number;
  window?: number;
}

function readOverflow(explanation: string): Overflow | undefined {
  if (!tellsOfOverflow(explanation)) return undefined;
  const text = explanation.replaceAll(/(?<=\d),(?=\d{3})/g, "");
  const figure = (patterns: RegExp[]): number | undefined =>
    patterns.map((pattern) => Number(pattern.exec(text)?.[1])).find((number) => number > 0);
  return { tokens: figure(PROMPT_TOKENS), window: figure(WINDOW) };
}

/** A flaw of the history that the API names. Too many images count as `tooManyBytes`. */
export type RejectionCause =
  | { cause: "signature" | "toolReference" }
  /** `paths` name the blocks at fault, as in `messages.2.content.0`. */
  | { cause: "media" | "tooManyBytes"; paths: string[] }
  | ({ cause: "tooManyTokens" } & Overflow);

const CAUSE_OF_CODE = new Map<unknown, "media" | "tooManyBytes" | "toolReference">([
  ["media_download_failed", "media"],
  ["media_processing_failed", "media"],
  ["image_dimensions_too_large", "media"],
  ["document_text_limit_exceeded", "tooManyBytes"],
  ["request_body_too_large_after_decoding", "tooManyBytes"],
  ["request_json_values_limit_exceeded", "tooManyBytes"],
  ["tool_reference_unresolved", "toolReference"],
]);

/** Past 20 images the API allows a smaller size than this, also for the earlier ones. */
const MAX_SIDE_OF_MANY = 3000;
const TOO_MANY_IMAGES = /too (many images|much media)|many-image|dimensions exceed.* [23]000 pixels/i;
// Bedrock refuses too many bytes with a 400.
const TOO_MANY_BYTES = /at 'body' failed .* length less than/;
const STALE_THINKING = /signature.*thinking|thinking.*(signature|cannot be modified)|invalid `data` in `redacted/i;
const NAMES_MEDIA =
  /^messages\.[\w.]*\.(image|document|pdf)\b|^(?!tools\b|system\b)(?:messages[\w.]*: )?[^"'`]*\b(images?|pdf)\b/i;
const NO_VISION = /image input is not supported|support image input/i;
const ABOUT_ACCOUNT =
  /usage limits?|spend(ing)? limit|\bbilling\b|api[ _-]key|organization (has been|is) disabled|organization_on_hold/i;

export function rejectionCause(error: unknown): RejectionCause | undefined {
  if (!(error instanceof AgentError) || error.code !== "rejected" || isContentPolicyError(error.cause))
    return undefined;
  const status = statusOf(error.cause) ?? 0;
  // This comes first, because Vertex says it with a 413.
  const overflow = readOverflow(explanationOf(error.cause));
  if (overflow) return { cause: "tooManyTokens", ...overflow };

  const text = apiMessageOf(error.cause);
  const { errorCode, details: given } = fieldsOf(error.cause);
  const details: Record<string, unknown> = { ...given };
  // The blocks at fault are in `details.paths`, or else at the start of the message.
  const paths = Array.isArray(details.paths) ? details.paths.map(String) : [...(/^messages\.[\w.]+/.exec(text) ?? [])];
  const isOverSum = Number(details.max_side_length_pixels) <= MAX_SIDE_OF_MANY || TOO_MANY_IMAGES.test(text);
  if (isOverSum || status === 413 || TOO_MANY_BYTES.test(text)) return { cause: "tooManyBytes", paths };
  const cause = CAUSE_OF_CODE.get(errorCode);
  if (cause) return { cause, paths };
  if (STALE_THINKING.test(text)) return { cause: "signature" };
  if (/tool reference .* not found/i.test(text)) return { cause: "toolReference" };
  const blamesMedia =
    Array.isArray(details.paths) || NO_VISION.test(text) || (status === 400 && NAMES_MEDIA.test(text));
  return blamesMedia ? { cause: "media", paths } : undefined;
}

/** Whether the API rejected the request for a reason that may lie in its history. */
export function mayBlameHistory(error: unknown): boolean {
  if (!(error instanceof AgentError) || error instanceof FailedReply) return false;
  if (rejectionCause(error) || isFirewallPage(error.cause)) return true;
  if (error.code !== "rejected" || isContentPolicyError(error.cause)) return false;
  return !ABOUT_ACCOUNT.test(explanationOf(error.cause));
}
