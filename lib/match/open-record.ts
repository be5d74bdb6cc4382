// Jobs and workers are the caller's own records, so an unknown field is usually a payload and must pass. But a job
// with `varm` would ask for nothing and fit anywhere. So a field is refused when it looks like one of ours.
import { VramkitError } from '../errors';
import { type Check, record } from '../options/check';
import { printable, shorten } from '../text/printable';

type Shape = Record<string, Check<unknown>>;
type Checked<S extends Shape, R extends keyof S> = { [K in keyof S]?: ReturnType<S[K]> } & {
  [K in R]: ReturnType<S[K]>;
};

interface Spelling<R> {
  required?: readonly R[];
  /** Other names that people try, each with the field that they mean. */
  mistaken: Record<string, string>;
  /** Ordinary names that happen to be one letter away from ours. */
  innocent: readonly string[];
  /** Fields that are read only under their exact names, because callers keep others like them, such as `totalGpus`. */
  exact?: readonly string[];
}

const MOST_NAMES_REMEMBERED = 1000;

/** A name without what people vary: case, separators, a `min`, a unit, a plural. */
function stemOf(name: string): string {
  return name
    .toLowerCase()
    .replace(/[^a-z0-9]/g, '')
    .replace(/^(?:min|num|require[ds]?|needs?)(?=[a-z]{3})(?!ment)/, '')
    .replace(/(?<=..)(?:bytes?|[kmgt]i?b|count|required|needed|m?s)$/, '');
}

/** Equal but for one letter added, dropped or changed, or two swapped. */
function isOneSlipFrom(typed: string, known: string): boolean {
  let at = 0;
  while (at < known.length && typed[at] === known[at]) at += 1;
  const [a, b] = [typed.slice(at), known.slice(at)];
  const swapped = a[0] === b[1] && a[1] === b[0] && a.slice(2) === b.slice(2);
  // Too many words are one letter away from `os`.
  if (known.length < 3) return swapped;
  return swapped || a.slice(1) === b.slice(1) || a.slice(1) === b || a === b.slice(1);
}

/** A check that reads the fields in `shape`, with `null` as left out, and lets the caller's own fields be. */
export function openRecord<S extends Shape, const R extends keyof S & string = never>(
  shape: S,
  { required = [], mistaken, innocent, exact = [] }: Spelling<R>,
): Check<Checked<S, R>> {
  const fields = Object.entries(shape).map(([key, check]) => ({ key, check, needed: required.includes(key as R) }));
  const watched = fields.filter(({ key }) => !exact.includes(key));
  const meanings = new Map([
    ...watched.map(({ key }) => [stemOf(key), key] as const),
    ...Object.entries(mistaken).map(([name, meant]) => [stemOf(name), meant] as const),
  ]);
  const innocentStems = innocent.map(stemOf);
  // A long queue repeats the same few names.
  const passed = new Set<string>();

  function meaningOf(typed: string): string | undefined {
    if (innocentStems.includes(typed)) return undefined;
    return meanings.get(typed) ?? watched.find(({ key }) => isOneSlipFrom(typed, stemOf(key)))?.key;
  }

  function refuseSlip(key: string, field: string): void {
    if (Object.hasOwn(shape, key) || passed.has(key)) return;
    const meant = meaningOf(stemOf(key));
    if (meant) {
      throw new VramkitError(
        'INVALID_OPTION',
        `${field}: unknown field "${printable(shorten(key, 60))}". Did you mean "${meant}"? ` +
          'If the field is your own, rename it or move it under "data".',
      );
    }
    if (passed.size < MOST_NAMES_REMEMBERED) passed.add(key);
  }

  return (value, field) => {
    const given = record(value, field);
    // Nor is a forgotten `await` a job that asks for nothing.
    if (typeof given.then === 'function') {
      throw new VramkitError('INVALID_OPTION', `${field}: expected an object, received a promise. Await it first.`);
    }
    for (const key in given) refuseSlip(key, field);
    const result: Record<string, unknown> = {};
    // By name and not by listing, so that a class's getters are read too.
    for (const { key, check, needed } of fields) {
      const entry = given[key];
      if (needed || (entry !== undefined && entry !== null)) result[key] = check(entry, `${field}.${key}`);
    }
    return result as Checked<S, R>;
  };
}
