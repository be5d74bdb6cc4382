import { VramkitError } from '../../errors';
import { printable, shorten } from '../../text/printable';

/** The error for a line of a file that cannot be read. Lines count from 1. */
export function badLine(line: number, problem: string): VramkitError {
  return new VramkitError('INVALID_RECORDING', `line ${line}: ${printable(shorten(problem, 400))}`);
}

export const quoted = (cell: string) => `"${shorten(cell, 60)}"`;
