// Guesses at the `columns` or the `pattern` that a refused log needs. A guess is only ever shown to the user, and never
// decides how a log is read.
import { highest } from '../../slope/line';
import { DELIMITERS, SPACES, splits } from './cells';
import { bytesIn, columnsOf, unitOf } from './columns';
import { mayNumberCards } from './header';
import { asShown } from './matching';
import { Clock } from './timestamps';

/** How many of a file's first lines are looked at, and how much of each. */
const [MOST_LINES, LONGEST_LINE] = [400, 20_000];

/** Above 0 for a name that suggests GPU memory in use, and below 0 for one that names something else. */
function likeness(name: string): number {
  const other =
    /total|capacity|free|avail|limit|clock|%|percent|temp|power|util|__M(IN|AX)$|physical|virtual|cpu|rss|\bram|pid$|step|epoch/i;
  if (other.test(name)) return -1;
  const signs = [/mem|vram/i, /gpu|vram|cuda|video|dedicated/i, /use|usage|alloc/i];
  return signs.filter((sign) => sign.test(name)).length + (bytesIn(unitOf(name)) ? 2 : 0);
}

interface Column {
  at: number;
  /** Empty when the table has no header. */
  name: string;
  cells: string[];
}

/** The columns of the first run of lines that are cut alike and have a number in a cell of its own. */
function findTable(lines: string[], delimiter: string): Column[] {
  const all = [...splits(lines, /\S/, [delimiter])];
  const isRow = ({ cells }: { cells: string[] }) => cells.some((cell) => /^\d[\d.,]* ?([KMG]i?B)?$/.test(cell));
  const first = all.findIndex(
    (split, at) => isRow(split) && all.slice(at, at + 3).every(({ cells }) => cells.length === split.cells.length),
  );
  const width = all[first]?.cells.length ?? 0;
  const rows = all.slice(first, first + 48).filter((split) => isRow(split) && split.cells.length === width);
  const header = all.slice(0, first).findLast(({ cells }) => cells.length === width && cells.some(Boolean));
  // Any sentence can be cut at its spaces, so that takes a header.
  if (delimiter === SPACES && !header) return [];
  return Array.from({ length: width }, (_, at) => ({
    at,
    name: header?.cells[at]?.replace(/\s+/g, ' ') ?? '',
    cells: rows.map(({ cells }) => cells[at] as string),
  }));
}

const isNumeric = ({ cells }: Column) => /^\d[\d.,]* ?([KMG]i?B?)?$/i.test(cells[0] ?? '');
const largest = ({ cells }: Column) => Math.max(...cells.map((cell) => Number.parseFloat(cell) || 0));
const isConstant = ({ cells }: Column) => new Set(cells).size === 1;

/** The column of times, with the meaning to give it, and the column of dates if they stand apart. */
function findTimes(table: Column[]): { meaning: string; time: Column; date?: Column } | null {
  const stamps = table.filter(({ cells: [cell = ''] }) => /\d[-/.: ]\w+[-/.: ]|\d:\d/.test(cell));
  const readable = stamps.filter(({ cells }) => !Number.isNaN(new Clock().read(cells[0] as string)));
  const time = readable.find(({ cells }) => cells[0]?.includes(':'));
  const date = /^\d\d?:/.test(time?.cells[0] ?? '')
    ? readable.find(({ cells }) => !cells[0]?.includes(':'))
    : undefined;
  if (time) return { meaning: 'timestamp', time, date };
  const counts = table.filter((column) => isNumeric(column) && !isConstant(column));
  const isUnixTime = ({ name, cells }: Column) => likeness(name) < 1 && /^1\d{9}(\d{3}|[.,]\d+)?$/.test(cells[0] ?? '');
  const unix = counts.find(isUnixTime);
  if (unix) return { meaning: 'timestamp', time: unix };
  const count = counts.find(({ name }) => /time|elapsed|sec|^t$/i.test(name) || /^(m?s|min.*)$/.test(unitOf(name)));
  return count
    ? { meaning: /^(m?s|sec.*|min.*)$/.test(unitOf(count.name)) ? 'timestamp' : 'time[s]', time: count }
    : null;
}

