import { grouped } from "../../shared/figures.js";
import { table } from "../../shared/table.js";
import { baseline, ours, replay } from "./policies.js";
import { ITEMS, type Bill } from "./script.js";
import { withoutPauses, type TimedSession } from "./sessions.js";

const BASELINE_TRIGGER = 367_000;
const OUR_TRIGGER = 150_000;
const LONG_REQUESTS = 150;
/** Our bill over the baseline's, on the recorded sessions. */
const TARGETS = { all: { limit: 0.67, aim: 0.6 }, long: { limit: 0.55, aim: 0.5 } };
/** A session counts as dearer from half a cent. */
const LEAST_USD = 0.005;

const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0);
const usdOf = (bill: Bill): number => sum(Object.values(bill.usd));
const total = (bills: Bill[]): number => sum(bills.map(usdOf));
const count = (bills: Bill[], key: Exclude<keyof Bill, "usd">): number => sum(bills.map((bill) => bill[key]));
const dollars = (usd: number): string => `$${usd.toFixed(2)}`;
const percent = (share: number): string => `${Math.round(share * 100)}%`;

export interface Report {
  /** Markdown, by the name of its place on the page. */
  parts: Record<"bills" | "findings" | "items", string>;
  /** What holds for any sessions, and did not. */
  broken: string[];
  /** The limits, which are set for the recorded sessions, that were passed. */
  missed: string[];
}

export async function report(sessions: TimedSession[]): Promise<Report> {
  const plainPolicy = ours({ keepWarm: false, request: { cache_control: { type: "ephemeral" } } });
  const base = await replay(sessions, baseline(BASELINE_TRIGGER));
  const baseHour = await replay(sessions, baseline(BASELINE_TRIGGER, "1h"));
  const baseLow = await replay(sessions, baseline(OUR_TRIGGER));
  const plain = await replay(sessions, plainPolicy);
  const mine = await replay(sessions, ours());
  const unpaused = sessions.map(withoutPauses);
  const baseUnpaused = await replay(unpaused, baseline(BASELINE_TRIGGER));
  const plainUnpaused = await replay(unpaused, plainPolicy);
  const mineUnpaused = await replay(unpaused, ours());

  const long = (bills: Bill[]): Bill[] => bills.filter((_, at) => sessions[at]!.requests.length >= LONG_REQUESTS);
  const ratios = (bills: Bill[], over: Bill[]): Record<"all" | "long", number> => ({
    all: total(bills) / total(over),
    long: total(long(bills)) / total(long(over)),
  });
  const row = (name: string, bills: Bill[], over = base): string[] => [
    name,
    dollars(total(bills)),
    ...Object.values(ratios(bills, over)).map((ratio) => ratio.toFixed(3)),
    `${count(bills, "summaries")} of ${count(bills, "compactions")}`,
    percent(count(bills, "userMessagesKept") / count(bills, "userMessages")),
  ];
  const bills = table([
    ["Policy", "Billed", `All ${sessions.length}`, `${long(base).length} long`, "Summaries", "User messages"],
    row("Baseline", base),
    row("Baseline, one-hour cache", baseHour),
    row(`Baseline, at our trigger of ${grouped(OUR_TRIGGER)}`, baseLow),
    row("fuseloop, plain cache", plain),
    row("**fuseloop**", mine),
    row("No pauses: baseline", baseUnpaused, baseUnpaused),
    row("No pauses: fuseloop, plain cache", plainUnpaused, baseUnpaused),
    row("No pauses: fuseloop", mineUnpaused, baseUnpaused),
  ]);

  function dearerThan(name: string, others: Bill[]): string {
    const extras = mine.map((bill, at) => usdOf(bill) - usdOf(others[at]!));
    const dearer = extras.filter((extra) => extra >= LEAST_USD);
    const worst = Math.max(0, ...extras.map((extra, at) => extra / usdOf(others[at]!)));
    return `- Dearer than ${name}: ${dearer.length} of ${sessions.length} sessions, by ${dollars(sum(dearer))} in all and by ${percent(worst)} at worst.`;
  }
  const [reached, byTrigger] = [ratios(mine, base), ratios(baseLow, base)];
  const groups = ["all", "long"] as const;
  const findings = [
    ...groups.map((group) => {
      const verdicts = Object.entries(TARGETS[group]).map(
        ([name, most]) => `the ${name} of ${most.toFixed(2)} is ${reached[group] <= most ? "met" : "missed"}`,
      );
      const share = percent((1 - byTrigger[group]) / (1 - reached[group]));
      return `- On ${group} sessions, ${verdicts.join(", and ")}. The lower trigger alone gives ${share} of the saving.`;
    }),
    dearerThan("the baseline", base),
    dearerThan("the baseline with the one-hour cache", baseHour),
    dearerThan("the plain cache", plain),
  ].join("\n");

  const items = table([
    ["Spent on", "Baseline", "Plain cache", "fuseloop", "Share"],
    ...Object.entries(ITEMS).map(([item, name]) => {
      const spent = [base, plain, mine].map((some) => sum(some.map(({ usd }) => usd[item as keyof typeof ITEMS])));
      return [name, ...spent.map(dollars), percent(spent.at(-1)! / total(mine))];
    }),
  ]);

  const broken: string[] = [];
  if (count(mine, "summaries") > count(plain, "summaries")) broken.push("more summaries than with the plain cache");
  if (total(mineUnpaused) > total(plainUnpaused) + LEAST_USD) broken.push("dearer than the plain cache without pauses");
  const missed = groups
    .filter((group) => reached[group] > TARGETS[group].limit)
    .map((group) => `over the limit on ${group} sessions`);
  return { parts: { bills, findings, items }, broken, missed };
}
