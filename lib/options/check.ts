// Checks for arguments, options and stored records. They are on every call's path and load with the package, which is
// why they are a few plain functions and not a schema library.
import { VramkitError } from '../errors';
import { nearest, resembles } from '../text/nearest';
import { printable, shorten } from '../text/printable';
import { maskedWord } from '../text/url';

/** Returns the value in its usable form, or throws `INVALID_OPTION` naming `field`. */
export type Check<T> = (value: unknown, field: string) => T;

type Shape = Record<string, Check<unknown>>;
type Checked<S extends Shape> = { [K in keyof S]?: ReturnType<S[K]> };

function describe(value: unknown): string {
  if (typeof value === 'string') return `"${printable(shorten(maskedWord(value), 60))}"`;
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'bigint') return `${value}n`;
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

/** The error for a wrong value: "vram: expected X, received Y". */
export function invalid(field: string, expected: string, received: unknown): VramkitError {
  return new VramkitError('INVALID_OPTION', `${field}: expected ${expected}, received ${describe(received)}`);
}

/** A check from a test and the words for what passes it. */
export function satisfying<T>(expected: string, test: (value: unknown) => boolean): Check<T> {
  return (value, field) => {
    if (!test(value)) throw invalid(field, expected, value);
    return value as T;
  };
}

function range(min: number, max: number): string {
  if (max !== Infinity) return ` from ${min} to ${max}`;
  return min === -Infinity ? '' : ` of at least ${min}`;
}

/** A finite number within the bounds, both included. */
export const number = (min = -Infinity, max = Infinity) =>
  satisfying<number>(
    `a number${range(min, max)}`,
    (value) => Number.isFinite(value) && (value as number) >= min && (value as number) <= max,
  );

/** A whole number within the bounds, both included. */
export const integer = (min = -Infinity, max = Infinity) =>
  satisfying<number>(
    `a whole number${range(min, max)}`,
    (value) => Number.isSafeInteger(value) && (value as number) >= min && (value as number) <= max,
  );

/** Also lets `Infinity` through, for "no limit". */
export const orInfinity =
  (check: Check<number>): Check<number> =>
  (value, field) =>
    value === Infinity ? value : check(value, field);

/** Also lets `null` and `undefined` through, as `null`. */
export const orNull =
  <T>(check: Check<T>): Check<T | null> =>
  (value, field) =>
    value === null || value === undefined ? null : check(value, field);

/** For a field of a file that an earlier version did not write. */
export const orElse =
  <T, D>(check: Check<T>, absent: D): Check<T | D> =>
  (value, field) =>
    value === undefined ? absent : check(value, field);

export const boolean = satisfying<boolean>('true or false', (value) => typeof value === 'boolean');
export const text = satisfying<string>('text', (value) => typeof value === 'string');
export const name = satisfying<string>('text that is not empty', (value) => typeof value === 'string' && value !== '');
export const matching = (expected: string, pattern: RegExp) =>
  satisfying<string>(expected, (value) => typeof value === 'string' && pattern.test(value));
export const url = satisfying<string>('a URL', (value) => typeof value === 'string' && URL.canParse(value));
export const signal = satisfying<AbortSignal>('an AbortSignal', (value) => {
  const candidate = value as Partial<AbortSignal> | null;
  return typeof candidate?.aborted === 'boolean' && typeof candidate.addEventListener === 'function';
});
export const record = satisfying<Record<string, unknown>>(
  'an object',
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
);

export const callback = <F>() => satisfying<F>('a function', (value) => typeof value === 'function');

export const oneOf = <const T extends string>(choices: readonly T[]) =>
  satisfying<T>(`one of ${choices.join(', ')}`, (value) => choices.includes(value as T));

export const arrayOf =
  <T>(item: Check<T>): Check<T[]> =>
  (value, field) => {
    if (!Array.isArray(value)) throw invalid(field, 'an array', value);
    return Array.from(value, (entry, index) => item(entry, `${field}[${index}]`));
  };

/**
 * An object that was read from a file or a server. Unknown fields are dropped, and a known one is required unless its
 * check is `orNull`. For the top level, `field` is empty.
 */
export function stored<S extends Shape>(shape: S): Check<{ [K in keyof S]: ReturnType<S[K]> }> {
  return (value, field) => {
    const given = record(value, field || 'the top level');
    const entries = Object.entries(shape).map(([key, check]) => {
      const path = field ? `${field}.${key}` : key;
      try {
        return [key, check(given[key], path)];
      } catch (error) {
        throw given[key] === undefined ? new VramkitError('INVALID_OPTION', `${path}: is missing`) : error;
      }
    });
    return Object.fromEntries(entries);
  };
}

function hintFor(typed: string, known: string[]): string {
  const best = nearest(typed, known) ?? '';
  if (resembles(typed, best)) return `Did you mean "${best}"?`;
  return `The nearest is "${best}", of: ${known.join(', ')}.`;
}

/**
 * An object whose fields are all optional but those in `required`. An unknown field is refused, naming the nearest
 * known one. `undefined`, for the object or for a field, counts as left out.
 */
export function object<S extends Shape, const R extends keyof S & string = never>(
  shape: S,
  required: readonly R[] = [],
): Check<Checked<S> & { [K in R]: ReturnType<S[K]> }> {
  return (value, field) => {
    const given = value === undefined ? {} : record(value, field);
    const result: Record<string, unknown> = {};
    for (const key of Object.keys(given)) {
      const check = Object.hasOwn(shape, key) ? shape[key] : undefined;
      if (!check) {
        const hint = hintFor(key, Object.keys(shape));
        throw new VramkitError('INVALID_OPTION', `${field}: unknown option ${describe(key)}. ${hint}`);
      }
      if (given[key] !== undefined) result[key] = check(given[key], `${field}.${key}`);
    }
    for (const key of required) result[key] ??= shape[key]?.(given[key], `${field}.${key}`);
    return result as Checked<S> & { [K in R]: ReturnType<S[K]> };
  };
}
