import { getToolName, type DynamicToolUIPart, type ToolUIPart } from "ai";
import type { ChatMetadata } from "fuseloop/ui";
import type { Order } from "../shop.js";

export type Decide = (decision: { id: string; approved: boolean }) => unknown;

interface Props {
  part: ToolUIPart | DynamicToolUIPart;
  metadata?: ChatMetadata;
  /** Left out of all but the last message. */
  decide?: Decide;
}

const TITLES: Record<string, string> = {
  look_up_order: "Order",
  cancel_order: "Cancel order",
  refund_order: "Refund order",
  get_time_zone: "Your time zone",
};

function stateOf({ part, metadata }: Props): [look: string, text: string] {
  if (metadata?.withdrawn?.includes(part.toolCallId)) return ["off", "Withdrawn"];
  if (part.state === "output-error") return ["off", part.errorText];
  if (part.state === "output-denied") return ["off", "Declined"];
  const output = part.output as Partial<Order & { step: string; timeZone: string }> | undefined;
  if (part.state === "output-available" && !part.preliminary)
    return ["done", output?.item ? `${output.item} · $${output.usd} · ${output.status}` : (output?.timeZone ?? "Done")];
  if (metadata?.waitingForOthers.includes(part.toolCallId)) return ["ask", "Waiting for our team."];
  if (part.state === "approval-requested") return ["ask", "This cannot be undone."];
  if (metadata?.status === "paused" && part.providerExecuted) return ["ask", "Waiting for the request above."];
  if (metadata && /aborted|failed|interrupted/.test(metadata.status)) return ["off", "Not finished"];
  return ["busy", output?.step ?? "Working"];
}

export function CallCard(props: Props) {
  const { part, decide } = props;
  const [look, text] = stateOf(props);
  const name = getToolName(part);
  return (
    <div className={`card call ${look}`}>
      <span className="icon" aria-hidden />
      <strong>
        {TITLES[name] ?? name} {String((part.input as { orderId?: unknown } | undefined)?.orderId ?? "")}
      </strong>
      <span>{text}</span>
      {part.state === "approval-requested" && decide && (
        <div className="actions">
          <button className="primary" onClick={() => decide({ id: part.approval.id, approved: true })}>
            Yes, cancel it
          </button>
          <button onClick={() => decide({ id: part.approval.id, approved: false })}>Keep it</button>
        </div>
      )}
    </div>
  );
}
