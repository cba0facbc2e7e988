import { isToolUIPart } from "ai";
import type { ChatMetadata } from "fuseloop/ui";
import { CallCard, type Decide } from "./call-card.js";
import type { Message } from "./use-support-chat.js";

type Part = Message["parts"][number];

const ENDINGS: Partial<Record<ChatMetadata["status"], string>> = {
  aborted: "Stopped.",
  limit: "This chat has reached its limit.",
  stuck: "The assistant got stuck. Try other words.",
  failed: "This reply failed.",
  interrupted: "This reply was interrupted.",
};

/** Version 6 cannot remove what a retried reply had streamed, so the server marks it. */
const isDiscarded = (part: Part): boolean =>
  ("resultProviderMetadata" in part
    ? part.resultProviderMetadata
    : "providerMetadata" in part
      ? part.providerMetadata
      : {}
  )?.fuseloop?.discarded === true;

export function MessageView({ message, decide, edit }: { message: Message; decide?: Decide; edit?: () => void }) {
  const { metadata } = message;
  const ending = metadata && (metadata.reason ?? ENDINGS[metadata.status]);

  function view(part: Part, key: number) {
    if (isDiscarded(part)) return null;
    if (isToolUIPart(part)) return <CallCard key={key} part={part} metadata={metadata} decide={decide} />;
    switch (part.type) {
      case "text":
        return part.text.trim() && <p key={key}>{part.text}</p>;
      case "reasoning":
        return (
          <details key={key}>
            <summary>Reasoning</summary>
            {part.text}
          </details>
        );
      case "file":
        return part.mediaType.startsWith("image/") ? (
          <img key={key} src={part.url} alt="Your attachment" />
        ) : (
          <span key={key} className="file">
            {part.filename ?? "Document"}
          </span>
        );
      case "data-warning":
        return (
          (part.data as { code: string }).code === "invalid_content" && (
            <small key={key}>An attachment could not be read, and was left out.</small>
          )
        );
    }
    return null;
  }

  return (
    <article className={message.role} aria-label={message.role === "user" ? "You" : "Assistant"}>
      {message.parts.map(view)}
      {ending && <small className={metadata.status}>{ending}</small>}
      {edit && (
        <button className="quiet" onClick={edit}>
          Edit
        </button>
      )}
    </article>
  );
}
