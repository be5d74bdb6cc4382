// The option `columns`, by which users say what the columns of their table hold.
import { VramkitError } from '../../../errors';
import { quoted, UnknownLayout } from '../bad-line';
import { type Columns, columnsOf, type Heading, isSameName, type Role, unitOf } from './columns';

/** `memory.used[GiB]=held` has the role `used`, the unit `gib` and the name `held`. */
export interface NamedColumn {
  role: Role;
  unit: string;
  name: string;
}

/** Either a meaning for every column in order, or the names that some columns have in the header. */
export type GivenColumns = { inOrder: string[] } | { byName: NamedColumn[] };

const MEANINGS = 'timestamp, memory.used, memory.total, memory.free, index, uuid, name, host or pid';

export function parseColumns(given: string | readonly string[], field: string): GivenColumns {
  const invalid = (problem: string) => new VramkitError('INVALID_OPTION', `${field}: ${problem}`);
  const isByName = [given].flat().some((entry) => entry.includes('='));
  // A column's name may have a comma in it, so only a comma before the next `meaning=` ends an entry.
  const entries = typeof given === 'string' ? given.split(isByName ? /,(?=[\w .[\]]+=)/ : ',') : given;
  if (!isByName) {
    const inOrder = entries.map((name) => name.trim());
    const { time, used } = columnsOf(inOrder);
    if (time.length > 0 && used.length === 1) return { inOrder };
    throw invalid('expected timestamp and one memory.used among the names, as in timestamp,-,index,memory.used');
  }
  const byName = entries.map((entry) => {
    const [, meaning = '', name = ''] = /^([^=]*)=(.*)$/s.exec(entry)?.map((part) => part.trim()) ?? [];
    const [role] = Object.entries(columnsOf([meaning])).find(([, found]) => found.length > 0) ?? [];
    if (!role || !name) throw invalid(`expected MEANING=NAME, where MEANING is ${MEANINGS}, not ${quoted(entry)}`);
    if (name === '-' && (role === 'time' || role === 'used')) throw invalid(`${meaning} needs a column`);
    return { role: role as Role, unit: unitOf(meaning), name };
  });
  const single = byName.map(({ role }) => role).filter((role) => !['used', 'total', 'free'].includes(role));
  if (new Set(single).size === single.length) return { byName };
  throw invalid('only a meaning of memory may be given twice. Join a date and a time as timestamp=Date+Time');
}

/** The columns that an entry names. Empty if the header lacks one of them. */
export function headingsNamed(cells: readonly string[], { role, unit, name }: NamedColumn): Heading[] {
  const called = (wanted: string) =>
    cells.flatMap((text, at) => (isSameName(text, wanted) ? { text, at, unit: unit || unitOf(text) } : []));
  const whole = called(name);
  if (role !== 'time') return whole;
  const parts = whole.length > 0 ? [whole] : name.split('+').map(called);
  return parts.length <= 2 && parts.every(({ length }) => length > 0) ? parts.map(([one]) => one as Heading) : [];
}

/** The named columns take the roles that they were given, and the usual names fill the other roles. */
export function columnsByName(cells: readonly string[], named: readonly NamedColumn[], line: number): Columns {
  const given: Partial<Columns> = {};
  for (const entry of named) {
    const found = entry.name === '-' ? [] : headingsNamed(cells, entry);
    if (found.length === 0 && entry.name !== '-') {
      throw new UnknownLayout(line, `the header has no column called ${quoted(entry.name)}`);
    }
    given[entry.role] = [...(given[entry.role] ?? []), ...found];
  }
  if (given.time) [given.date, given.time] = [given.time.slice(0, -1), given.time.slice(-1)];
  const taken = Object.values(given).flatMap((headings) => headings.map(({ at }) => at));
  const usual = columnsOf(cells.map((cell, at) => (taken.includes(at) ? '' : cell)));
  // With `timestamp=Time` alone, a column called Date still dates the rows.
  const date = given.date?.length
    ? given.date
    : columnsOf([...cells, 'time']).date.filter(({ at }) => !taken.includes(at));
  return { ...usual, ...given, date };
}
