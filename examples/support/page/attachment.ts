import type { FileUIPart } from "ai";

/** Enough to see a chip in a teapot. A phone's photo is several times the size that a request may have. */
const MAX_PIXELS = 1568;

export async function attachmentFrom(file: File): Promise<FileUIPart> {
  // What is not an image goes as it is, for the server to judge.
  const image = await createImageBitmap(file).catch(() => undefined);
  const isLarge = image && (file.size > 500_000 || Math.max(image.width, image.height) > MAX_PIXELS);
  const blob = isLarge ? await shrink(image) : file;
  const url = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(reader.result as string));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(blob);
  });
  return { type: "file", filename: file.name, mediaType: blob.type, url };
}

function shrink(image: ImageBitmap): Promise<Blob> {
  const scale = Math.min(1, MAX_PIXELS / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  const context = canvas.getContext("2d")!;
  // JPEG would turn what is transparent black.
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.8 });
}
