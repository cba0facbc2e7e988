import { useEffect, useState } from "react";
import type { Refund } from "../staff.js";

const ask = (token: string, path: string, init?: RequestInit): Promise<Response> =>
  fetch(`/api/staff/${path}`, { ...init, headers: { authorization: `Bearer ${token}` } });
const keyOf = ({ sessionId, callId }: Refund): string => `${sessionId} ${callId}`;

export function Staff({ token }: { token: string }) {
  const [refunds, setRefunds] = useState(new Map<string, Refund>());
  const [problem, setProblem] = useState<string>();

  // Cards are only added, at the end, so no other refund ever moves under the pointer.
  async function load(): Promise<void> {
    try {
      const waiting: Refund[] = await (await ask(token, "refunds")).json();
      setRefunds((shown) => new Map([...shown, ...waiting.map((refund) => [keyOf(refund), refund] as const)]));
      setProblem(undefined);
    } catch {
      setProblem("The list cannot be loaded. Open the staff address that the server printed.");
    }
  }
  useEffect(() => {
    void load();
    const timer = setInterval(load, 1500);
    return () => clearInterval(timer);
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
  const [{ message, isOpen }, setOutcome] = useState({ message: "", isOpen: true });
  const [photos, setPhotos] = useState<string[]>();
  useEffect(() => {
    ask(token, `photos?${new URLSearchParams({ sessionId })}`)
      .then(async (response) => setPhotos(await response.json()))
      .catch(console.error);
  }, [sessionId]);

  async function decide(allow: boolean): Promise<void> {
    if (!isOpen) return;
    setOutcome({ message: "Sending…", isOpen: false });
    try {
      const body = JSON.stringify({ sessionId, callId, allow });
      const response = await ask(token, "refunds", { method: "POST", body });
      setOutcome({ message: (await response.json()).message, isOpen: response.status === 503 });
    } catch {
      setOutcome({ message: "No answer came. Try again: it cannot be paid twice.", isOpen: true });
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
