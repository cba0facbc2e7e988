// Reads what a rejected request is blamed for: by the API's error code if it has one, and otherwise by its words.
import { AgentError } from "../util/errors.js";
import {
  apiMessageOf,
  explanationOf,
  FailedReply,
  fieldsOf,
  isRetryable,
  readOverflow,
  statusOf,
  type Overflow,
} from "./api-errors.js";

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
const CONTENT_POLICY = [
  /content[ _-]?(filter|policy|moderation|management policy)|(usage|safety) polic(y|ies)|safety system|was flagged/i,
  // DeepSeek, Kimi, GLM, Qwen and MiniMax.
  /content exists risk|considered high risk|(sensitive|inappropriate) content|input new_sensitive/i,
];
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
  const details = detailsOf(error.cause);
  const paths = blamedPaths(error.cause);
  const isOverSum = Number(details.max_side_length_pixels) <= MAX_SIDE_OF_MANY || TOO_MANY_IMAGES.test(text);
  if (isOverSum || status === 413 || TOO_MANY_BYTES.test(text)) return { cause: "tooManyBytes", paths };
  const cause = CAUSE_OF_CODE.get(fieldsOf(error.cause).errorCode);
  if (cause) return { cause, paths };
  if (STALE_THINKING.test(text)) return { cause: "signature" };
  if (/tool reference .* not found/i.test(text)) return { cause: "toolReference" };
  return Array.isArray(details.paths) || NO_VISION.test(text) || (status === 400 && NAMES_MEDIA.test(text))
    ? { cause: "media", paths }
    : undefined;
}

const detailsOf = (error: unknown): Record<string, unknown> => ({ ...fieldsOf(error).details });

/** From `details.paths`, or else from the start of the message. */
function blamedPaths(error: unknown): string[] {
  const { paths } = detailsOf(error);
  return Array.isArray(paths) ? paths.map(String) : [...(/^messages\.[\w.]+/.exec(apiMessageOf(error)) ?? [])];
}

/** Takes the client's own error. The loop treats it as it does the model's refusal. */
export const isContentPolicyError = (error: unknown): boolean =>
  !isRetryable(error) && !isFirewallPage(error) && CONTENT_POLICY.some((words) => words.test(explanationOf(error)));

/** A firewall in front of the API may block the caller, or a string in the history. Only a trial can tell which. */
const isFirewallPage = (error: unknown): boolean =>
  statusOf(error) === 403 && /<(!doctype )?html/i.test(apiMessageOf(error));

/** Whether the API rejected the request for a reason that may lie in its history. */
export function mayBlameHistory(error: unknown): boolean {
  if (!(error instanceof AgentError) || error instanceof FailedReply) return false;
  if (rejectionCause(error) || isFirewallPage(error.cause)) return true;
  return (
    error.code === "rejected" && !isContentPolicyError(error.cause) && !ABOUT_ACCOUNT.test(explanationOf(error.cause))
  );
}

/** Takes the client's own error. The API types no code for this, so any words to that effect count. */
export function isContainerGone(error: unknown): boolean {
  const said = `${fieldsOf(error).errorCode} ${apiMessageOf(error)}`;
  const isGone = /expired|not[ _]found|not exist|no longer|not available|unavailable/i.test(said);
  return isGone && /container(?!_upload)/i.test(said) && [400, 404, 410].includes(statusOf(error) ?? 0);
}
