// Each workload does a small job and a large one in the same process, and returns what each cost.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { compactor, runAgent, subagent, tool, type AnyTool, type Store } from "fuseloop";
import { call, clientOf, MODEL } from "./client.js";

export interface Pair {
  small: number;
  large: number;
  note?: string;
}

/** `share` shrinks the sizes, for the smoke check. */
type Workload = (store: Store, share: number) => Promise<Pair>;

async function cpuMs(work: () => PromiseLike<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

const toolOf = (run: (index: number) => string): AnyTool =>
  tool({
    name: "read",
    description: "Reads.",
    input: { type: "object" },
    readOnly: true,
    run: ({ index }) => run(index as number),
  });

async function finish(options: Omit<Parameters<typeof runAgent>[0], "model" | "output">): Promise<void> {
  assert.equal((await runAgent({ model: MODEL, prompt: "Go.", ...options })).status, "done");
}

const age: Workload = async (store, share) => {
  const [total, window] = [2000 * share, 200 * share];
  const chat = (id: string) => {
    const sum = { ms: 0, tokens: 0 };
    const client = clientOf((index, tokens) => {
      sum.tokens += tokens;
      return `Answer ${index}. ${"The order has shipped. ".repeat(35)}`;
    });
    const agent = { client, session: store.session(id), compactor: compactor({ maxTokens: 8000 }) };
    const prompt = (n: number): string => `Question ${n}. ${"Where is my order? ".repeat(10)}`;
    const say = async (n: number) =>
      void (sum.ms += await cpuMs(() => finish({ ...agent, prompt: prompt(n), promptId: randomUUID() })));
    return { sum, say };
  };
  const [old, young] = [chat("old"), chat("young")];
  for (let n = 0; n < total - window; n++) await old.say(n);
  Object.assign(old.sum, { ms: 0, tokens: 0 });
  // In turn, so that both meet the same compiled code and the same machine.
  for (let n = 0; n < window; n++) {
    await young.say(n);
    await old.say(total - window + n);
  }
  const note = `context ${(old.sum.tokens / young.sum.tokens).toFixed(2)} times as large`;
  return { small: young.sum.ms / window, large: old.sum.ms / window, note };
};

const labels: Workload = async (store, share) => {
  const sessions = Array.from({ length: 500 * share }, (_, n) => store.session(`${n}`));
  await Promise.all(sessions.map((session) => finish({ client: clientOf(() => "Done."), session })));
  const small = await cpuMs(async () => {
    for (const session of sessions) await session.update({ title: "in turn" });
  });
  const large = await cpuMs(() => Promise.all(sessions.map((session) => session.update({ title: "at once" }))));
  for (const session of sessions) assert.equal((await session.info())?.title, "at once");
  return { small, large };
};

const mesh: Workload = async (_, share) => {
  const runs = 200 * share;
  const start = (depth: number): Promise<number> => {
    const tools: AnyTool[] = [];
    for (let n = 0; n < 32; n++) tools.push(subagent({ name: `helper${n}`, description: "Helps.", tools }));
    return cpuMs(() => finish({ client: clientOf(() => "Done."), tools, limits: { depth } }));
  };
  const sum = { small: 0, large: 0 };
  for (let n = 0; n < runs; n++) {
    sum.small += (await start(1)) / runs;
    sum.large += (await start(3)) / runs;
  }
  return sum;
};

const calls: Workload = async (_, share) => {
  const perThousand = async (count: number): Promise<number> => {
    let done = 0;
    const client = clientOf((index) =>
      index > 0 ? "Done." : Array.from({ length: count }, (_, n) => call("read", n)),
    );
    const ms = await cpuMs(() => finish({ client, tools: [toolOf(() => `${++done}`)], compactor: false }));
    assert.equal(done, count);
    return (ms / count) * 1000;
  };
  await perThousand(1000 * share);
  return { small: await perThousand(1000 * share), large: await perThousand(10_000 * share) };
};

const fork: Workload = async (store, share) => {
  const text = "abcd ".repeat(1e6 * share);
  const perMegabyte = async (results: number): Promise<number> => {
    const session = store.session(`${results}`);
    const client = clientOf((index) => (index < results ? [call("read", index)] : "Done."));
    await finish({ client, session, tools: [toolOf((n) => n + text)], limits: { turns: 200, resultChars: 500 } });
    const ms = await cpuMs(() => session.fork(`fork of ${results}`));
    assert.equal((await store.session(`fork of ${results}`).info())?.status, "done");
    return ms / ((results * text.length) / 1e6);
  };
  return { small: await perMegabyte(11), large: await perMegabyte(110) };
};

const backlog: Workload = async (_, share) => {
  const heldMegabytes = async (reports: number): Promise<number> => {
    const heap = (): number => (gc!(), process.memoryUsage().heapUsed + process.memoryUsage().external);
    let held = 0;
    const report = tool({
      name: "read",
      description: "Reads.",
      input: { type: "object" },
      run(_, { progress }) {
        const before = heap();
        for (let n = 0; n < reports; n++) progress(Buffer.alloc(100_000, `${n} `).toString());
        held = heap() - before;
        return "Read.";
      },
    });
    const client = clientOf((index) => (index > 0 ? "Done." : [call("read", 0)]));
    const run = runAgent({ model: MODEL, prompt: "Go.", client, tools: [report] });
    const reader = run[Symbol.asyncIterator]();
    await reader.next();
    await run;
    await reader.return?.();
    return held / 1e6;
  };
  return { small: await heldMegabytes(500 * share), large: await heldMegabytes(5000 * share) };
};

export const WORKLOADS = { age, labels, mesh, calls, fork, backlog };
