import { realpath } from "node:fs/promises";
import { join, sep } from "node:path";
import { resolvePath } from "@anthropic-ai/sdk/tools/agent-toolset/node";
import type { Hooks } from "fuseloop";
import { z } from "zod";

const fileInput = z.object({ file_path: z.string() });

/** Allows changes under src/ only. A rule against test/ alone would leave package.json and new test files open. */
export function onlySource(project: string): Hooks {
  return {
    async beforeTool({ name, input }) {
      if (name !== "write" && name !== "edit") return;
      // The SDK's own resolver follows "..", absolute paths and links. It throws outside the project, which denies.
      const target = await resolvePath({ workdir: project }, fileInput.parse(input).file_path);
      if (target.startsWith(join(await realpath(project), "src") + sep)) return;
      return { deny: "Only files under src/ may change. Make the code fit the tests." };
    },
  };
}
