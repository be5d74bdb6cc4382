// Cuts the lines of a table into cells.
import { parse } from 'csv-parse/sync';
import { codeOf, messageOf } from '../../../errors';
import { badLine } from '../bad-line';

/** As in `nvidia-smi dmon`. */
export const SPACES = ' ';
/** In the order in which they are tried. Spaces come last, because any title has them. */
export const DELIMITERS = [['\t', ';', '|', ','], [SPACES]];
/** How many lines a row may take when its quoted cells have line breaks in them. */
export const MOST_LINES_IN_ROW = 100;

/** Null if the text ends inside a quoted cell, which then goes on in the next line. */
export function cellsOf(text: string, delimiter: string, line: number): string[] | null {
  if (delimiter === SPACES)
    return text
      .replace(/^\s*#(?!#)/, '')
      .trim()
      .split(/\s+(?![[(%]|[KMG]i?B\b)/);
  // nvidia-smi quotes nothing, and a log can have a million lines: the parser is for those that need it.
  if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim());
  try {
    // Across lines the quotes must be exact, or two stray ones would swallow the rows between them.
    const [cells = []] = parse(text, { delimiter, trim: delimiter !== '\t', relax_quotes: !text.includes('\n') });
    return cells.map((cell) => cell.trim());
  } catch (error) {
    if (codeOf(error) === 'CSV_QUOTE_NOT_CLOSED') return null;
    throw badLine(line, `the quotes do not match (${messageOf(error).split(':')[0]})`);
  }
}

/** One row of a file, cut at one delimiter. */
export interface Split {
  /** The row's last line. */
  line: number;
  text: string;
  delimiter: string;
  cells: string[];
}

/** Each row that `wanted` matches, cut at each of the delimiters that it has. */
export function* splits(lines: readonly string[], wanted: RegExp, delimiters: string[]): Generator<Split> {
  for (const [index, first] of lines.entries()) {
    if (!(wanted.test(first) || first.split('"').length % 2 === 0) || first.includes('--query')) continue;
    for (const delimiter of delimiters.filter((one) => one === SPACES || first.includes(one))) {
      const split = splitAt(lines, index, delimiter);
      if (split && wanted.test(split.text)) yield split;
    }
  }
}

function splitAt(lines: readonly string[], index: number, delimiter: string): Split | null {
  try {
    for (let line = index + 1; line <= Math.min(lines.length, index + MOST_LINES_IN_ROW); line++) {
      if (!lines[line - 1]?.includes('"') && line > index + 1) continue;
      const text = lines.slice(index, line).join('\n');
      const cells = cellsOf(text, delimiter, line);
      if (cells) return { line, text, delimiter, cells };
    }
  } catch {
    // A title need not be valid CSV.
  }
  return null;
}
