// The agent that wrote the logs in v1/. Its setup must stay as it is, or their thinking would be dropped on resume.
import { compactor, tool } from "fuseloop";
import { z } from "zod";
import { file } from "../compactor/support.js";
import { spyTool } from "../support.js";

export const storedAgent = () => ({
  system: "You handle refunds.",
  pins: ["Never refund twice."],
  limits: { resultChars: 500 },
  compactor: compactor(),
  tools: [spyTool("look", { readOnly: true }, () => file(1, 900)), spyTool("refund", { needsApproval: true })],
});

/** The agent that wrote the log in v1-additions/. The same holds for it. */
export const extendedAgent = () => ({
  system: "You handle refunds.",
  limits: { resultChars: 500 },
  tools: [
    spyTool("look", { readOnly: true, repeatable: ({ poll }) => poll === true }, ({ chars = 900 }) => file(1, chars)),
    spyTool("refund", { needsApproval: true }, ({ cents }, { state, notify, warn }) => {
      state.set("refunded", (state.get("refunded") ?? 0) + cents);
      notify("The bank has confirmed.");
      warn("slow_bank", "The bank was slow.");
      return "Refunded.";
    }),
    spyTool("report", { background: true }, ({ chars = 20 }) => file(2, chars)),
    tool({ name: "ask", description: "Asks the customer.", readOnly: true, answer: z.string() }),
  ],
});

/** The agent that wrote the log in v1-calls/. The same holds for it. */
export const callsAgent = () => ({
  system: "You handle refunds.",
  limits: { resultChars: 500 },
  tools: [
    spyTool("look", { readOnly: true }, ({ chars = 20 }) => file(1, chars)),
    spyTool("refund", { needsApproval: true, background: true }, () => "Refunded."),
    tool({ name: "ask", description: "Asks the customer.", repeatable: true, answer: z.string() }),
  ],
  hooks: {
    beforePrompt({ content, state }) {
      if (content[0].text !== "Spam.") return undefined;
      state.set("denials", 1);
      return { deny: "No spam." };
    },
  },
});

/** The agent that wrote v1-cache/ and v1-shaped/. The same holds for it. Its prices make even a short prompt costly to miss. */
export const cacheAgent = (run = () => "Found.") => ({
  system: "You handle refunds. ".repeat(120),
  modelInfo: { prices: { input: 100, output: 100 } },
  request: { output_config: { effort: "low" } },
  tools: [spyTool("look", { readOnly: true }, run)],
});

/** The agent that wrote the log in v1-lasting/. The same holds for it. */
export const lastingAgent = () => ({
  system: "You handle refunds.",
  tools: [spyTool("refund", { needsApproval: true }, () => "Refunded.")],
});
