// Sorts the rows of an nvidia-smi log into cards.
import { DEFAULT_LIMITS } from '../limits';
import { emptyRecording, type Recording, type Series } from '../recording';
import { pairs, quantile } from '../slope/line';
import { badLine } from './bad-line';
import { type Row, readRows } from './smi-table';
import { elapsedTimes } from './timestamps';

type TimedRow = Row & { atMs: number };

const MOST_CARDS = 256;
const idOf = ({ index, uuid, otherId }: Row) => index ?? uuid ?? otherId;

export function parseSmiLog(lines: readonly string[]): Recording {
  const rows = readRows(lines);
  const times = elapsedTimes(rows);
  const startMs = times.reduce((earliest, atMs) => Math.min(earliest, atMs));
  const timed = rows.map((row, index) => Object.assign(row, { atMs: (times[index] as number) - startMs }));
  if ((times.at(-1) ?? 0) < 0 && pairs(times).every(([before, after]) => after <= before)) timed.reverse();

  const identified = timed.some((row) => idOf(row) !== null);
  const cards = identified ? groupBy(timed, idOf) : byPlaceInRound(timed);
  const surplus = cards[MOST_CARDS]?.[0];
  if (surplus) throw badLine(surplus.line, `more than ${MOST_CARDS} different cards`);
  const series = cards.map((card, place) => seriesOf(card, card[0]?.index ?? (identified ? null : place)));
  const unread = series.filter(({ samples }) => samples.length === 0);
  return emptyRecording({
    limits: DEFAULT_LIMITS,
    series: series.filter((card) => !unread.includes(card)),
    notes: unread.map(({ label }) => `${label} has no memory figures in the log, and is not judged.`),
  });
}

function groupBy<T>(items: readonly T[], keyOf: (item: T, index: number) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  items.forEach((item, index) => {
    const key = keyOf(item, index);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  });
  return [...groups.values()];
}

/** With no column that names the card: nvidia-smi prints all cards within moments, in one order, and then sleeps. */
function byPlaceInRound(rows: TimedRow[]): TimedRow[][] {
  const gaps = pairs(rows).map(([before, after]) => after.atMs - before.atMs);
  const momentMs = Math.min(1000, quantile(gaps, 0.97) / 3);
  if (gaps.filter((gap) => gap <= momentMs).length < 0.4 * gaps.length) return [rows];
  let round = 0;
  const rounds = groupBy(rows, (_, index) => ((gaps[index - 1] ?? 0) > momentMs ? ++round : round));
  const size = rounds[0]?.length ?? 1;
  // Stamps cut to the minute put many readings of one card in a round.
  const coarse = gaps.every((gap) => gap % 60_000 === 0);
  const odd = coarse ? rounds[0] : rounds.slice(0, -1).find(({ length }) => length !== size);
  if (odd) {
    const remedy = 'Add index to --query-gpu, and keep the seconds when saving';
    throw badLine(odd.at(-1)?.line ?? 1, `cannot tell which card this row is of. ${remedy}`);
  }
  return groupBy(rows, (_, index) => index % size);
}

function seriesOf(rows: readonly TimedRow[], index: number | null): Series {
  const [, backwards] = pairs(rows).find(([before, after]) => after.atMs < before.atMs) ?? [];
  if (backwards) {
    throw badLine(
      backwards.line,
      'time goes backwards. Sort the rows by time, or split the log where the clock changed',
    );
  }
  const { uuid = null, otherId, name } = rows[0] ?? {};
  const id = index ?? uuid ?? otherId ?? '?';
  const samples = spreadTies(rows).flatMap(({ atMs, usedBytes, totalBytes }) =>
    usedBytes === null ? [] : { atMs, usedBytes, totalBytes },
  );
  return { label: `${id === uuid ? id : `GPU ${id}`}${name ? ` (${name})` : ''}`, index, uuid, samples };
}

/** Where a spreadsheet has dropped the seconds, readings share a stamp. They were taken at an even pace. */
function spreadTies(rows: readonly TimedRow[]): readonly TimedRow[] {
  const ties = groupBy(rows, ({ atMs }) => atMs);
  const sizes = ties.map(({ length }) => length);
  const usual = quantile(sizes, 0.5);
  if (usual === 1 || ties.length < 2) return rows;
  const gaps = pairs(ties).map(([before, after]) => (after[0]?.atMs ?? 0) - (before[0]?.atMs ?? 0));
  const tickMs = quantile(gaps, 0);
  return ties.flatMap((tie, place) => {
    const slots = Math.max(usual, tie.length);
    // The log began part of the way through its first tick, and that is where its time starts.
    const missed = Math.max(0, usual - (sizes[0] ?? 0));
    const offset = place === 0 ? 0 : -missed / usual;
    return tie.map((row, at) => ({ ...row, atMs: Math.round(row.atMs + tickMs * (at / slots + offset)) }));
  });
}
