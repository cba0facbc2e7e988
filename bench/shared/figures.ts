export const grouped = (count: number): string => Math.round(count).toLocaleString("en-US");

export const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}
