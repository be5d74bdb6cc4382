// Readers for the values of a config file. The file is parsed with every value as text, so that `0.10` or `no` reaches a
// command as it was typed, and each field then makes of its text what it needs.
// No message quotes a value: one wrong indent can make an API key part of any of them.
import { messageOf } from '../../errors';
import * as check from '../../options/check';
import { LONGEST_TIMER_MS, parseDuration } from '../../options/duration';
import { nearest } from '../../text/nearest';

/** The field names and list positions that lead to a value. */
export type Path = (string | number)[];
export type Reader<T> = (value: unknown, path: Path) => T;

export class ConfigFault extends Error {
  readonly path: Path;
  /** The field of `path` whose line is at fault, where that field's name must not be shown whole. */
  readonly field: string | undefined;

  constructor(path: Path, problem: string, field?: string) {
    super(problem);
    this.path = path;
    this.field = field;
  }
}

/** Uses one of the library's checks, less the value that its message quotes. */
export const checked =
  <T>(test: check.Check<T>): Reader<T> =>
  (value, path) => {
    try {
      return test(value, '');
    } catch (error) {
      throw new ConfigFault(path, messageOf(error).replace(/^: |, received .*/gs, ''));
    }
  };

/** As `checked`, for a check that takes numbers. */
export const numeric = <T>(test: check.Check<T>): Reader<T> =>
  checked((value, field) =>
    test(typeof value === 'string' && /^[+-]?\d+(\.\d+)?$/.test(value) ? +value : value, field),
  );

export const text = checked(check.matching('text', /^[^\0]*$/));
export const name = checked(check.matching('text that is not empty', /^[^\0]+$/));

export const boolean: Reader<boolean> = (value, path) =>
  /^t/i.test(checked(check.matching('true or false', /^(true|false)$/i))(value, path));

/** A bare number is milliseconds, as the field's name says. */
export const milliseconds =
  (least: number): Reader<number> =>
  (value, path) => {
    const given = checked(check.matching('milliseconds, or a duration such as 30s or 5m', /^[\d.]+ *[a-z]*$/i))(
      value,
      path,
    );
    const ms = /\d$/.test(given) ? Number(given) : checked(parseDuration)(given, path);
    if (ms >= least && ms <= LONGEST_TIMER_MS) return ms;
    throw new ConfigFault(path, `expected a time from ${least} ms to 24 days`);
  };

/** Also takes YAML's word for infinity. */
export const orForever =
  (read: Reader<number>): Reader<number> =>
  (value, path) =>
    /^\.inf$/i.test(String(value)) ? Infinity : read(value, path);

export const listOf =
  <T>(item: Reader<T>, least = 0): Reader<T[]> =>
  (value, path) => {
    if (!Array.isArray(value)) throw new ConfigFault(path, 'expected a list, such as [first, second]');
    if (value.length < least) throw new ConfigFault(path, 'the list is empty');
    return value.map((entry, index) => item(entry, [...path, index]));
  };

/** Names that the user chooses, with their values, in the file's order. */
export const pairsOf =
  <T>(item: Reader<T>): Reader<[string, T][]> =>
  (value, path) => {
    if (!(value instanceof Map)) throw new ConfigFault(path, 'expected lines of the form "name: value"');
    return [...value].map(([key, entry]) => [name(key, path), item(entry, [...path, key])]);
  };

type Fields<S extends Record<string, Reader<unknown>>> = { [K in keyof S]?: ReturnType<S[K]> };

/** Known fields, all optional. An unknown one is refused with the nearest known name. */
export const fieldsOf =
  <S extends Record<string, Reader<unknown>>>(shape: S): Reader<Fields<S>> =>
  (value, path) => {
    const read = pairsOf((entry, at) => {
      const field = String(at.at(-1));
      if (Object.hasOwn(shape, field)) return shape[field]?.(entry, at);
      // A key can end up as a field's name, as in `{ apiKeys:secret }` or `{ apiKeys: first, second }`.
      const typed = entry === null ? '' : /^[a-z_]{0,30}/i.exec(field)?.[0];
      const hint = `The nearest known one is "${nearest(field, Object.keys(shape))}"`;
      throw new ConfigFault(path, `unknown field${typed && ` "${typed}"`}. ${hint}`, field);
    });
    return Object.fromEntries(read(value, path)) as Fields<S>;
  };
