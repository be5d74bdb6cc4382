// A table with one reading in each row: nvidia-smi's CSV queries and `dmon`, people's own logs, and what a spreadsheet
// makes of them.
import { badLine, quoted } from '../bad-line';
import type { Heading } from './columns';
import { Figures } from './figures';
import { cellsOf, type Header } from './header';
import type { Layout, LogOptions, Row } from './layout';
import type { Clock } from './timestamps';

const UNKNOWN = /^(|-|\[.*\]|#?N\/A|NaN|None|null|ERR!|Not Supported|Unknown Error)$/i;
const CARD_NUMBER = /^(?:gpu|cuda|card|nvidia)?[ :_#-]?(\d+)(?:[.,]0+)?(?:E\+?0+)?$/i;

export function tableLayout(header: Header, clock: Clock, options: LogOptions, add: (row: Row) => void): Layout {
  const { names, columns, delimiter } = header;
  const [used, total, free] = [columns.used, columns.total, columns.free].map(
    ([heading]) => heading && new Figures(heading, delimiter, options),
  );
  const [time, date] = [columns.time[0] as Heading, columns.date[0]];
  const width = names.findLastIndex((name) => name !== '') + 1;
  const repeated = header.text.trim();
  let cells: string[] = [];

  const known = (heading?: Heading) => {
    const cell = heading && cells[heading.at];
    return cell === undefined || UNKNOWN.test(cell) ? null : cell;
  };
  const bytes = (figures: Figures | undefined, line: number) => {
    const cell = known(figures?.heading);
    return figures && cell !== null ? figures.bytesOf(cell, line) : null;
  };

  function rowOf(line: number): Row {
    const stamp = cells[time.at] as string;
    const atMs = clock.read(date && /^\d\d?:/.test(stamp) ? `${cells[date.at]} ${stamp}` : stamp, time.unit);
    if (Number.isNaN(atMs)) {
      const remedy = /^[\d.]+$/.test(stamp)
        ? `. If it counts seconds, name it time[s] with ${options.spell('columns')}`
        : '';
      throw badLine(line, `the timestamp ${quoted(stamp)} is not a time such as 2026/06/24 10:26:34.977${remedy}`);
    }
    // A column called "gpu" may hold a card's number, its UUID or only its model.
    const card = known(columns.card[0]);
    const number = card && CARD_NUMBER.exec(card)?.[1];
    const uuid = card && !number && /^(GPU|MIG)-/.test(card) ? card : null;
    return {
      line,
      atMs,
      usedBytes: bytes(used, line),
      totalBytes: bytes(total, line),
      freeBytes: total ? null : bytes(free, line),
      index: number ? Number(number) : null,
      uuid: known(columns.uuid[0]) ?? uuid,
      otherId: known(columns.bus[0]) ?? known(columns.serial[0]),
      name: known(columns.name[0]) ?? (number || uuid ? null : card),
      host: known(columns.host[0]),
      pid: known(columns.pid[0]),
    };
  }

  return {
    read(text, line, unfinished) {
      if (line <= header.line || /^\s*(#(?!#)|$)/.test(text) || text.trim() === repeated) return;
      const above = cells;
      cells = cellsOf(text, delimiter, line);
      if (cells.every((cell) => cell === '')) return;
      const complete = cells.length >= width;
      if (unfinished && (!complete || isCutShort(cells.at(-1), above.at(-1)))) return;
      if (!complete || cells.findLastIndex((cell) => cell !== '') >= names.length) {
        const count = `${cells.length} of the header's ${names.length} cells`;
        throw badLine(line, `${count} in ${quoted(text)}. Mend or remove it`);
      }
      add(rowOf(line));
    },
    check() {
      total?.check(false);
      used?.check(used.isNvidias || Boolean(total ?? free));
      free?.check(true);
    },
  };
}

/** A killed logger leaves `57` of `5700 MiB`, or `5700 M`. */
function isCutShort(last = '', whole = ''): boolean {
  if (/\d\s*[KMG]i?B$/.test(whole)) return !last.endsWith('B');
  return /^[\d.]+$/.test(whole) && last.replace(/\..*/, '').length < whole.replace(/\..*/, '').length;
}
