// Checks the images of a request, and estimates their tokens.
import { imageDimensionsFromData } from "image-dimensions";
import { type Block, withInner } from "../wire/blocks.js";
import { type Fields, isObject } from "../wire/json.js";
import { maxImagesOf } from "./models.js";
import { type ParsedRequest, rejectRequest } from "./request.js";

const MEDIA_TYPES: unknown[] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const MAX_BASE64_BYTES = 10 * 1024 * 1024;
const MAX_TOKENS = 4784;
const UNSEEN_IMAGE_TOKENS = 1600;

export function checkImages({ blocks, model }: ParsedRequest): void {
  const images = blocks.flatMap(({ block, path }) =>
    withInner(block).flatMap((inner) => (inner.type === "image" ? [{ source: base64Source(inner), path }] : [])),
  );
  const most = maxImagesOf(model);
  if (images.length > most) rejectRequest(`messages: too many images: ${images.length} > ${most} maximum`);
  const maxSide = images.length > 20 ? 2000 : 8000;
  for (const { source, path } of images) if (source) checkImage(source, `${path}.image.source.base64`, maxSide);
}

/** An image costs by its area, not by the length of its base64 text. */
export function imageTokens(block: Block): number {
  const meta = readMeta(base64Source(block)?.data);
  if (!meta) return UNSEEN_IMAGE_TOKENS;
  return Math.min(MAX_TOKENS, Math.ceil(meta.width / 28) * Math.ceil(meta.height / 28));
}

function checkImage({ data, media_type: declared }: Fields, path: string, maxSide: number): void {
  if (!MEDIA_TYPES.includes(declared)) {
    rejectRequest(`${path}.media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'`);
  }
  const bytes = String(data).length;
  if (bytes > MAX_BASE64_BYTES)
    rejectRequest(`${path}: image exceeds 10 MB maximum: ${bytes} bytes > ${MAX_BASE64_BYTES} bytes`);
  const meta = readMeta(data) ?? rejectRequest(`${path}: Could not process image`);
  const actual = `image/${meta.type}`;
  if (actual !== declared) {
    rejectRequest(
      `${path}: The image was specified using the ${declared} media type, but the image appears to be a ${actual} image`,
    );
  }
  if (Math.max(meta.width, meta.height) > maxSide) {
    rejectRequest(`${path}.data: At least one of the image dimensions exceed max allowed size: ${maxSide} pixels`);
  }
}

function base64Source({ source }: Block): Fields | undefined {
  return isObject(source) && source.type === "base64" ? source : undefined;
}

function readMeta(data: unknown): ReturnType<typeof imageDimensionsFromData> {
  return typeof data === "string" ? imageDimensionsFromData(Buffer.from(data, "base64")) : undefined;
}
