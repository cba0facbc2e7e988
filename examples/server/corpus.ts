export interface Document {
  id: string;
  title: string;
  text: string;
}

/** The papers of an invented company. Every tenant reads the same ones. */
export const CORPUS: Document[] = [
  {
    id: "delays",
    title: "Winter delays",
    text: "Of 212 late sailings last winter, 131 waited for the battery to charge, 58 for fog and 23 for crew.",
  },
  {
    id: "battery",
    title: "Battery trial",
    text: "Below 5 °C the Heron's battery takes 19 minutes to charge instead of 11. Heating it overnight gave 13.",
  },
  {
    id: "timetable",
    title: "Timetable",
    text: "Boats leave every 40 minutes from 06:00 to 22:00, and lie at the north pier for 14 minutes to charge.",
  },
  {
    id: "fares",
    title: "Fare review",
    text: "A single fare rose from 3.20 to 3.60 in April. Trips fell by 2%, and sales of monthly passes rose by 9%.",
  },
  {
    id: "survey",
    title: "Passenger survey",
    text: "Of 840 passengers, 46% put punctuality first, 31% room for bicycles and 23% the fare.",
  },
];

/** The documents that share a word with the query, most shared words first. */
export function searchCorpus(query: string): Document[] {
  const wanted = [...wordsOf(query)];
  return CORPUS.map((document) => {
    const words = wordsOf(`${document.title} ${document.text}`);
    return { document, score: wanted.filter((word) => words.has(word)).length };
  })
    .filter(({ score }) => score > 0)
    .toSorted((a, b) => b.score - a.score)
    .map(({ document }) => document);
}

const wordsOf = (text: string): Set<string> => new Set(text.toLowerCase().match(/[\p{L}\d]{4,}/gu));
