// The agent that wrote the logs in v1/. Its setup must stay as it is, or their thinking would be dropped on resume.
import { compactor } from "fuseloop";
import { file } from "../compactor/support.js";
import { spyTool } from "../support.js";

export const storedAgent = () => ({
  system: "You handle refunds.",
  pins: ["Never refund twice."],
  limits: { resultChars: 500 },
  compactor: compactor(),
  tools: [spyTool("look", { readOnly: true }, () => file(1, 900)), spyTool("refund", { needsApproval: true })],
});
