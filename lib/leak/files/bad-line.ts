import { VramkitError } from '../../errors';
import { printable, shorten } from '../../text/printable';

/** The error for a line of a file that cannot be read. Lines count from 1. `remedy` is added as it is, never shortened. */
export function badLine(line: number, problem: string, remedy = ''): VramkitError {
  return new VramkitError('INVALID_RECORDING', `line ${line}: ${printable(shorten(problem, 400))}${remedy}`);
}

/** A log that may be sound, but that we cannot read until the user says where its times and figures are. */
export class UnknownLayout extends Error {
  constructor(line: number, problem: string) {
    super(badLine(line, problem).message);
  }
}

/** A column whose figures name no unit, and make no sense as MiB. */
export class UnknownUnit extends Error {
  constructor(
    line: number,
    problem: string,
    readonly likelyUnit: string,
  ) {
    super(badLine(line, problem).message);
  }
}

export const quoted = (cell: string) => `"${shorten(cell, 60)}"`;
