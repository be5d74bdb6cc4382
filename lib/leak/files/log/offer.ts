// What a refusal offers: the options that would read the log, tried on its first lines and ready to paste.
import { printable, shorten } from '../../../text/printable';
import { formatBytes } from '../../../text/quantities';
import type { Spell } from '../../check-options';
import { UnknownUnit } from '../bad-line';
import { parseColumns } from './given-columns';
import { guessColumns, guessPatterns } from './guess';
import type { LogOptions } from './layout';
import { parsePattern } from './matching';
import { logReader } from './reader';
import { type Offer, spelt } from './spelling';

const LOG_WITH = 'nvidia-smi --query-gpu=timestamp,index,memory.used,memory.total --format=csv -l 10';

/** The sentences to add to a refusal. `head` is the file's first lines, the last of which may be cut. */
export function offerFor(head: string[], { unit, spell }: LogOptions): string {
  const guesses: Offer[] = [
    ...guessColumns(head).map((columns) => ({ columns })),
    ...guessPatterns(head).map((pattern) => ({ pattern })),
  ];
  for (const guess of guesses) {
    const outcome = attempt(head, { ...guess, unit }, spell);
    if (!outcome) continue;
    const offer = spelt({ ...guess, unit: outcome.unit }, spell);
    return `This reads the log, and finds that ${outcome.start}. Check that, and then use it:\n  ${offer}`;
  }
  const ways = `Name its columns with ${spell('columns')}, or describe its lines with ${spell('pattern')}`;
  return `A log needs the time and the memory used at each reading. ${ways}. Or log with:\n  ${LOG_WITH}`;
}

/** Null if these options do not read the lines. Otherwise what they find, by which the user can tell a wrong guess. */
function attempt(head: string[], offer: Offer, spell: Spell): { start: string; unit?: string } | null {
  try {
    const columns = offer.columns === undefined ? undefined : parseColumns(offer.columns, '');
    const pattern = offer.pattern === undefined ? undefined : parsePattern(offer.pattern, '');
    const reader = logReader(head, { columns, pattern, unit: offer.unit, spell });
    for (const [index, text] of head.entries()) reader.read(text, index + 1, index === head.length - 1);
    const starts = reader
      .finish()
      .series.map(({ label, usedBytes }) => `${label} starts at ${formatBytes(usedBytes.values[0] ?? null)}`);
    return starts.length > 0 ? { start: printable(shorten(starts.join(', '), 200)), unit: offer.unit } : null;
  } catch (error) {
    return error instanceof UnknownUnit && !offer.unit
      ? attempt(head, { ...offer, unit: error.likelyUnit }, spell)
      : null;
  }
}
