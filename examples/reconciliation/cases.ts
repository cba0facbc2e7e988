import { seededRandom, type Random } from "../shared/random.js";
import { BREAK_KINDS, dateIn, type Books, type Break, type Entry } from "./books.js";

export interface Case extends Books {
  seed: number;
  /** The month to reconcile, as YYYY-MM. The statement also covers the start of the next one. */
  period: string;
  /** The planted breaks. Only the scorer may look at them. */
  golden: Break[];
}

/** An entry before it is dated and numbered. */
interface Draft {
  day: number;
  cents: number;
  memo: string;
}

interface Rows {
  ledger: Draft[];
  statement: Draft[];
}

/** Turns a payment into rows on each side. A break also says which rows are to blame. */
type Story = (payment: Draft, random: Random, another: () => Draft) => Rows & { blame?: Blame };

interface Blame {
  ledger?: Draft;
  statement?: Draft;
}

const PURCHASES = ["Freight", "Packaging", "Hosting", "Office lease", "Insurance", "Legal fees", "Coffee service"];
const CHARGES = ["ACCOUNT MAINTENANCE", "WIRE TRANSFER", "FX CONVERSION"];
const CLEAN_PAYMENTS = 12;
const EXTRA_BREAKS = 2;

const BREAKS: Record<Break["kind"], Story> = {
  timing(payment, random) {
    const ledger = { ...payment, day: random.int(26, 28) };
    const statement = { ...cleared(payment, random), day: random.int(32, 35) };
    return { ledger: [ledger], statement: [statement], blame: { ledger, statement } };
  },
  amount(ledger, random) {
    const statement = { ...cleared(ledger, random), cents: ledger.cents + random.pick([-900, -90, 27, 450]) };
    return { ledger: [ledger], statement: [statement], blame: { ledger, statement } };
  },
  missing_in_statement(payment, random, another) {
    const ledger = { ...payment, day: random.int(24, 28) };
    // Next month another invoice is settled for the same amount, so this passes for timing unless references are read.
    const lookalike = { ...cleared(another(), random), cents: ledger.cents, day: random.int(32, 35) };
    return { ledger: [ledger], statement: [lookalike], blame: { ledger } };
  },
  missing_in_ledger(payment, random) {
    const statement = cleared(payment, random);
    return { ledger: [], statement: [statement], blame: { statement } };
  },
  duplicate(payment, random) {
    const ledger = { ...payment, day: payment.day + random.int(0, 2) };
    return { ledger: [payment, ledger], statement: [cleared(payment, random)], blame: { ledger } };
  },
  fee({ day }, random) {
    const statement = { day, cents: -random.int(500, 2_499), memo: `BANK CHARGE ${random.pick(CHARGES)}` };
    return { ledger: [], statement: [statement], blame: { statement } };
  },
};

const cleanPayment: Story = (payment, random) => ({ ledger: [payment], statement: [cleared(payment, random)] });

/** Looks like a duplicate: two invoices for one amount on one day. */
const twinInvoices: Story = (payment, random, another) => {
  const ledger = [payment, { ...another(), day: payment.day, cents: payment.cents }];
  return { ledger, statement: ledger.map((entry) => cleared(entry, random)) };
};

/** Looks like three missing items: the bank settles two entries in one line. */
const batchPayment: Story = (first, _random, another) => {
  const second = { ...another(), day: first.day };
  const memo = `BATCH ${referenceOf(first)} ${referenceOf(second)}`;
  return { ledger: [first, second], statement: [{ day: first.day + 1, cents: first.cents + second.cents, memo }] };
};

/** Looks like a fee break, but it was booked. */
const bookedCharge: Story = ({ day }, random) => {
  const charge = { day, cents: -random.int(2_500, 4_999), memo: "Bank charge card terminal" };
  return { ledger: [charge], statement: [cleared(charge, random)] };
};

/** The same seed always gives the same case: one break of every kind, two more, and three decoys. */
export function generateCase(seed: number): Case {
  const random = seededRandom(seed);
  const period = `2026-${String(random.int(1, 12)).padStart(2, "0")}`;
  const payment = paymentSource(random);
  const tell = (story: Story): ReturnType<Story> => story(payment(), random, payment);

  const kinds = [...BREAK_KINDS, ...Array.from({ length: EXTRA_BREAKS }, () => random.pick(BREAK_KINDS))];
  const planted = kinds.map((kind) => ({ kind, ...tell(BREAKS[kind]) }));
  const harmless = [twinInvoices, batchPayment, bookedCharge, ...Array<Story>(CLEAN_PAYMENTS).fill(cleanPayment)];
  const stories = [...planted, ...harmless.map(tell)];

  const ledger = post(stories, "ledger", period);
  const statement = post(stories, "statement", period);
  const golden = planted.map(({ kind, blame }) => ({
    kind,
    ledgerId: blame?.ledger && ledger.get(blame.ledger)?.id,
    statementId: blame?.statement && statement.get(blame.statement)?.id,
  }));
  return { seed, period, ledger: [...ledger.values()], statement: [...statement.values()], golden };
}

/** Each payment gets a reference and a band of amounts of its own, so that nothing matches by accident. */
function paymentSource(random: Random): () => Draft {
  const bands = random.shuffle(Array.from({ length: 90 }, (_, index) => index + 10));
  return () => {
    const band = bands.pop() ?? 0;
    const cents = band * 5_000 + random.int(1_000, 4_000);
    const reference = `INV-${band}${random.int(10, 99)}`;
    const day = random.int(1, 24);
    return random.int(1, 4) === 1
      ? { day, cents, memo: `Customer receipt ${reference}` }
      : { day, cents: -cents, memo: `${random.pick(PURCHASES)} ${reference}` };
  };
}

/** A payment as the bank shows it, up to three days later. */
function cleared({ day, cents, memo }: Draft, random: Random): Draft {
  return { day: day + random.int(0, 3), cents, memo: memo.toUpperCase() };
}

function referenceOf({ memo }: Draft): string {
  return memo.slice(memo.indexOf("INV-"));
}

/** Numbers one side in date order, so that an id does not give away what was planted. */
function post(stories: Rows[], side: keyof Rows, period: string): Map<Draft, Entry> {
  const drafts = stories.flatMap((story) => story[side]).toSorted((a, b) => a.day - b.day);
  const prefix = side === "ledger" ? "L" : "S";
  return new Map(
    drafts.map((draft, index) => [
      draft,
      { id: `${prefix}${index + 1}`, date: dateIn(period, draft.day), cents: draft.cents, memo: draft.memo },
    ]),
  );
}
