// Writes out options for a log, so that the reader of a refusal can paste them.
import { printable } from '../../../text/printable';
import type { Spell } from '../../check-options';
import { SPACES } from './cells';
import { bytesIn } from './columns';
import type { Header } from './header';
import type { LogOptions } from './layout';

export interface Offer {
  columns?: string;
  pattern?: string;
  unit?: string;
}

/** As the user would type them: flags for a shell, or options for a program. */
export function spelt(offer: Offer, spell: Spell): string {
  const words = Object.entries(offer).flatMap(([name, value]) => {
    const option = spell(name as keyof Offer);
    if (value === undefined) return [];
    if (!option.startsWith('--')) return `${option} = ${JSON.stringify(value)};`;
    if (/^\w+$/.test(value)) return `${option} ${value}`;
    // cmd.exe knows no single quotes, and within double quotes a shell gives these characters a meaning.
    if (process.platform === 'win32' && !/["$`%]/.test(value)) return `${option} "${value}"`;
    return `${option} '${value.replaceAll("'", process.platform === 'win32' ? "''" : "'\\''")}'`;
  });
  return printable(words.join(' '));
}

/**
 * For a table that has other lines among its rows, offers the pattern that matches the rows alone. Empty where a pattern
 * would read the rows differently: it knows nothing of quotes, processes or hosts, and has one group for each meaning.
 */
export function skippingOthers(header: Header, { unit, spell }: LogOptions, badLine: string, goodRow?: string): string {
  const { cells, columns, delimiter, text } = header;
  const { time, used, total, card, uuid, date, pid, host } = columns;
  const [gpu] = [card, uuid, columns.bus, columns.serial].flat();
  const hasMore = used.length > 1 || [date, pid, host].some(({ length }) => length > 0);
  const hasTimeUnit = !/^(s|sec.*|)$/.test(time[0]?.unit ?? '');
  const hasTwoUnits = total.some((heading) => heading.unit !== used[0]?.unit);
  if (hasMore || hasTimeUnit || hasTwoUnits || delimiter === SPACES || `${text}${goodRow}`.includes('"')) return '';
  const cell = `[^${delimiter === '\t' ? '\\t' : delimiter}]*`;
  const parts = cells.map(() => cell);
  for (const [name, heading] of Object.entries({ time: time[0], used: used[0], total: total[0], gpu })) {
    if (heading) parts[heading.at] = ` *(?<${name}>${name === 'time' ? '\\d' : ''}${cell})`;
  }
  const pattern = `^${parts.join({ '\t': '\\t', '|': '\\|' }[delimiter] ?? delimiter)}$`;
  const matches = (line: string) => new RegExp(pattern).test(line);
  if (matches(badLine) || (goodRow !== undefined && !matches(goodRow))) return '';
  const named = used[0]?.unit ?? '';
  return `, or skip every line that is no row with:\n  ${spelt({ pattern, unit: bytesIn(named) ? named : unit }, spell)}`;
}
