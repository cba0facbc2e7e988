import Anthropic from "@anthropic-ai/sdk";
import type { Client } from "fuseloop";
import { fakeApi, record, replay, type FakeApiOptions, type FakeScript } from "fuseloop/testing";
import { UsageError } from "./flags.js";

/** For node:util's parseArgs. */
export const CLIENT_FLAGS = {
  live: { type: "boolean" },
  record: { type: "string" },
  replay: { type: "string" },
} as const;

export const CLIENT_HELP = `  --live         use Claude; needs ANTHROPIC_API_KEY and costs money
  --record FILE  also write the model's replies to a fixture
  --replay FILE  take the model's replies from a fixture; the tools still run`;

export interface ClientFlags {
  live?: boolean;
  record?: string;
  replay?: string;
}

export interface ChosenClient {
  client: Client;
  /** Says where the replies come from, so that scripted output is never taken for Claude's. */
  label: string;
  /** Call after the run: saves the recording, or checks that the fixture was used up. */
  finish?(): void | Promise<void>;
}

/** Only `--live` ever reaches the network. */
export async function chooseClient(
  flags: ClientFlags,
  script: FakeScript,
  fake?: FakeApiOptions,
): Promise<ChosenClient> {
  checkFlags(flags);
  if (flags.replay) {
    const { client, assertDone } = await replay(flags.replay);
    return { client, label: `replayed from ${flags.replay}`, finish: assertDone };
  }
  const client = flags.live ? new Anthropic() : fakeApi(script, fake).client;
  const label = flags.live ? "live" : "scripted (this shows how the loop behaves, not how good a model is)";
  const file = flags.record;
  if (!file) return { client, label };

  const recorder = record(client);
  const finish = async (): Promise<void> => {
    await recorder.save(file);
    console.log(`Recorded to ${file}`);
  };
  return { client: recorder.client, label, finish };
}

function checkFlags(flags: ClientFlags): void {
  if (flags.record === "" || flags.replay === "") throw new UsageError("--record and --replay need a file name.");
  if (flags.replay && (flags.live || flags.record)) {
    throw new UsageError("--replay cannot be combined with --live or --record.");
  }
}
