import { File } from 'node:buffer';
import { VramkitError } from '../errors';
import * as check from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { checkProbe } from '../probe/check-probe';
import { bytesIn } from './files/log/columns';
import { LIMIT_CHECKS } from './limits';
import type { LeakTestOptions } from './options';

type Name = keyof LeakTestOptions;

/** What the user calls an option: `options.pollMs` in a program, `--poll` on the command line. */
export type Spell = (name: Name) => string;

const valuesOf =
  (item: check.Check<unknown>): check.Check<unknown> =>
  (value, field) => {
    const entries =
      value instanceof Headers || value instanceof Map ? value : Object.entries(check.record(value, field));
    return Object.fromEntries(Array.from(entries, ([key, entry]) => [key, item(entry, `${field}.${key}`)]));
  };

const isFile = (value: unknown) => value instanceof File || (typeof value === 'string' && value !== '');
const isIndex = (value: unknown) => Number.isSafeInteger(value) && (value as number) >= 0;
const isWords = (value: unknown) => Array.isArray(value) && value.every((word) => typeof word === 'string');
const milliseconds = (min: number, max = LONGEST_TIMER_MS) =>
  check.satisfying<number>(
    `a time from ${min} to ${max} ms`,
    (value) => typeof value === 'number' && value >= min && value <= max,
  );

export const CHECKS = {
  ...LIMIT_CHECKS,
  maxFailedPercent: check.number(0, 100),
  load: check.callback(),
  url: check.name,
  method: check.satisfying('an HTTP method', (value) => typeof value === 'string' && /^[a-z-]+$/i.test(value)),
  headers: valuesOf(check.text),
  body: check.satisfying('text or bytes', (value) => typeof value === 'string' || value instanceof Uint8Array),
  form: valuesOf(check.text),
  files: valuesOf(
    check.satisfying(
      'a path, a File or a list of them',
      (value) => [value].flat().length > 0 && [value].flat().every(isFile),
    ),
  ),
  healthUrl: check.name,
  metricsUrl: check.name,
  oomMetric: check.satisfying(
    "a metric's name, without labels",
    (value) => typeof value === 'string' && /^[a-z_:][\w:]*$/i.test(value),
  ),
  ram: check.boolean,
  preset: check.oneOf(['parakeet']),
  audioDir: check.name,
  audioDurationMs: milliseconds(1, 3_600_000),
  pid: check.integer(1, 2 ** 31 - 1),
  command: check.satisfying(
    'a program and its arguments',
    (value) => isWords(value) && Boolean((value as string[])[0]),
  ),
  wholeCard: check.boolean,
  device: check.satisfying(
    'an index or a UUID',
    (value) => isIndex(value) || (typeof value === 'string' && value !== ''),
  ),
  from: check.name,
  columns: check.satisfying('the names of columns', (value) => typeof value === 'string' || isWords(value)),
  pattern: check.satisfying('a regular expression', (value) => typeof value === 'string' || value instanceof RegExp),
  unit: check.satisfying('B, KiB, MiB or GiB', (value) => typeof value === 'string' && bytesIn(value) !== undefined),
  durationMs: milliseconds(1),
  rpm: check.number(0.01, 600_000),
  pollMs: milliseconds(1),
  cooldownMs: milliseconds(0),
  maxInFlight: check.integer(1),
  requestTimeoutMs: milliseconds(1),
  startTimeoutMs: milliseconds(0),
  record: check.name,
  label: check.text,
  probe: checkProbe,
  onProgress: check.callback(),
  onNote: check.callback(),
  stopSignal: check.signal,
  signal: check.signal,
} satisfies Record<Name, check.Check<unknown>>;

const TARGETS: Name[] = ['url', 'preset', 'load', 'pid', 'command', 'from'];
const HTTP: Name[] = ['url', 'preset'];

/** Each option, with those of which it needs one. */
const NEEDS: Partial<Record<Name, Name[]>> = {
  method: HTTP,
  headers: HTTP,
  body: HTTP,
  form: HTTP,
  files: HTTP,
  oomMetric: ['metricsUrl', 'preset'],
  ram: ['metricsUrl', 'preset', 'from'],
  audioDir: ['preset'],
  audioDurationMs: ['preset'],
  wholeCard: ['pid', 'command'],
  columns: ['from'],
  pattern: ['from'],
  unit: ['from'],
};

const EXCLUDES: Partial<Record<Name, Name[]>> = {
  from: ['url', 'preset', 'load', 'pid', 'command', 'record', 'healthUrl', 'metricsUrl'],
  columns: ['pattern'],
  load: HTTP,
  pid: ['command'],
  body: ['form', 'files', 'preset'],
};

/** Checks each option, and that they make sense together. */
export function checkOptions(given: unknown, spell: Spell): LeakTestOptions {
  const shape = Object.entries(CHECKS).map(([name, test]) => [
    name,
    (value: unknown) => test(value, spell(name as Name)),
  ]);
  const options: LeakTestOptions = check.object(Object.fromEntries(shape))(given, 'options');
  const has = (name: Name) => options[name] !== undefined && options[name] !== false;
  const either = (names: Name[]) =>
    new Intl.ListFormat('en', { type: 'disjunction' }).format(names.map(spell).filter(Boolean));
  const refuse = (message: string) => new VramkitError('INVALID_OPTION', message);

  if (!TARGETS.some(has)) throw refuse(`nothing to test: give ${either(TARGETS)}`);
  for (const name of (Object.keys(options) as Name[]).filter(has)) {
    const [needed, clash] = [NEEDS[name], EXCLUDES[name]?.find(has)];
    if (needed && !needed.some(has)) throw refuse(`${spell(name)} needs ${either(needed)}`);
    if (clash) throw refuse(`${spell(name)} cannot be used with ${spell(clash)}`);
  }
  return options;
}
