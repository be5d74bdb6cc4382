// Lines of any shape, read by the named groups of the user's regular expression.
import { plural } from '../../../text/quantities';
import { badLine, quoted, UnknownLayout } from '../bad-line';
import { Figures, isCutShort } from './figures';
import { cardNamed, type Layout, type LogOptions, type Row } from './layout';
import { asShown, type Found, type Line, timedMatcher } from './matching';
import type { Clock } from './timestamps';

/** Lines are matched in batches of about this many characters, because setting a time limit costs more than a match. */
const BATCH_LENGTH = 64 * 1024;
/** If a card has more readings than this under one time, the pattern has missed the later times. */
const MOST_READINGS_PER_TIME = 10;

export function patternLayout(pattern: RegExp, clock: Clock, options: LogOptions, add: (row: Row) => void): Layout {
  const flag = options.spell('pattern');
  const figuresOf = (name: string) => new Figures({ text: `the group "${name}"`, at: 0, unit: '' }, '', options);
  const [used, total] = [figuresOf('used'), figuresOf('total')];
  const matchAll = timedMatcher(pattern, flag);
  const seen = { matches: 0, readings: 0, undated: 0, totals: false, plainTimes: false };
  let [batch, batchLength] = [[] as Line[], 0];
  let latest: { stamp: string; atMs: number; readings: Map<string, number> } | undefined;
  let previous: Found = {};

  function setTime(stamp: string, line: number): void {
    // Unix time in milliseconds has 12 digits or more. Any shorter number counts seconds, from 1970 or from the start.
    const unit = /^\d{1,11}([.,]\d+)?$/.test(stamp) ? 's' : '';
    seen.plainTimes ||= unit === 's' && Number.parseFloat(stamp) < 1e9;
    const atMs = stamp === latest?.stamp ? latest.atMs : clock.read(stamp, unit);
    if (Number.isNaN(atMs)) {
      throw new UnknownLayout(line, `the group "time" is ${quoted(stamp)}, not a time such as 2026/06/24 10:26:34.977`);
    }
    latest = { stamp, atMs, readings: new Map() };
  }

  function addReading(found: Found, line: number): void {
    seen.readings += 1;
    if (!latest) {
      seen.undated += 1;
      return;
    }
    if (found.gpu !== undefined) {
      const count = (latest.readings.get(found.gpu) ?? 0) + 1;
      latest.readings.set(found.gpu, count);
      if (count > MOST_READINGS_PER_TIME) {
        throw badLine(
          line,
          `${count} readings of one card follow ${quoted(latest.stamp)}. Make ${flag} match each time`,
        );
      }
    }
    seen.totals ||= found.total !== undefined;
    const unitIn = (figure = '') => /[a-z]*$/i.exec(figure.slice(-8))?.[0];
    const card = cardNamed(found.gpu ?? null);
    add({
      line,
      atMs: latest.atMs,
      usedBytes: used.bytesOf(found.used as string, line, unitIn(found.total)),
      totalBytes: found.total === undefined ? null : total.bytesOf(found.total, line, unitIn(found.used)),
      freeBytes: null,
      index: card.index,
      uuid: card.uuid,
      otherId: card.name,
      name: null,
      host: null,
      pid: null,
    });
  }

  function flush(): void {
    for (const [{ line, unfinished }, matches] of matchAll(batch)) {
      seen.matches += matches.length;
      for (const found of readingsIn(matches)) {
        if (unfinished && (isCutShort(found.used, previous.used) || isCutShort(found.total, previous.total))) break;
        if (found.time !== undefined) setTime(found.time, line);
        if (found.used === undefined) continue;
        addReading(found, line);
        previous = found;
      }
    }
    [batch, batchLength] = [[], 0];
  }

  return {
    read(text, line, unfinished) {
      batch.push({ text: asShown(text), line, unfinished });
      batchLength += text.length + 1;
      if (batchLength >= BATCH_LENGTH) flush();
    },
    finish() {
      flush();
      if (seen.matches === 0) throw new UnknownLayout(1, `${flag} matches no line of the file`);
      if (seen.readings === seen.undated) {
        const problem = seen.readings === 0 ? '"used" matches no line' : '"time" matches no line before a reading';
        throw new UnknownLayout(1, `in ${flag}, the group ${problem}`);
      }
      total.check(false);
      used.check(seen.totals);
      return [
        ...(seen.undated > 0 ? [`Left out: ${plural(seen.undated, 'reading')} before the first time.`] : []),
        ...(seen.plainTimes ? ['The times name no unit, and were read as seconds.'] : []),
      ];
    },
  };
}

/**
 * Each match of `used` is a reading. It takes the groups that it lacks from the line's other matches: the nearest before
 * it, or else the first after it. So `A|B|C` finds the parts of a line in any order.
 */
function readingsIn(matches: readonly Found[]): Found[] {
  if (matches.length <= 1) return [...matches];
  const current = matches.reduceRight<Found>((all, match) => Object.assign(all, match), {});
  const readings = matches.flatMap((match) => {
    Object.assign(current, match);
    return match.used === undefined ? [] : { ...current };
  });
  return readings.length > 0 ? readings : [current];
}
