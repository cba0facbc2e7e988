// The limits and features of each model, as far as the fake API enforces them. It shares no table with the loop, so
// that a wrong fact there fails a test.

// Unanchored, so that dated and cloud spellings of an id match too.
const HAIKU_4_5 = /haiku-4-5/;
const UP_TO_4_6 = /claude-3|(opus|sonnet|haiku)-4(?!-[7-9](?!\d))/;
const NO_FORCED_TOOLS = /(opus|sonnet)-5-[56](?!\d)|fable-5-[12](?!\d)/;
const THINKING_TYPES: [RegExp, string[]][] = [
  [/opus-5-[56](?!\d)|sonnet-5-6(?!\d)|fable/, ["adaptive"]],
  [/sonnet-5-5(?!\d)/, ["adaptive", "between_tools"]],
  [/opus-(4-[78]|5)|sonnet-5/, ["adaptive", "disabled", "between_tools"]],
  [HAIKU_4_5, ["enabled", "disabled"]],
];

/** Any other id stands for a compatible server's model. */
export const isClaude = (model: string): boolean => /claude/i.test(model);

export const windowOf = (model: string): number => (HAIKU_4_5.test(model) ? 200_000 : 1_000_000);

export const maxOutputOf = (model: string): number =>
  HAIKU_4_5.test(model) ? 64_000 : isClaude(model) ? 128_000 : Infinity;

export const maxImagesOf = (model: string): number => (HAIKU_4_5.test(model) ? 100 : 600);

export const allowsPrefill = (model: string): boolean => HAIKU_4_5.test(model);

export const allowsForcedTools = (model: string): boolean => !NO_FORCED_TOOLS.test(model);

export const allowsFastMode = (model: string): boolean => !/sonnet|haiku/.test(model);

export const allowsSystemMessages = (model: string): boolean =>
  !UP_TO_4_6.test(model) && !/opus-4-7|sonnet-5(?!-\d(?!\d))/.test(model);

export const allowsThinking = (model: string, type: unknown): boolean =>
  THINKING_TYPES.find(([models]) => models.test(model))?.[1].includes(String(type)) ?? true;

export const allowsEffort = (model: string, effort: unknown): boolean =>
  !HAIKU_4_5.test(model) &&
  (effort === "xhigh" ? !UP_TO_4_6.test(model) : /^(low|medium|high|max)$/.test(String(effort)));

export const showsThinkingByDefault = (model: string): boolean => !isClaude(model) || UP_TO_4_6.test(model);
