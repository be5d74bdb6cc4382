// Sorts the rows of a log into cards, or into processes on cards.
import type { Spell } from '../../check-options';
import type { Series } from '../../recording';
import { quantile } from '../../slope/line';
import { Column } from '../../trace';
import { badLine } from '../bad-line';
import type { Row } from './layout';
import { isNewestFirst, straighten } from './timeline';

const MOST_CARDS = 256;
const MOST_PROCESSES = 10_000;
/** How many of the first rows show the pace of a log. */
const PACE_ROWS = 10_000;

export interface LoggedSeries extends Series {
  isProcess: boolean;
  /** The time of its last row, with a figure or without. */
  endMs: number;
  /** How many of its rows have no figure. */
  unreadCount: number;
  notes: string[];
}

/** Rows that nothing in them tells apart. An unknown figure is NaN. */
interface Group {
  /** The first rows, for what a card's rows have in common. */
  head: [Row, ...Row[]];
  atMs: Column;
  usedBytes: Column;
  totalBytes: number;
  lastMs: number;
}

const idOf = ({ index, uuid, otherId }: Row) => index ?? uuid ?? otherId;
const sizeOf = ({ usedBytes, totalBytes, freeBytes }: Row) =>
  totalBytes ?? (usedBytes === null || freeBytes === null ? 0 : usedBytes + freeBytes);

export class CardSorter {
  readonly #groups = new Map<string, Group>();
  /** The lines of the first rows that are earlier than the one before, by their time. */
  readonly #backwards = new Map<number, number>();

  constructor(private readonly spell: Spell) {}

  add(row: Row): void {
    const key = `${row.host} ${row.index} ${row.uuid} ${row.otherId} ${row.pid}`;
    const group = this.#groups.get(key) ?? this.#open(key, row);
    if (group.atMs.length > 0 && group.head.length < (row.pid === null ? MOST_CARDS : 8)) group.head.push(row);
    if (row.atMs < group.lastMs && this.#backwards.size < PACE_ROWS) this.#backwards.set(row.atMs, row.line);
    group.lastMs = row.atMs;
    group.atMs.push(row.atMs);
    group.usedBytes.push(row.usedBytes ?? Number.NaN);
    group.totalBytes = Math.max(group.totalBytes, sizeOf(row));
  }

  /** With times counted from the first row. `local`: the stamps name no zone, so the clock may have been changed. */
  series(local: boolean): LoggedSeries[] {
    const cards = [...this.#groups.values()].flatMap((group) => this.#cardsIn(group));
    const notes = cards.map(({ atMs, usedBytes, head }) =>
      straighten(atMs.values, usedBytes.values, local, (ms) => this.#backwards.get(ms) ?? head[0].line),
    );
    const startMs = cards.reduce((first, { atMs }) => Math.min(first, atMs.values[0] as number), Infinity);
    const series = cards.map((card, at) => ({ ...seriesOf(card, startMs), notes: notes[at] ?? [] }));
    return series.sort((a, b) => (a.index ?? 0) - (b.index ?? 0));
  }

  #open(key: string, row: Row): Group {
    const [most, things] = row.pid === null ? [MOST_CARDS, 'cards'] : [MOST_PROCESSES, 'processes'];
    if (this.#groups.size >= most) {
      const remedy = `If a column was misread, name them with ${this.spell('columns')}`;
      throw badLine(row.line, `more than ${most} different ${things}. ${remedy}`);
    }
    const group: Group = { head: [row], atMs: new Column(), usedBytes: new Column(), totalBytes: 0, lastMs: row.atMs };
    this.#groups.set(key, group);
    return group;
  }

  /** With no column that names the card, it is known by its place in each round of readings. */
  #cardsIn(group: Group): (Group & { place?: number })[] {
    const [first] = group.head;
    if (idOf(first) !== null) return [group];
    const count = cardsPerRound(group.atMs.values);
    const heads = Array.from({ length: count }, (_, place) => group.head.filter((_, at) => at % count === place));
    if (count === 0 || count > group.head.length || !heads.every(areAlike)) {
      const query = first.pid === null ? 'index to --query-gpu' : 'gpu_uuid to --query-compute-apps';
      const remedy = `Add ${query} and keep the seconds when saving, or name the card's column index with ${this.spell('columns')}`;
      throw badLine(first.line, `cannot tell which card each row is of. ${remedy}`);
    }
    if (count === 1) return [first.pid === null ? { ...group, place: 0 } : group];
    const reversed = isNewestFirst(group.atMs.values.subarray(0, PACE_ROWS).filter((_, row) => row % count === 0));
    return heads.map((head, place) => {
      const share = ({ values }: Column) =>
        new Column(
          new Float64Array(Math.ceil((values.length - place) / count)).map(
            (_, at) => values[at * count + place] as number,
          ),
        );
      const own = {
        atMs: share(group.atMs),
        usedBytes: share(group.usedBytes),
        totalBytes: Math.max(...head.map(sizeOf)),
      };
      return { ...group, ...own, head: head as Group['head'], place: reversed ? count - 1 - place : place };
    });
  }
}

function areAlike(rows: readonly Row[]): boolean {
  const sizes = rows.map(sizeOf).filter((size) => size > 0);
  return new Set(rows.flatMap(({ name }) => name ?? [])).size < 2 && Math.min(...sizes) > 0.9 * Math.max(0, ...sizes);
}

/** nvidia-smi prints all cards within moments, in one order, and then sleeps. 0 when the rounds differ in size. */
function cardsPerRound(atMs: Float64Array): number {
  const gapBefore = (row: number) => Math.abs((atMs[row] as number) - (atMs[row - 1] as number));
  const gaps = Array.from({ length: Math.min(PACE_ROWS, atMs.length - 1) }, (_, row) => gapBefore(row + 1));
  const momentMs = Math.min(1000, quantile(gaps, 0.97) / 3);
  const close = gaps.filter((gap) => gap <= momentMs);
  if (close.length === 0 || close.length < 0.4 * gaps.length || quantile(close, 0.5) > 900) return 1;
  // Stamps cut to the minute put many readings of one card in a round.
  if (gaps.every((gap) => gap % 60_000 === 0)) return 0;
  const count = 1 + gaps.findIndex((gap) => gap > momentMs);
  for (let row = 1; row < atMs.length; row++) {
    if (gapBefore(row) > momentMs !== (row % count === 0)) return 0;
  }
  return count;
}

function seriesOf(card: Group & { place?: number }, startMs: number): Omit<LoggedSeries, 'notes'> {
  const [{ uuid, otherId, name, host, pid }, index] = [card.head[0], card.head[0].index ?? card.place ?? null];
  const id = index ?? uuid ?? otherId;
  const gpu = id === null ? '' : `${id === uuid ? id : `GPU ${id}`}${name ? ` (${name})` : ''}`;
  const label = [pid !== null && `process ${pid}`, gpu, host].filter(Boolean).join(' on ');

  const [atMs, usedBytes] = [card.atMs.values, card.usedBytes.values];
  const endMs = (atMs.at(-1) as number) - startMs;
  let length = 0;
  usedBytes.forEach((bytes, row) => {
    if (Number.isNaN(bytes)) return;
    atMs[length] = Math.round((atMs[row] as number) - startMs);
    usedBytes[length++] = bytes;
  });
  const columns = { atMs: new Column(atMs.subarray(0, length)), usedBytes: new Column(usedBytes.subarray(0, length)) };
  const rows = { endMs, unreadCount: usedBytes.length - length };
  return { label, index, uuid, ...columns, totalBytes: card.totalBytes || null, isProcess: pid !== null, ...rows };
}
