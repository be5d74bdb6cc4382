// The variables that put a process, and all that it starts, under a count. native/limit/card_limit.cc reads them.
import { VramkitError } from '../errors';
import type { JobCount } from './count';
import { LIBRARY_NAME, preloadablePath } from './library';

const MOST_NESTED = 8;
const NAMES = Array.from({ length: MOST_NESTED }, (_, depth) => `VRAMKIT_COUNT_${depth + 1}`);
/** These refuse to start unless they come first. */
const SANITIZER = /lib(asan|clang_rt\.asan)[^/]*$/;
/** For a program that hides the default in native/limit/preload/sanitizer.cc with defaults of its own. */
const SANITIZER_OPTION = 'verify_asan_link_order=0';

const countsIn = (env: NodeJS.ProcessEnv) => NAMES.flatMap((name) => env[name] || []);

/** The least of the limits that a job with this environment starts under; Infinity if there is none. */
export const limitIn = (env: NodeJS.ProcessEnv) =>
  Math.min(
    ...countsIn(env)
      .map((value) => Number.parseInt(value, 10))
      .filter((bytes) => bytes > 0),
  );

/** What to add to `inherited`, the environment that the job would otherwise have. */
export function limitEnvironment(
  count: JobCount,
  simulated: boolean,
  inherited: NodeJS.ProcessEnv,
): Record<string, string> {
  // The counts of the jobs around this one hold, too, also where the caller gives the job an environment of its own.
  const outer = new Set([process.env, inherited].flatMap(countsIn));
  const others = [...outer].filter((value) => !value.endsWith(`:${count.path}`));
  const values = [...others, `${count.read().limitBytes ?? -1}:${simulated ? 'simulated' : 'real'}:${count.path}`];
  if (values.length > MOST_NESTED) {
    const message = `limited jobs can be nested ${MOST_NESTED} deep, and this one is deeper. Start it with no limit of its own.`;
    throw new VramkitError('LIMIT_UNAVAILABLE', message);
  }

  // A second copy of the library would count everything twice. Ours goes before the user's, to see who calls.
  const theirs = (inherited.LD_PRELOAD ?? '').split(/[ :]/).filter((entry) => entry && !entry.endsWith(LIBRARY_NAME));
  const position = SANITIZER.test(theirs[0] ?? '') ? 1 : 0;
  // The sanitizer goes by an option's last value, so the user's own come after ours.
  const options = inherited.ASAN_OPTIONS ?? '';
  const added = options.includes(SANITIZER_OPTION) ? '' : SANITIZER_OPTION;
  return {
    ...Object.fromEntries(values.map((value, depth) => [NAMES[depth], value])),
    LD_PRELOAD: theirs.toSpliced(position, 0, preloadablePath()).join(':'),
    ASAN_OPTIONS: [added, options].filter(Boolean).join(':'),
  };
}
