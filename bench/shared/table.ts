/** The cell of each column, by its heading. */
export type Columns<Row> = Record<string, (row: Row) => string>;

/** Markdown, padded so that it also reads in a terminal. The first row holds the headings. */
export function table(rows: string[][], leftAligned = 1): string {
  const widths = rows[0]!.map((_, at) => Math.max(...rows.map((row) => row[at]!.length)));
  const rule = widths.map((width, at) => (at < leftAligned ? "-" : ":").padStart(width, "-"));
  const pad = (cell: string, at: number): string => cell[at < leftAligned ? "padEnd" : "padStart"](widths[at]!);
  return rows
    .toSpliced(1, 0, rule)
    .map((row) => `| ${row.map(pad).join(" | ")} |`)
    .join("\n");
}

export function tableOf<Row>(columns: Columns<Row>, rows: Row[], leftAligned?: number): string {
  const cells = rows.map((row) => Object.values(columns).map((cell) => cell(row)));
  return table([Object.keys(columns), ...cells], leftAligned);
}
