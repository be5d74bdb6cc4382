// A table with one moment in each row: nvidia-smi's CSV queries and `dmon`, the logs of other programs and of people's
// own scripts, and what a spreadsheet makes of them.
import { badLine, quoted, UnknownLayout } from '../bad-line';
import { cellsOf, MOST_LINES_IN_ROW } from './cells';
import { areOfDifferentCards, cardNumberOf, type Heading, isSameName } from './columns';
import { Figures, isCutShort } from './figures';
import type { Header } from './header';
import { cardNamed, type Layout, type LogOptions, type Row } from './layout';
import { skippingOthers } from './spelling';
import type { Clock } from './timestamps';

const UNKNOWN = /^(|-|\[.*\]|#?N\/A|NaN|None|null|ERR!|Not Supported|Unknown Error)$/i;
const TIME_OF_DAY = /^\d\d?:/;

export function tableLayout(header: Header, clock: Clock, options: LogOptions, add: (row: Row) => void): Layout {
  const { cells: names, columns, delimiter } = header;
  const figuresOf = (headings: Heading[]) => headings.map((heading) => new Figures(heading, delimiter, options));
  const [used, total, free] = [figuresOf(columns.used), figuresOf(columns.total), figuresOf(columns.free)];
  const cardsOfColumns = used.length === 1 && columns.card.length > 0 ? [] : cardsOf(columns.used);
  const [time, date] = [columns.time[0] as Heading, columns.date[0]];
  const width = names.findLastIndex((name) => name !== '') + 1;
  const repeated = header.text.trim();
  const headings = Object.values(columns).flat();
  let cells: string[] = [];
  let lastRow: string | undefined;
  let followsHeader = false;
  /** The lines so far of a row that has a line break inside a quoted cell. */
  let open: { text: string; line: number } | null = null;

  const known = (heading?: Heading) => {
    const cell = heading && cells[heading.at];
    return cell === undefined || UNKNOWN.test(cell) ? null : cell;
  };
  const bytes = (figures: Figures | undefined, line: number) => {
    const cell = known(figures?.heading);
    return figures && cell !== null ? figures.bytesOf(cell, line) : null;
  };

  function stampOf(): string {
    const [stamp, day] = [cells[time.at] as string, date && cells[date.at]];
    if (day === undefined) return stamp;
    return TIME_OF_DAY.test(stamp) ? `${day} ${stamp}` : TIME_OF_DAY.test(day) ? `${stamp} ${day}` : stamp;
  }

  function addRow(text: string, line: number): void {
    const stamp = stampOf();
    const atMs = clock.read(stamp, time.unit);
    if (Number.isNaN(atMs)) {
      const problem = `the timestamp ${quoted(stamp)} is not a time such as 2026/06/24 10:26:34.977`;
      if (!/^[\d.,]+$/.test(stamp))
        throw badLine(line, `${problem}. Mend or remove it`, skippingOthers(header, options, text, lastRow));
      throw new UnknownLayout(line, `${problem}. If it counts seconds, name it time[s]`);
    }
    const { index, uuid, name } = cardNamed(known(columns.card[0]));
    for (let place = 0; place < used.length; place++) {
      const row = {
        line,
        atMs,
        usedBytes: bytes(used[place], line),
        totalBytes: bytes(total[place] ?? total[0], line),
        freeBytes: total.length > 0 ? null : bytes(free[place] ?? free[0], line),
        index,
        uuid: known(columns.uuid[0]) ?? uuid,
        otherId: known(columns.bus[0]) ?? known(columns.serial[0]),
        name: known(columns.name[0]) ?? name,
        host: known(columns.host[0]),
        pid: known(columns.pid[0]),
      };
      add(Object.assign(row, cardsOfColumns[place]));
    }
  }

  function readRow(text: string, next: string[], line: number, unfinished: boolean): void {
    if (next.every((cell) => cell === '')) return;
    // HWiNFO ends its log with the header again, and then a row that has no time and names the sensors.
    const isFooter = followsHeader && next[time.at] === '';
    followsHeader = text.trim() === repeated || headings.every((one) => isSameName(next[one.at], one.text));
    if (followsHeader || isFooter) return;
    const above = cells;
    cells = next;
    const complete = cells.length >= width;
    if (unfinished && (!complete || isCutShort(cells.at(-1), above.at(-1)))) return;
    if (!complete || cells.findLastIndex((cell) => cell !== '') >= names.length) {
      const count = `${cells.length} of the header's ${names.length} cells`;
      throw badLine(
        line,
        `${count} in ${quoted(text)}. Mend or remove it`,
        skippingOthers(header, options, text, lastRow),
      );
    }
    addRow(text, line);
    lastRow = text;
  }

  return {
    read(piece, lastLine, unfinished) {
      if (!open && (lastLine <= header.line || /^\s*(#(?!#)|$)/.test(piece))) return;
      const [text, line] = open ? [`${open.text}\n${piece}`, open.line] : [piece, lastLine];
      const next = open && !piece.includes('"') ? null : cellsOf(text, delimiter, line);
      open = next ? null : { text, line };
      if (next) return readRow(text, next, line, unfinished);
      // Only the file's last line may stop inside its quotes, as it does when the logger is killed.
      if (unfinished ? lastLine > line : lastLine - line >= MOST_LINES_IN_ROW) {
        throw badLine(line, 'the quotes do not match (one is not closed)');
      }
    },
    finish() {
      for (const figures of total) figures.check(false);
      for (const figures of used) figures.check(figures.isNvidias || total.length + free.length > 0);
      for (const figures of free) figures.check(true);
      return [];
    },
  };
}

/** Where each card has a column, the column's name tells which card it is. Failing that, its place does. */
function cardsOf(headings: Heading[]): Partial<Row>[] {
  const areNumbered = areOfDifferentCards(headings);
  if (headings.length === 1 && !areNumbered) return [];
  return headings.map((heading, place) =>
    areNumbered ? { index: cardNumberOf(heading) } : { index: place, name: heading.text },
  );
}
