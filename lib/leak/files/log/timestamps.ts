// nvidia-smi writes `2026/06/24 10:26:34.977`. A script writes what its language does, and a spreadsheet rewrites either
// in its own locale, often dropping a part.
import { highest } from '../../slope/line';

export const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const DATE = String.raw`[a-z\d]{1,9}[-/. ]+[a-z\d]{1,9}[-/., ]+\d{1,4}|\d{8}`;
const CLOCK = String.raw`(\d{1,2}):(\d\d?)(?::(\d\d?(?:[.,]\d+)?))?\s*([ap]m)?\s*(Z|UTC|([+-]\d\d):?(\d\d)?|[a-z]{2,4}T)?`;
const DATE_AND_CLOCK = new RegExp(`^(?:(${DATE})(?:[T_,\\s]+|$))?(?:${CLOCK})?$`, 'i');
/** `Tue Mar  3 10:00:00 2026`, of plain nvidia-smi and of `date`. */
const YEAR_LAST = /^([a-z]{3} +\d\d?) (.*) (\d{4})$/i;
const WEEKDAY = /^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +/i;
/** Excel's own choice for a time with milliseconds: `26:35.0`. */
const MINUTES_AND_SECONDS = /^(\d\d?):(\d\d[.,]\d+)$/;

const COUNT = /^(\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?) ?(ms|s|sec|min)?$/;
/** A spreadsheet's count of days moves on by less than this, about two hours, from its first time to its second. */
const LONGEST_STEP_DAYS = 0.09;

const decimal = (text: string) => Number(text.replace(',', '.'));

/** Reads the stamps of a log, in order. */
export class Clock {
  /** Whether they are a time of day with no zone. Such times are a whole number of days at midnight. */
  local = false;
  #date = { text: '', candidates: [] as number[], ms: 0 };
  #previousMs = 0;
  #carriedMs = 0;
  #firstDays: number | undefined;
  #countsDays = false;

  /** Milliseconds, or NaN. `unit` is the column's, for a stamp that is a plain number. */
  read(text: string, unit = ''): number {
    const [, count, ownUnit] = COUNT.exec(text) ?? [];
    if (count) return this.#counted(decimal(count), ownUnit ?? unit);
    const [, onlyMinutes, onlySeconds] = MINUTES_AND_SECONDS.exec(text) ?? [];
    if (onlySeconds) return this.#unwrap((Number(onlyMinutes) * 60 + decimal(onlySeconds)) * 1000, HOUR_MS);

    const match = DATE_AND_CLOCK.exec(text.replace(WEEKDAY, '').replace(YEAR_LAST, '$1 $3 $2'));
    if (!match || text === '') return Number.NaN;
    const [, date, hour = '0', minute = '0', second = '0', half, zone = '', zoneHour = '0', zoneMinute = '0'] = match;
    const seconds = decimal(second);
    if (Number(hour) > 23 || Number(minute) > 59 || seconds >= 61) return Number.NaN;
    const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'pm' ? 12 : 0) : Number(hour);
    const zoneMinutes = Number(zoneHour) * 60 + Math.sign(Number(zoneHour)) * Number(zoneMinute);
    const ms = Math.round(((hours * 60 + Number(minute) - zoneMinutes) * 60 + seconds) * 1000);
    // A zone's name, such as CET, is not looked up.
    this.local = zone === '' || /T$/i.test(zone);
    return date === undefined ? this.#unwrap(ms, DAY_MS) : this.#midnightOf(date) + ms;
  }

  /** Without a unit, a number is a spreadsheet's count of days, or Unix time in seconds or milliseconds. */
  #counted(count: number, unit: string): number {
    if (/^(ms|s|sec.*|min.*)$/.test(unit))
      return Math.round(count * (unit === 'ms' ? 1 : unit[0] === 's' ? 1000 : 60_000));
    if (count < 1e4 || count >= 1e13) return Number.NaN;
    if (count >= 1e6) return Math.round(count * (count < 1e11 ? 1000 : 1));
    // The seconds since a machine started are numbers of the same size. Taken for days, they would hide any leak.
    this.#firstDays ??= count;
    const step = Math.abs(count - this.#firstDays);
    this.#countsDays ||= step > 0 && step < LONGEST_STEP_DAYS;
    return step === 0 || this.#countsDays ? Math.round(count * DAY_MS) : Number.NaN;
  }

  /** For a form that repeats after `periodMs`, having no date or no hour. */
  #unwrap(ms: number, periodMs: number): number {
    if (this.#previousMs - ms > periodMs / 2) this.#carriedMs += periodMs;
    this.#previousMs = ms;
    return ms + this.#carriedMs;
  }

  /** 01/02 may be either order. Only elapsed time matters, and in the wrong order a night lasts a month. */
  #midnightOf(text: string): number {
    const last = this.#date;
    if (text === last.text) return last.ms;
    const candidates = [true, false].map((dayFirst) => dateOf(text, dayFirst));
    const steps = candidates.map((ms, order) => ms - (last.text ? (last.candidates[order] as number) : 0));
    const stepMs = highest(steps.filter(Number.isFinite), (step) => -Math.abs(step));
    if (stepMs === undefined) return Number.NaN;
    this.#date = { text, candidates, ms: last.ms + stepMs };
    return this.#date.ms;
  }
}

function dateOf(text: string, dayFirst: boolean): number {
  const [a = '', b = '', c = ''] = text.replace(/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3').split(/[-/., ]+/);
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
