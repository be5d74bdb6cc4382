// Finds where a table starts in the first lines of a file, what parts its cells, and what its columns are.
import { parse } from 'csv-parse/sync';
import { messageOf } from '../../../errors';
import { badLine, quoted } from '../bad-line';
import { type Columns, columnsOf, unitOf } from './columns';
import type { LogOptions } from './layout';

const DELIMITERS = ['\t', ';', '|', ','];
/** As in `nvidia-smi dmon`. Tried last, because any title has spaces. */
const SPACES = ' ';
const LOG_WITH = 'log with: nvidia-smi --query-gpu=timestamp,index,memory.used,memory.total --format=csv -l 10';

export interface Header {
  /** 0 when the table has none. */
  line: number;
  /** As the file has it, since a logger that is started again repeats it. */
  text: string;
  names: string[];
  columns: Columns;
  delimiter: string;
}

export function cellsOf(text: string, delimiter: string, line: number): string[] {
  if (delimiter === SPACES)
    return text
      .replace(/^\s*#(?!#)/, '')
      .trim()
      .split(/\s+(?![[(%]|[KMG]i?B\b)/);
  // nvidia-smi quotes nothing, and a log can have a million lines: the parser is for those that need it.
  if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim());
  try {
    const [cells = []] = parse(text, { delimiter, trim: delimiter !== '\t', relax_quotes: true });
    return cells.map((cell) => cell.trim());
  } catch (error) {
    throw badLine(line, `the quotes do not match (${messageOf(error).split(':')[0]})`);
  }
}

/** Each line that `wanted` matches, split in each way that gives several cells. */
function* splits(head: readonly string[], wanted: RegExp, delimiters: string[]) {
  for (const [index, text] of head.entries()) {
    if (!wanted.test(text) || text.includes('--query')) continue;
    for (const delimiter of delimiters.filter((one) => one === SPACES || text.includes(one))) {
      try {
        yield { line: index + 1, text, delimiter, names: cellsOf(text, delimiter, index + 1) };
      } catch {
        // A title need not be valid CSV.
      }
    }
  }
}

/** Null when there is none but the file is nvidia-smi's own table. */
export function findHeader(head: readonly string[], options: LogOptions, isSmiTable: boolean): Header | null {
  const flag = options.spell('columns');
  if (options.names) return headerFrom(options.names, head, flag);
  let timeless: number | undefined;
  for (const delimiters of [DELIMITERS, [SPACES]]) {
    for (const split of splits(head, /mem|use|fb|vram/i, delimiters)) {
      const header = { ...split, columns: columnsOf(split.names) };
      if (header.columns.used.length === 0) continue;
      if (header.columns.time.length > 0) return unambiguous(header, head, flag);
      timeless ??= header.line;
    }
    if (isSmiTable) return null;
  }
  const isDmon = head.some((text) => /^#.*\bgpu\s+(pwr|sm|fb)\b/.test(text));
  const missing = timeless ? 'no column of times in the header' : 'no header with columns of times and of memory used';
  const remedy = `Name the columns in order with ${flag}, as in timestamp,-,memory.used, or ${LOG_WITH}`;
  throw badLine(timeless ?? 1, `${missing}. ${isDmon ? 'Log with: nvidia-smi dmon -s m -o DT' : remedy}`);
}

function unambiguous(header: Header, head: readonly string[], flag: string): Header {
  const { line, names, columns, delimiter } = header;
  const twice = [columns.used, columns.total, columns.free].find(({ length }) => length > 1);
  if (twice) {
    const both = twice.map(({ text }) => quoted(text)).join(' or ');
    throw badLine(line, `cannot tell whether to read ${both}. Name the columns with ${flag}, the others as -`);
  }
  if ([columns.card, columns.uuid, columns.bus, columns.serial].some(({ length }) => length > 0)) return header;
  // Read as one card, an idle card's rows would hide another's leak.
  const rows = [...splits(head.slice(line, line + 48), /\d/, [delimiter])].map((row) => row.names);
  const known = Object.values(columns).flatMap((headings) => headings.map(({ at }) => at));
  const suspect = names.find((name, at) => {
    const cells = rows.map((row) => row[at] ?? '');
    const period = cells.indexOf(cells[0] ?? '', 1);
    const takesTurns = cells.every((cell, row) => /^\D*\d\d?$/.test(cell) && cell === cells[row % period]);
    const isMeasure = /util|temp|pstate|\./i.test(name) || unitOf(name) !== '';
    return !known.includes(at) && !isMeasure && period > 1 && rows.length >= 3 * period && takesTurns;
  });
  if (suspect === undefined) return header;
  throw badLine(line, `${quoted(suspect)} may tell cards apart. With ${flag}, name it index if so, and - if not`);
}

/** The table starts at the first line with that many cells and a figure for the memory. */
function headerFrom(names: string[], head: readonly string[], flag: string): Header {
  const columns = columnsOf(names);
  for (const delimiters of [DELIMITERS, [SPACES]]) {
    for (const { line, delimiter, names: cells } of splits(head, /^\s*[^#\s]/, delimiters)) {
      // Cut at its spaces, a row with commas can have as many cells as are named, and they are the wrong ones.
      if (delimiter === SPACES && cells.some((cell) => /[,;|]$/.test(cell))) continue;
      const fits = cells.length >= names.length && cells.slice(names.length).every((cell) => cell === '');
      if (!fits || ![columns.time, columns.used].every(([one]) => /^\d|\d:\d/.test(cells[one?.at ?? 0] ?? '')))
        continue;
      // The header that the names replace may still give the units.
      const above = splits(head.slice(0, line - 1), /^[^\d]/, [delimiter]);
      const own = [...above].findLast((split) => split.names.length === cells.length);
      for (const heading of Object.values(columns).flat()) heading.unit ||= unitOf(own?.names[heading.at] ?? '');
      return { line: line - 1, text: own?.text ?? '', names, columns, delimiter };
    }
  }
  throw badLine(
    1,
    `no line has the ${names.length} cells that ${flag} names, with a time and a figure in their places`,
  );
}
