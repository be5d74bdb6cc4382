// nvidia-smi writes `2026/06/24 10:26:34.977`. A spreadsheet rewrites that in its own locale, and often drops a part.
import { highest } from '../slope/line';
import { badLine, quoted } from './bad-line';

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const DATE = String.raw`(\w{1,9})[-/. ]+(\w{1,9})[-/., ]+(\d{1,4})`;
const CLOCK = String.raw`(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([ap]m)?\s*(?:Z|UTC|([+-]\d\d):?(\d\d)?)?`;
const DATE_AND_CLOCK = new RegExp(`^(?:${DATE}(?:[T,\\s]+|$))?(?:${CLOCK})?$`, 'i');
/** Excel's own choice for a time with milliseconds: `26:35.0`. */
const MINUTES_AND_SECONDS = /^(\d\d?):(\d\d[.,]\d+)$/;

/** `periodMs` is how soon the form repeats, having no date or no hour. */
type Moment = { ms: number; periodMs?: number };

const decimal = (text: string) => Number(text.replace(',', '.'));

/** The milliseconds from the first stamp to each. */
export function elapsedTimes(stamps: readonly { line: number; timestamp: string }[]): number[] {
  const readings = [true, false].map((dayFirst) => {
    const moments = stamps.map(({ timestamp }) => momentOf(timestamp, dayFirst));
    return { moments, failsAt: moments.findIndex(({ ms }) => Number.isNaN(ms)) };
  });
  const valid = readings.filter(({ failsAt }) => failsAt < 0).map(({ moments }) => unwrap(moments));
  // 01/02 may be either order. Only elapsed time matters, and in the wrong order midnight lasts a month.
  const times = highest(valid, (candidate) => -Math.abs(candidate.at(-1) ?? 0));
  if (times) return times;
  const { line = 1, timestamp = '' } = stamps[Math.max(...readings.map(({ failsAt }) => failsAt))] ?? {};
  throw badLine(line, `the timestamp ${quoted(timestamp)} is not a time such as 2026/06/24 10:26:34.977`);
}

function unwrap(moments: readonly Moment[]): number[] {
  const startMs = moments[0]?.ms ?? 0;
  let [previousMs, carriedMs] = [startMs, 0];
  return moments.map(({ ms, periodMs = Infinity }) => {
    if (previousMs - ms > periodMs / 2) carriedMs += periodMs;
    previousMs = ms;
    return Math.round(ms + carriedMs - startMs);
  });
}

function momentOf(text: string, dayFirst: boolean): Moment {
  if (/^\d{5,13}([.,]\d+)?$/.test(text)) {
    // A spreadsheet's count of days, or Unix time in seconds or milliseconds.
    const count = decimal(text);
    return { ms: count * (count < 1e6 ? DAY_MS : count < 1e11 ? 1000 : 1) };
  }
  const [, onlyMinutes, onlySeconds] = MINUTES_AND_SECONDS.exec(text) ?? [];
  if (onlySeconds) return { ms: (Number(onlyMinutes) * 60 + decimal(onlySeconds)) * 1000, periodMs: HOUR_MS };

  const match = DATE_AND_CLOCK.exec(text);
  if (!match || text === '') return { ms: Number.NaN };
  const [, a, b = '', c = '', hour = '0', minute = '0', second = '0', half, zoneHour = '0', zoneMinute = '0'] = match;
  if (Number(hour) > 23 || Number(minute) > 59 || decimal(second) >= 61) return { ms: Number.NaN };
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'pm' ? 12 : 0) : Number(hour);
  const zoneMinutes = Number(zoneHour) * 60 + Math.sign(Number(zoneHour)) * Number(zoneMinute);
  const ms = ((hours * 60 + Number(minute) - zoneMinutes) * 60 + decimal(second)) * 1000;
  return a === undefined ? { ms, periodMs: DAY_MS } : { ms: midnightOf(a, b, c, dayFirst) + ms };
}

function midnightOf(a: string, b: string, c: string, dayFirst: boolean): number {
  const named = (part: string) => MONTHS.indexOf(part.slice(0, 3).toLowerCase()) + 1;
  const [year, month, day] = /^\d{4}$/.test(a)
    ? [a, b, c]
    : named(b) || (dayFirst && !named(a))
      ? [c, b, a]
      : [c, a, b];
  const monthIndex = (named(month) || Number(month)) - 1;
  const ms = Date.UTC(Number(year) + (year.length <= 2 ? 2000 : 0), monthIndex, Number(day));
  return new Date(ms).getUTCMonth() === monthIndex ? ms : Number.NaN;
}
