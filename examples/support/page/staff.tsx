import { useEffect, useState } from "react";
import type { Outcome, Refund } from "../refunds.js";

const ask = (token: string, path: string, init?: RequestInit): Promise<Response> =>
  fetch(`/api/staff/${path}`, { ...init, headers: { authorization: `Bearer ${token}` } });
const keyOf = ({ sessionId, callId }: Refund): string => `${sessionId} ${callId}`;

export function Staff({ token }: { token: string }) {
  const [refunds, setRefunds] = useState(new Map<string, Refund>());
  const [problem, setProblem] = useState<string>();

  useEffect(() => {
    // Cards are only added, at the end, so no other refund ever moves under the pointer.
    const shown = new Map<string, Refund>();
    let timer: number;
    async function load(): Promise<void> {
      try {
        const open: Refund[] = await (await ask(token, "refunds")).json();
        for (const refund of open) shown.set(keyOf(refund), refund);
        // One that has left the list was closed, perhaps by someone else.
        for (const [key, refund] of shown) {
          if (refund.state === "closed" || open.includes(refund)) continue;
          const { sessionId, callId } = refund;
          const response = await ask(token, `refund?${new URLSearchParams({ sessionId, callId })}`);
          shown.set(key, { ...refund, ...(await response.json()) });
        }
        setRefunds(new Map(shown));
        setProblem(undefined);
      } catch {
        setProblem("The list cannot be loaded. Open the staff address that the server printed.");
      }
      timer = window.setTimeout(load, 1500);
    }
    void load();
    return () => clearTimeout(timer);
  }, []);

  return (
    <>
      <main>
        {[...refunds].map(([key, refund]) => (
          <RefundCard key={key} token={token} refund={refund} />
        ))}
        {refunds.size === 0 && !problem && <p className="welcome">No refund is waiting.</p>}
      </main>
      <footer role="alert">{problem}</footer>
    </>
  );
}

function RefundCard({ token, refund }: { token: string; refund: Refund }) {
  const { sessionId, callId, customer, order, reason } = refund;
  // The answer to a click stands until the list has newer word.
  const [answer, setAnswer] = useState<Outcome & { over: string }>();
  const { state, message } = answer?.state === "closed" || answer?.over === refund.message ? answer : refund;
  const isOpen = state === "waiting" || state === "stalled";
  const [photos, setPhotos] = useState<string[]>();
  useEffect(() => {
    ask(token, `photos?${new URLSearchParams({ sessionId })}`)
      .then(async (response) => setPhotos(await response.json()))
      .catch(console.error);
  }, [sessionId]);

  async function decide(allow: boolean): Promise<void> {
    if (!isOpen) return;
    const show = (outcome: Outcome): void => setAnswer({ ...outcome, over: refund.message });
    show({ state: "approved", message: "Sending…" });
    try {
      const body = JSON.stringify({ sessionId, callId, allow });
      show(await (await ask(token, "refunds", { method: "POST", body })).json());
    } catch {
      show({ state, message: "No answer came. Try again: it cannot be paid twice." });
    }
  }

  return (
    <section className={`card refund ${isOpen ? "ask" : ""}`}>
      <strong>
        Refund ${order.usd} · {order.item} · order {order.id}
      </strong>
      <small>Customer {customer}</small>
      <p>{reason}</p>
      <div className="photos">
        {photos?.map((url, key) => (
          <img key={key} src={url} alt="The customer's photo" />
        ))}
        {!photos?.length && <small>{photos ? "No photo." : "The photos have not loaded."}</small>}
      </div>
      {/* A button that is `disabled` would lose the focus. */}
      <div className="actions">
        <button className="primary" aria-disabled={!isOpen} onClick={() => decide(true)}>
          Approve
        </button>
        <button aria-disabled={!isOpen} onClick={() => decide(false)}>
          Decline
        </button>
      </div>
      <p role="status">{message}</p>
    </section>
  );
}
