// Finds where a table starts in the first lines of a file, what parts its cells, and what its columns are.
import { badLine, quoted, UnknownLayout } from '../bad-line';
import { DELIMITERS, SPACES, type Split, splits } from './cells';
import { areOfDifferentCards, type Columns, columnsOf, unitOf } from './columns';
import { columnsByName, headingsNamed, type NamedColumn } from './given-columns';
import type { LogOptions } from './layout';
import { isSmiTable } from './smi-table';

/** Its `line` is the one above the first row, and its `text` is empty when the table has no header. */
export interface Header extends Split {
  columns: Columns;
}

/** Null when there is none but the file is nvidia-smi's own table. */
export function findHeader(head: readonly string[], { columns: given, spell }: LogOptions): Header | null {
  if (given && 'inOrder' in given) return headerInOrder(given.inOrder, head, spell('columns'));
  if (given) return unambiguous(headerByName(given.byName, head), head, given.byName);
  let timeless: number | undefined;
  for (const delimiters of DELIMITERS) {
    for (const split of splits(head, /mem|use|fb|vram/i, delimiters)) {
      const header = { ...split, columns: columnsOf(split.cells) };
      if (header.columns.used.length === 0) continue;
      if (header.columns.time.length > 0) return unambiguous(header, head, []);
      timeless ??= header.line;
    }
    if (head.some(isSmiTable)) return null;
  }
  const missing = timeless ? 'no column of times in the header' : 'no header with columns of times and of memory used';
  const isDmon = head.some((text) => /^#.*\bgpu\s+(pwr|sm|fb)\b/.test(text));
  if (isDmon) throw badLine(timeless ?? 1, `${missing}. Log with: nvidia-smi dmon -s m -o DT`);
  throw new UnknownLayout(timeless ?? 1, missing);
}

/** Refuses a header that leaves a doubt which the user's names have not settled. */
function unambiguous(header: Header, head: readonly string[], named: readonly NamedColumn[]): Header {
  const { line, cells, columns, delimiter } = header;
  const isNamed = (role: string) => named.some((entry) => entry.role === role);
  const { used, total, free } = columns;
  // Several columns of memory are one for each card. They then share a total, or have one each.
  const isWide = isNamed('used') || areOfDifferentCards(used);
  const twice = [isWide ? [] : used, total, free].find(
    ({ length }) => length > 1 && !(isWide && length === used.length),
  );
  if (twice) {
    throw new UnknownLayout(line, `cannot tell whether to read ${twice.map(({ text }) => quoted(text)).join(' or ')}`);
  }
  const [id] = [columns.card, columns.uuid, columns.bus, columns.serial].flat();
  if (id && used.length > 1) {
    throw new UnknownLayout(line, `${quoted(id.text)} gives each row one card, so only one column can be memory.used`);
  }
  if (id || isNamed('card') || used.length > 1) return header;
  // Read as one card, an idle card's rows would hide another's leak.
  const rows = [...splits(head.slice(line, line + 48), /\d/, [delimiter])].map((row) => row.cells);
  const known = Object.values(columns).flatMap((headings) => headings.map(({ at }) => at));
  const suspect = cells.find(
    (name, at) =>
      !known.includes(at) &&
      mayNumberCards(
        name,
        rows.map((row) => row[at] ?? ''),
      ),
  );
  if (suspect === undefined) return header;
  throw new UnknownLayout(line, `${quoted(suspect)} may tell cards apart. If it does not, name the index as index=-`);
}

/** Whether a column takes turns through a few small numbers, as the cards' indices do. */
export function mayNumberCards(name: string, cells: readonly string[]): boolean {
  const period = cells.indexOf(cells[0] ?? '', 1);
  const takesTurns = cells.every((cell, row) => /^\D*\d\d?$/.test(cell) && cell === cells[row % period]);
  const isMeasure = /util|temp|pstate|\./i.test(name) || unitOf(name) !== '';
  return !isMeasure && period > 1 && cells.length >= 3 * period && takesTurns;
}

/** The header is the first line that has all the names. Failing that, the line that has most of them is refused. */
function headerByName(named: readonly NamedColumn[], head: readonly string[]): Header {
  const wanted = named.filter(({ name }) => name !== '-');
  let nearest: { split: Split; count: number } | undefined;
  for (const delimiters of DELIMITERS) {
    for (const split of splits(head, /\S/, delimiters)) {
      const count = wanted.filter((entry) => headingsNamed(split.cells, entry).length > 0).length;
      if (count > (nearest?.count ?? 0)) nearest = { split, count };
      if (count < wanted.length) continue;
      const columns = columnsByName(split.cells, named, split.line);
      if (columns.time.length > 0 && columns.used.length > 0) return { ...split, columns };
    }
  }
  if (!nearest) throw new UnknownLayout(1, `no header has a column called ${quoted(wanted[0]?.name ?? 'memory.used')}`);
  const { time } = columnsByName(nearest.split.cells, named, nearest.split.line);
  throw new UnknownLayout(
    nearest.split.line,
    `no column of ${time.length > 0 ? 'memory used' : 'times'} in the header`,
  );
}

/** The table starts at the first line with that many cells and a figure for the memory. */
function headerInOrder(names: string[], head: readonly string[], flag: string): Header {
  const columns = columnsOf(names);
  for (const delimiters of DELIMITERS) {
    for (const { line, text, delimiter, cells } of splits(head, /^\s*[^#\s]/, delimiters)) {
      // Cut at its spaces, a row with commas can have as many cells as are named, and they are the wrong ones.
      if (delimiter === SPACES && cells.some((cell) => /[,;|]$/.test(cell))) continue;
      const fits = cells.length >= names.length && cells.slice(names.length).every((cell) => cell === '');
      if (!fits || ![columns.time, columns.used].every(([one]) => /^\d|\d:\d/.test(cells[one?.at ?? 0] ?? '')))
        continue;
      // The header that the names replace may still give the units.
      const lineAbove = line - text.split('\n').length;
      const above = splits(head.slice(0, lineAbove), /^[^\d]/, [delimiter]);
      const own = [...above].findLast((split) => split.cells.length === cells.length);
      for (const heading of Object.values(columns).flat()) heading.unit ||= unitOf(own?.cells[heading.at] ?? '');
      return { line: lineAbove, text: own?.text ?? '', cells: names, columns, delimiter };
    }
  }
  const problem = `no line has the ${names.length} cells that ${flag} names, with a time and a figure in their places`;
  throw new UnknownLayout(1, problem);
}
