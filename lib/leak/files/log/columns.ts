// What the names in a table's header mean.

const MEMORY = '(?:gpu|cuda|device)?(?:memory|mem|vram|fb)';
const memory = (word: string) => `${MEMORY}${word}|(?:gpu)?${word}(?:${MEMORY})?`;

/** In lower case, without punctuation or unit. Where a role has several patterns, the first that matches wins. */
const KNOWN_NAMES = {
  time: [
    'timestamp',
    'datetime|time|ts|(?:iso|utc|local|unix|wall)time(?:stamp)?|time(?:stamp)?(?:iso|utc)|epoch',
    't|elapsed(?:time)?|relativetime',
  ],
  date: ['date'],
  used: [
    `${memory('used')}|${MEMORY}(?:usage|use)|fb|vram|gpumem(?:ory)?`,
    // The names of GPU-Z, HWiNFO, and Weights & Biases.
    'memoryuseddedicated|gpumemoryallocated|.*systemgpu\\d+memoryallocatedbytes',
  ],
  total: [memory('total')],
  free: [memory('free')],
  card: ['(?:gpu|device|card)(?:id|index|idx|num|number|no)', 'index|idx', 'gpu|device|card'],
  uuid: ['(?:gpu)?uuid'],
  bus: ['(?:pci|gpu)?busid'],
  serial: ['(?:gpu)?serial'],
  name: ['(?:gpu|device)name', 'name'],
  host: ['host|hostname|node|server|machine'],
  pid: ['pid|processid', 'processname'],
};
const PATTERNS = Object.entries(KNOWN_NAMES).map(
  ([role, patterns]) => [role as Role, patterns.map((pattern) => new RegExp(`^(?:${pattern})$`))] as const,
);
/** What the last pair of brackets holds, or an ending such as `_mb`. */
const UNIT =
  /[[(]([^[\]()]*)[\])](?![^[(]*[[(])|(?:(?<!_)[\s_./-]|(?<=[a-z])(?=[KMG]i?B$))([kmg]i?b|bytes|ms|s|secs?|seconds|min|minutes|pct|percent)$|(%)/i;

export type Role = keyof typeof KNOWN_NAMES;

export interface Heading {
  text: string;
  at: number;
  /** In lower case. Empty when it names none. */
  unit: string;
}

/** Each role's columns. A table may have a column of `used` for each card. */
export type Columns = Record<Role, Heading[]>;

/** Powers of 1024 however they are spelt: scripts write "MB" for the MiB that the driver gave them. */
export function bytesIn(unit: string): number | undefined {
  const [whole, prefix = ''] = /^(?:([kmg])(?:i?b)?|b|bytes)$/i.exec(unit) ?? [];
  return whole === undefined ? undefined : 1024 ** (prefix ? 'kmg'.indexOf(prefix.toLowerCase()) + 1 : 0);
}

/** The unit that a column's name gives, in lower case. Empty when it gives none. */
export function unitOf(text: string): string {
  // Weights & Biases writes `Relative Time (Process)` and `memoryAllocatedBytes`.
  if (/^relative time \((process|wall)\)$/i.test(text)) return 's';
  if (/(allocated|used|total|free)bytes$/i.test(text)) return 'bytes';
  return UNIT.exec(text)?.slice(1).join('').replace(/\s/g, '').toLowerCase() ?? '';
}

/** The number of the card that a column is about, as in `gpu.1.memory` or `GPU1 [MB]`. */
export function cardNumberOf({ text }: Heading): number | null {
  const number = [...text.matchAll(/(?:gpu|cuda|card|device)[ ._:#[]{0,3}(\d+)/gi)].at(-1)?.[1];
  return number === undefined ? null : Number(number);
}

/** Whether each of these columns names a card of its own. */
export function areOfDifferentCards(headings: readonly Heading[]): boolean {
  const numbers = new Set(headings.map(cardNumberOf));
  return numbers.size === headings.length && !numbers.has(null);
}

export function columnsOf(cells: readonly string[]): Columns {
  const headings = cells
    .map((text, at) => ({ text, at, unit: unitOf(text), name: text.replace(UNIT, '').replace(/[\W_]/g, '') }))
    .filter(({ unit }) => !/^(%|pct|percent)$/.test(unit));
  const entries = PATTERNS.map(([role, patterns]) => {
    const matches = patterns.map((pattern) => headings.filter(({ name }) => pattern.test(name.toLowerCase())));
    const found = matches.find(({ length }) => length > 0) ?? [];
    const nvidias = found.filter(({ text }) => /^memory\./i.test(text));
    return [role, nvidias.length > 0 ? nvidias : found];
  });
  const columns: Columns = Object.fromEntries(entries);
  return columns.time.length > 0 ? columns : { ...columns, time: columns.date, date: [] };
}

const plain = (name: string) => name.trim().replace(/\s+/g, ' ').toLowerCase();

export const isSameName = (one = '', other = '') => plain(one) === plain(other);