function guessFor(table: Column[]): string[] {
  const times = findTimes(table);
  if (!times) return [];
  const { meaning, time, date } = times;
  const usual = columnsOf(table.map(({ name }) => name));
  const others = table.filter((column) => column !== time && column !== date);
  const index = others.find(({ name, cells }) => mayNumberCards(name, cells));
  const figures = others.filter((column) => column !== index && isNumeric(column));
  // Where no name says so, a card's size is the figure that stands above all others and does not change.
  const sizeOf = (column: Column) => largest(column) * (/B$/.test(column.cells[0] ?? '') ? 1e6 : 1);
  const top = highest(figures, sizeOf);
  const isSize = (column: Column) => new Set(column.cells).size <= (index ? new Set(index.cells).size : 1);
  const hasSmaller = figures.some((column) => column !== top && sizeOf(column) >= 300);
  const total =
    figures.find(({ name }) => /total|capacity/i.test(name) && likeness(name.replace(/total|capacity/i, '')) > 0) ??
    (top && isSize(top) && hasSmaller && figures.every(({ name }) => likeness(name) === likeness(top.name))
      ? top
      : undefined);
  const candidates = figures.filter((column) => column !== total && likeness(column.name) >= 0);
  const bestLikeness = Math.max(...candidates.map(({ name }) => likeness(name)));
  const likeliest = candidates.filter(({ name }) => likeness(name) === bestLikeness);
  // A column that never changes would pass any leak, so it is offered only if there is no other.
  const used =
    highest(
      likeliest.filter((column) => !isSize(column)),
      sizeOf,
    ) ?? highest(likeliest, sizeOf);
  if (!used) return [];

  const meanings = new Map([
    [date, 'date'],
    [time, meaning],
    [index, 'index'],
    [used, 'memory.used'],
    [total, 'memory.total'],
  ]);
  const inOrder = table.map((column) => meanings.get(column) ?? '-').join(',');
  if ([...meanings.keys()].some((column) => column?.name === '')) return [inOrder];
  // Names that differ only in a number are the same figure for several cards.
  const alike = (one?: Column) => {
    const stem = (column?: Column) => column?.name.replace(/\d+/g, '0');
    return [...new Set(figures.filter((column) => stem(column) === stem(one)).map(({ name }) => name))];
  };
  const byName = [
    `${meaning}=${date ? `${date.name}+` : ''}${time.name}`,
    ...(index && usual.card.length === 0 ? [`index=${index.name}`] : []),
    ...alike(used).map((name) => `memory.used=${name}`),
    ...alike(total).map((name) => `memory.total=${name}`),
  ];
  return [byName.join(','), inOrder];
}

const sample = (head: readonly string[]) => head.slice(0, MOST_LINES).filter(({ length }) => length <= LONGEST_LINE);

/** The likeliest first. */
export function guessColumns(head: readonly string[]): string[] {
  return DELIMITERS.flat().flatMap((delimiter) => guessFor(findTable(sample(head), delimiter)));
}

const CLOCK = String.raw`\d+:\d+:\d+(?:[.,]\d+)?`;
const TIMES = [
  String.raw`\w{3} \w{3} +\d+ \d+:\d+:\d+ (?:\w+ )?\d{4}`,
  String.raw`\d+[-/.]\d+[-/.]\d+[T ]${CLOCK} [AP]M`,
  String.raw`\d+[-/.]\d+[-/.]\d+[T ]${CLOCK}`,
  `${CLOCK} [AP]M`,
  CLOCK,
  String.raw`\b1\d{9}(?:\d{3}|\.\d+)?\b`,
].map((time) => `(?<time>${time})`);
const CARDS = [
  String.raw`^\[(?<gpu>\d+)\]`,
  String.raw`\b(?:GPU|gpu|cuda|device)\W{0,3}(?<gpu>\d\d?)\b(?![.,]\d| ?%| ?[KMG])`,
];
const NUMBER = String.raw`\d+(?:[.,]\d+)*`;
const UNIT = ' ?[KMG]i?B';

/** The likeliest first. Each has an alternative for the time, one for the card and one for the figures. */
export function guessPatterns(head: readonly string[]): string[] {
  // A pattern ignores a table's header, so it could take a column such as memory.total for the memory in use.
  const tables = DELIMITERS[0]?.map((delimiter) => findTable(sample(head), delimiter)) ?? [];
  if (tables.some((table) => findTimes(table)?.time.name)) return [];
  const lines = sample(head).map((text) => asShown(text.slice(0, 1000)));
  // What is found only once or twice is more likely a title than a reading.
  const recurs = (source: string) => lines.filter((text) => new RegExp(source).test(text)).length >= 3;
  const labels = new Set(lines.flatMap((text) => text.match(/[a-z][a-z_. ]{0,40}[:=" ]{1,4}(?=\d)/gi) ?? []));
  const labelled = [...labels]
    .map((label) => label.replace(/[:=" ]+$/, ''))
    .filter((label) => /mem|vram|use|alloc/i.test(label) && likeness(label) > 0)
    .sort((a, b) => likeness(b) - likeness(a))
    .slice(0, 3)
    .map((label) => String.raw`\b${label.replaceAll('.', '\\.')}\W{1,4}(?<used>${NUMBER}(?:${UNIT})?)`);
  const figures = [
    `(?<used>${NUMBER}(?:${UNIT})?) ?/ ?(?<total>${NUMBER}${UNIT})`,
    ...labelled,
    `(?<used>${NUMBER}${UNIT})`,
  ];
  const [time, card] = [TIMES.find(recurs), CARDS.find(recurs)];
  return time ? figures.filter(recurs).map((figure) => [time, card ?? [], figure].flat().join('|')) : [];
}
