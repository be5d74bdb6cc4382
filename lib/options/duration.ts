import { type Check, invalid } from './check';

/** The longest delay that `setTimeout` takes; a longer one fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION = /^(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|m|h|d)?$/i;

/** Reads `500ms`, `30s`, `5m`, `2h` or `1d` as milliseconds. A bare number is seconds. */
export const parseDuration: Check<number> = (value, field) => {
  const [, amount, unit = 's'] = (typeof value === 'string' && DURATION.exec(value.trim())) || [];
  const ms = Math.round(Number(amount) * (UNIT_MS[unit.toLowerCase()] ?? Number.NaN));
  if (!Number.isSafeInteger(ms)) throw invalid(field, 'a duration such as 500ms, 30s, 5m or 2h', value);
  return ms;
};
