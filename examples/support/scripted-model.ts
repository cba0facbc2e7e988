import type { FakeMessage, FakeRequest } from "fuseloop/testing";
import { answeredCalls, userText } from "../shared/transcript.js";
import type { Order } from "./shop.js";

const LONG = "Unused items can go back within thirty days, and we pay the postage. ".repeat(12).trim();

/** Plays the model offline, by keywords. It keeps no state, so any process can take over. */
export function scriptedModel(request: FakeRequest): FakeMessage {
  const wordsOf = (message: FakeRequest["messages"][number]): string =>
    userText({ ...request, messages: [message] })
      .replaceAll(/<loop_notice>.*?<\/loop_notice>/gs, "")
      .trim();
  const asked = request.messages.findLastIndex((message) => wordsOf(message) || hasFile(message));
  const message = request.messages[asked]!;
  const words = wordsOf(message);
  const answered = answeredCalls({ ...request, messages: request.messages.slice(asked) }).at(-1);
  const orderId = /\b\d{4}\b/.exec(words)?.[0];
  const order = answered?.result as Order | undefined;

  // A refund that waited while the chat went on is reported in a notice.
  const newest = userText({ ...request, messages: request.messages.slice(-1) });
  const [, outcome, output] = /\(refund_order\).*outcome "(\w+)".*\n<tool_output>\n(.*)/.exec(newest) ?? [];
  if (outcome) return outcome === "ok" ? refunded(JSON.parse(output!)) : say("That request for a refund was closed.");
  if (/\bcall\b/i.test(words)) {
    if (!answered) return call("get_time_zone", {}, "Let me check your time zone.");
    return say(`We will call you at ${callTime(answered.result)}.`);
  }
  if (/policy/i.test(words)) return say(`${LONG} That is the whole policy.`, /slowly/i.test(words) ? 120_000 : 12_000);
  if (!orderId && hasFile(message)) return say("Your file has arrived. Which order is it about?");
  if (!orderId) return say("I can track, cancel or refund an order. Yours are 1041, 1042 and 1043.");
  const wantsChange = /cancel|refund/i.test(words);
  if (!answered && /cancel/i.test(words)) return call("cancel_order", { orderId });
  if (!answered && wantsChange)
    return call("refund_order", { orderId, reason: words.slice(0, 200) }, "Sorry about that. I will ask the team.");
  if (answered?.name === "cancel_order" && order)
    return say(`Your ${order.item.toLowerCase()} is cancelled, and you will not be charged.`);
  if (answered?.name === "refund_order" && order) return refunded(order);
  // A call that was denied says nothing of the order: an earlier one may have been paid.
  if (answered?.name !== "look_up_order")
    return { ...call("look_up_order", { orderId }), thinking: "The order system knows where it is." };
  if (!order) return say(`I found no order ${orderId}.`);
  return say(
    `${wantsChange ? "Nothing was changed this time. " : ""}Your ${order.item.toLowerCase()} is marked as ${order.status}.`,
  );
}

const refunded = ({ usd }: Order): FakeMessage => say(`The refund is approved: $${usd} is on its way back.`);

const hasFile = ({ content }: FakeRequest["messages"][number]): boolean =>
  Array.isArray(content) && content.some(({ type }) => type === "image" || type === "document");

function callTime(answer: unknown): string {
  try {
    const { timeZone } = answer as { timeZone: string };
    return `${new Date(new Date().setUTCHours(15, 0)).toLocaleTimeString("en-GB", { timeZone, timeStyle: "short" })} your time`;
  } catch {
    return "15:00 UTC";
  }
}

const say = (text: string, blockMs = 500): FakeMessage => ({ text, pace: { blockMs, chunkChars: 8 } });
const call = (name: string, input: unknown, text?: string): FakeMessage => ({
  text,
  calls: [{ name, input }],
  pace: { blockMs: 250, chunkChars: 8 },
});
