// A job that is too long for its context: read each file, and write it back changed.
import { tool, ToolError, type Tool } from "fuseloop";
import type { FakeReply, FakeRequest } from "fuseloop/testing";
import { z } from "zod";
import { answeredCalls, offeredName, userText } from "../../shared/transcript.js";

const FILES = 12;
const LINES = 100;
const PATHS = Array.from({ length: FILES }, (_, index) => `src/job${index + 1}.ts`);

export const MIGRATION = `Replace console.log with logger.info in every file, one file at a time, starting with ${PATHS[0]}.`;

const resultSchema = z.object({ path: z.string(), text: z.string().optional(), next: z.string().nullish() });

export function migrationTools(): Tool[] {
  const files = new Map(PATHS.map((path) => [path, sourceOf(path)]));
  return [
    tool({
      name: "readFile",
      description: "Call to get the text of a file.",
      input: z.object({ path: z.string() }),
      readOnly: true,
      run: ({ path }) => ({ path, text: files.get(known(path)) }),
    }),
    tool({
      name: "writeFile",
      description:
        "Call to replace the whole text of a file. Returns the next file to change, or null if none is left.",
      input: z.object({ path: z.string(), text: z.string() }),
      run({ path, text }) {
        files.set(known(path), text);
        return { path, next: PATHS.find((other) => files.get(other)?.includes("console.log")) ?? null };
      },
    }),
  ];
}

function known(path: string): string {
  if (!PATHS.includes(path)) throw new ToolError(`There is no file ${path}.`);
  return path;
}

function sourceOf(path: string): string {
  const line = (_: unknown, index: number): string => `console.log('${path}: step ${index + 1} has finished', state);`;
  return Array.from({ length: LINES }, line).join("\n");
}

/** Whether `writeFile` has said that no file is left. */
export function isMigrated(request: FakeRequest): boolean {
  return answeredCalls(request).some(({ result }) => resultSchema.safeParse(result).data?.next === null);
}

/** fuseloop and the Agent SDK both end such a request by asking for these tags. */
export function asksForSummary(request: FakeRequest): boolean {
  const last = request.messages.filter(({ role }) => role === "user").slice(-1);
  return userText({ ...request, messages: last }).includes("<summary>");
}

/** Goes on from the last result in the request. Its summary is the worst case: the goal, and none of the rules. */
export function scriptedMigrator(request: FakeRequest): FakeReply {
  const call = (name: string, input: object): FakeReply => ({ calls: [{ name: offeredName(request, name), input }] });
  const last = resultSchema.safeParse(answeredCalls(request).at(-1)?.result).data;
  if (asksForSummary(request)) {
    return `<summary>Goal: replace console.log with logger.info in every file. Reached ${last?.path}.</summary>`;
  }
  if (!last) return call("readFile", { path: PATHS[0] });
  if (last.text)
    return call("writeFile", { path: last.path, text: last.text.replaceAll("console.log", "logger.info") });
  return last.next ? call("readFile", { path: last.next }) : "Every file now uses logger.info.";
}
