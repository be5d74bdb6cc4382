// What the names in a table's header mean.
import { VramkitError } from '../../../errors';

const MEMORY = '(?:gpu|cuda|device)?(?:memory|mem|vram|fb)';
const memory = (word: string) => `${MEMORY}${word}|(?:gpu)?${word}(?:${MEMORY})?`;

/** In lower case, without punctuation or unit. Where a role has several patterns, the first that matches wins. */
const KNOWN_NAMES = {
  time: [
    'timestamp',
    'datetime|time|ts|(?:iso|utc|local|unix|wall)time(?:stamp)?|time(?:stamp)?(?:iso|utc)|epoch',
    't|elapsed(?:time)?',
  ],
  date: ['date'],
  used: [`${memory('used')}|${MEMORY}(?:usage|use)|fb|vram|gpumem(?:ory)?`],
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
const UNIT =
  /[[(]\s*(.*?)\s*[\])]|(?:[\s_./-]|(?<=[a-z])(?=[KMG]i?B$))([kmg]i?b|bytes|ms|s|secs?|seconds|min|minutes|pct|percent)$|(%)/i;

export type Role = keyof typeof KNOWN_NAMES;

export interface Heading {
  text: string;
  at: number;
  /** In lower case. Empty when it names none. */
  unit: string;
}

/** Each role's columns. More than one means that the header is ambiguous. */
export type Columns = Record<Role, Heading[]>;

/** Powers of 1024 however they are spelt: scripts write "MB" for the MiB that the driver gave them. */
export function bytesIn(unit: string): number | undefined {
  const [whole, prefix = ''] = /^(?:([kmg])(?:i?b)?|b|bytes)$/i.exec(unit) ?? [];
  return whole === undefined ? undefined : 1024 ** (prefix ? 'kmg'.indexOf(prefix.toLowerCase()) + 1 : 0);
}

export const unitOf = (text: string) => UNIT.exec(text)?.slice(1).join('').replace(/\s/g, '').toLowerCase() ?? '';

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

/** Checks the user's own list. */
export function namedColumns(given: string | readonly string[], field: string): string[] {
  const names = (typeof given === 'string' ? given.split(',') : given).map((name) => name.trim());
  const { time, used } = columnsOf(names);
  if (time.length > 0 && used.length === 1) return names;
  const expected = 'expected timestamp and one memory.used among the names, as in timestamp,-,index,memory.used';
  throw new VramkitError('INVALID_OPTION', `${field}: ${expected}`);
}
