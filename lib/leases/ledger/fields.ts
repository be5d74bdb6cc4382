// Checks for what other users have written, beyond those that options have.
import * as check from '../../options/check';
import { printable, shorten } from '../../text/printable';
import { LONGEST_LABEL } from '../model/entries';

export const signed = check.number(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
export const amount = check.number(0, Number.MAX_SAFE_INTEGER);
export const count = check.integer(1);

/** Made safe to print. */
export const text: check.Check<string> = (value, field) => printable(shorten(check.text(value, field), LONGEST_LABEL));

/** The first `most` of them. */
export const list =
  <T>(item: check.Check<T>, most: number): check.Check<T[]> =>
  (value, field) =>
    check.arrayOf(item)(Array.isArray(value) ? value.slice(0, most) : value, field);
