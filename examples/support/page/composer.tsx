import { useState, useTransition } from "react";
import { attachmentFrom } from "./attachment.js";
import { EMPTY, type Draft } from "./use-support-chat.js";

interface Props {
  draft: Draft;
  setDraft(change: Draft | ((draft: Draft) => Draft)): void;
  isReady: boolean;
  isIdle: boolean;
  send(draft: Draft): unknown;
  stop(): unknown;
}

export function Composer({ draft, setDraft, isReady, isIdle, send, stop }: Props) {
  const { text, files, messageId } = draft;
  const [isReading, whileReading] = useTransition();
  const [isUnreadable, setIsUnreadable] = useState(false);
  const canSend = isReady && isIdle && !isReading && (text.trim() !== "" || files.length > 0);

  async function attach(file: File): Promise<void> {
    const part = await attachmentFrom(file).catch(() => undefined);
    setIsUnreadable(!part);
    if (part) setDraft((now) => ({ ...now, files: [...now.files, part] }));
  }

  return (
    <footer>
      {isUnreadable && <p role="alert">That file could not be read.</p>}
      {messageId && (
        <button className="file" onClick={() => setDraft(EMPTY)}>
          Cancel the edit
        </button>
      )}
      {files.map(({ filename = "Attachment" }, index) => (
        <button
          key={index}
          className="file"
          aria-label={`Remove ${filename}`}
          onClick={() => setDraft({ ...draft, files: files.toSpliced(index, 1) })}
        >
          {filename} ×
        </button>
      ))}
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!canSend) return;
          setDraft(EMPTY);
          send(draft);
        }}
      >
        <label className="attach" title="Attach a file">
          <span aria-hidden>+</span>
          <input
            type="file"
            aria-label="Attach a file"
            accept="image/png,image/jpeg,image/gif,image/webp,application/pdf,text/plain"
            onChange={({ target }) => {
              for (const file of target.files ?? []) whileReading(() => attach(file));
              target.value = "";
            }}
          />
        </label>
        <input
          id="message"
          aria-label="Message"
          placeholder="Write a message"
          value={text}
          onChange={({ target }) => setDraft({ ...draft, text: target.value })}
        />
        {!isIdle && (
          <button type="button" onClick={stop}>
            Stop
          </button>
        )}
        <button className="primary" aria-disabled={!canSend}>
          Send
        </button>
      </form>
    </footer>
  );
}
