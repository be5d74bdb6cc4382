// Checks for the fields of ledger entries. Other users write those entries, so no field can be trusted.
import * as check from '../../options/check';
import { printable, shorten } from '../../text/printable';
import { LONGEST_LABEL } from '../model/entries';

export const signed = check.number(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
export const amount = check.number(0, Number.MAX_SAFE_INTEGER);
export const count = check.integer(1);

/** Reads text, and makes it short and safe to print. */
export const text: check.Check<string> = (value, field) => printable(shorten(check.text(value, field), LONGEST_LABEL));

/** Reads an array, and drops any items after the first `most`. */
export const list =
  <T>(item: check.Check<T>, most: number): check.Check<T[]> =>
  (value, field) =>
    check.arrayOf(item)(Array.isArray(value) ? value.slice(0, most) : value, field);
