// Plays one scripted run on the fake API, with its tools loaded or deferred, and gives the bill.
import { runAgent, tool } from "fuseloop";
import { fakeApi, type FakeReply } from "fuseloop/testing";
import { realTools, type RealTool } from "./data.js";

const TOOLS = 150;
const TURNS = 30;
const RESULT = "0123456789".repeat(200);
/** The five tools that the run uses, in the order in which it first needs them. */
const WORK = [
  { query: "list open issues", name: "list_issues", input: (n: string) => ({ owner: "shop", repo: n }) },
  { query: "read a text file", name: "read_text_file", input: (n: string) => ({ path: `${n}.ts` }) },
  { query: "go to a URL", name: "browser_navigate", input: (n: string) => ({ url: `https://example.com/${n}` }) },
  { query: "search Notion", name: "API-post-search", input: (n: string) => ({ query: n }) },
  { query: "send a Slack message", name: "slack_post_message", input: (n: string) => ({ channel_id: "C1", text: n }) },
];

/** How the model comes by its tools: they are all there, or it asks for each by a query or by its name. */
export type Loading = "loaded" | "query" | "name";

export interface Bill {
  firstRequestTokens: number;
  requests: number;
  usd: number;
}

/** The real lists are a few tools short, so the first ones come again under other names. */
function catalogue(): RealTool[] {
  const real = realTools();
  return [...real, ...real.slice(0, TOOLS - real.length).map((one) => ({ ...one, name: `${one.name}_2` }))];
}

/** The searches come on top of the 30 turns, and all of them early, so that what they load is paid for longest. */
function script(loading: Loading): FakeReply[] {
  const turns = Array.from({ length: TURNS - 1 }, (_, turn): FakeReply[] => {
    const work = WORK[turn % WORK.length]!;
    const call = { calls: [{ name: work.name, input: work.input(`step-${turn}`) }] };
    if (loading === "loaded" || turn >= WORK.length) return [call];
    return [{ calls: [{ name: "find_tools", input: { query: work[loading] } }] }, call];
  });
  return [...turns.flat(), "Done."];
}

export async function measureBill(loading: Loading): Promise<Bill> {
  const deferred = loading !== "loaded";
  const tools = catalogue().map(({ name, description, input_schema }) =>
    tool({ name, description, input: input_schema as Record<string, unknown>, deferred, run: () => RESULT }),
  );
  const { client } = fakeApi(script(loading), { keepRequests: false });
  const run = runAgent({ model: "claude-sonnet-5-6", client, prompt: "Look into the open issues.", tools });
  let firstRequestTokens = 0;
  const found = new Set<string>();
  for await (const event of run) {
    if (event.type === "reply_received") firstRequestTokens ||= event.contextTokens! - event.usage.outputTokens;
    if (event.type !== "tool_finished") continue;
    if (event.outcome !== "ok") throw new Error(`${event.name} failed: ${JSON.stringify(event.content)}`);
    if (deferred && event.name !== "find_tools" && !found.has(event.name))
      throw new Error(`The script called ${event.name}, which no search had found.`);
    for (const part of typeof event.content === "string" ? [] : event.content)
      if (part.type === "tool_reference") found.add(part.tool_name);
  }
  const result = await run;
  if (result.status !== "done") throw new Error(`The run ended as ${result.status}.`);
  return { firstRequestTokens, requests: result.turns, usd: result.cost!.billed };
}
