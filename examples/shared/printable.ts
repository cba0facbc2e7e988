/** Text from a model or a tool could otherwise move the cursor or retitle the terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "");
}
