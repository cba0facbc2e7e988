// Leaves a session for the installed `fuseloop` command to read.
import { runAgent, tool } from "fuseloop";
import { fileStore, printProgress } from "fuseloop/node";
import { fakeApi } from "fuseloop/testing";

const { client } = fakeApi(() => ({ calls: [{ name: "look" }] }));
const tools = [tool({ name: "look", description: "Looks.", run: () => "Nothing here." })];
const session = fileStore(".fuseloop").session("stuck");
await printProgress(runAgent({ model: "claude-sonnet-5-6", prompt: "Find it.", client, tools, session }));
