import type { HonoRequest } from "hono";
import { z } from "zod";
import { Refusal } from "./errors.js";

export const SessionId = z.string().regex(/^\w[\w.-]{0,99}$/, "use 1 to 100 letters, digits or any of _.-");
export const IdempotencyKey = z.string().min(1).max(200).optional();
export const Cursor = z
  .string()
  .regex(/^\d{1,15}:/, "take it from an earlier page")
  .optional();
export const Seq = z
  .string()
  .regex(/^\d{1,9}$/, "give the seq of an event")
  .transform(Number)
  .optional();

const Words = z
  .string()
  .trim()
  .min(1)
  .transform((text) => text.toWellFormed());
export const Message = z.strictObject({ text: Words });
export const Verdict = z.strictObject({ allow: z.boolean(), reason: Words.optional() });

export function check<T>(what: string, schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const problems = error.issues.map(({ path, message }) => `${[what, ...path].join(".")}: ${message}`);
  throw new Refusal(400, "invalid", problems.join("; "));
}

export async function bodyOf<T>(request: HonoRequest, schema: z.ZodType<T>): Promise<T> {
  const body: unknown = await request.json().catch(() => {
    throw new Refusal(400, "invalid", "body: it is not valid JSON");
  });
  return check("body", schema, body);
}
