import type { Break } from "./books.js";

export interface Score {
  precision: number;
  recall: number;
  missed: Break[];
  spurious: Break[];
}

/** A reported break is right only if its kind and ids all are. Reporting it again counts against precision. */
export function scoreBreaks(reported: Break[], golden: Break[]): Score {
  const unfound = new Map(golden.map((item) => [describeBreak(item), item]));
  const spurious = reported.filter((item) => !unfound.delete(describeBreak(item)));
  const correct = reported.length - spurious.length;
  return {
    // An empty report earns nothing, unless there was nothing to find.
    precision: reported.length > 0 ? correct / reported.length : Number(golden.length === 0),
    recall: golden.length > 0 ? correct / golden.length : 1,
    missed: [...unfound.values()],
    spurious,
  };
}

export function describeBreak({ kind, ledgerId, statementId }: Break): string {
  return `${kind.padEnd(20)}  ledger ${(ledgerId || "-").padEnd(4)} statement ${statementId || "-"}`;
}
