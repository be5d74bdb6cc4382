// Checks for what other users have written. Each returns the value in its safe form, or throws.
import { printable, shorten } from '../../text/printable';
import { LONGEST_LABEL, MOST_ATTACHED } from '../model/entries';

export type Read<T> = (value: unknown) => T;

const where =
  <T>(test: (value: unknown) => boolean): Read<T> =>
  (value) => {
    if (!test(value)) throw new Error('a field is missing or of the wrong kind');
    return value as T;
  };

const string = where<string>((value) => typeof value === 'string');
const array = where<unknown[]>((value) => Array.isArray(value) && value.length <= MOST_ATTACHED);

export const signed = where<number>((value) => typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER);
export const amount = where<number>((value) => signed(value) >= 0);
export const count = where<number>((value) => Number.isInteger(value) && signed(value) >= 1);
export const flag = where<boolean>((value) => typeof value === 'boolean');
export const record = where<Record<string, unknown>>((value) => typeof value === 'object' && value !== null);
export const text: Read<string> = (value) => printable(shorten(string(value), LONGEST_LABEL));

export const orNull =
  <T>(read: Read<T>): Read<T | null> =>
  (value) =>
    value === null ? null : read(value);

/** For a field that vramkit 0.1 did not write. */
export const optional =
  <T>(read: Read<T>): Read<T | undefined> =>
  (value) =>
    value === undefined ? undefined : read(value);

export const list =
  <T>(read: Read<T>, most: number): Read<T[]> =>
  (value) =>
    array(value).slice(0, most).map(read);

export const shape =
  <T>(fields: { [K in keyof T]: Read<T[K]> }): Read<T> =>
  (value) => {
    const given = record(value);
    const result = {} as T;
    for (const key in fields) result[key] = fields[key](given[key]);
    return result;
  };
