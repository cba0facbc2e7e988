import { useEffect, useRef, type MouseEvent } from "react";
import { Composer } from "./composer.js";
import { MessageView } from "./message.js";
import { useSupportChat, type Message } from "./use-support-chat.js";

const SUGGESTIONS = [
  "Where is order 1042?",
  "Cancel order 1043",
  "Refund order 1041, it arrived chipped",
  "Please call me back",
  "Read me the returns policy",
  "My card is 4242 4242 4242 4242",
];

/** A button here goes away once it is used. Its second click must not hit the next one, nor the focus fall to the page. */
function onAnyClick(event: MouseEvent): void {
  if (!(event.target as Element).closest("button")) return;
  if (event.detail > 1) {
    event.preventDefault();
    event.stopPropagation();
  }
  document.getElementById("message")!.focus();
}

export function Chat({ id }: { id: string }) {
  const chat = useSupportChat(id);
  const { messages, isIdle, refusal, draft, setDraft } = chat;
  const last = messages.at(-1);
  const status = last?.metadata?.status ?? "";
  const edit = ({ id: messageId, parts }: Message): void =>
    setDraft({
      messageId,
      text: parts.flatMap((part) => (part.type === "text" ? part.text : [])).join(" "),
      files: parts.filter((part) => part.type === "file"),
    });

  const scroller = useRef<HTMLElement>(null);
  const isAtEnd = useRef(true);
  useEffect(() => {
    if (isAtEnd.current || last?.role === "user") scroller.current!.scrollTop = scroller.current!.scrollHeight;
  });

  return (
    <div className="chat" onClickCapture={onAnyClick}>
      <main
        ref={scroller}
        onScroll={({ currentTarget: box }) =>
          (isAtEnd.current = box.scrollHeight - box.scrollTop - box.clientHeight < 60)
        }
      >
        {chat.hasLoaded && messages.length === 0 && (
          <section className="welcome">
            <h2>How can we help?</h2>
            <p>Track, cancel or return an order.</p>
            <div className="suggestions">
              {SUGGESTIONS.map((text) => (
                <button key={text} onClick={() => chat.send({ text, files: [] })}>
                  {text}
                </button>
              ))}
            </div>
          </section>
        )}
        <div role="log" aria-busy={!isIdle}>
          {messages.map((message) => (
            <MessageView
              key={message.id}
              message={message}
              edit={message.role === "user" ? () => edit(message) : undefined}
              decide={message === last ? chat.addToolApprovalResponse : undefined}
            />
          ))}
        </div>
        {chat.denial && (
          <p className="card problem" role="alert">
            {chat.denial}
          </p>
        )}
        {!isIdle && <span className="typing" role="status" aria-label="Writing" />}
        {refusal?.error === "side_effects" ? (
          <div className="card ask" role="alert">
            <p>That reply changed an order. A new one will not undo the change, and may repeat it.</p>
            <div className="actions">
              <button className="primary" onClick={() => chat.load()}>
                Keep the reply
              </button>
              <button onClick={chat.askAgainAnyway}>Ask again anyway</button>
            </div>
          </div>
        ) : refusal ? (
          <div className="card problem" role="alert">
            <p>{refusal.message}</p>
            <div className="actions">
              {last && <button onClick={chat.tryAgain}>Try again</button>}
              <button onClick={() => chat.load()}>Reload the chat</button>
            </div>
          </div>
        ) : isIdle && /^(failed|interrupted)$/.test(status) ? (
          <button onClick={chat.tryAgain}>Try again</button>
        ) : (
          isIdle &&
          /^(done|aborted)$/.test(status) && (
            <button className="quiet" onClick={chat.askAgain}>
              ↻ Ask again
            </button>
          )
        )}
      </main>
      <Composer
        draft={draft}
        setDraft={setDraft}
        isReady={chat.hasLoaded}
        isIdle={isIdle}
        send={chat.send}
        stop={chat.stop}
      />
    </div>
  );
}
