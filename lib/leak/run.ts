import { withMaskedUrls } from '../text/url';
import { checkOptions, type Spell } from './check-options';
import { readRecording } from './files/read-recording';
import { judge } from './judge';
import { limitsOf } from './limits';
import { soak } from './live/soak';
import type { LeakTestOptions } from './options';
import { withParakeet } from './parakeet/preset';
import { DEFAULTS, idleOptions, planRun } from './plan';
import type { Recording } from './recording';
import type { LeakReport } from './types';

/**
 * Watches GPU memory under steady load, and judges it. A leak is a `fail` verdict, not an error: the call rejects only
 * when the test cannot start.
 */
export async function runLeakTest(options: LeakTestOptions): Promise<LeakReport> {
  return judge(await collect(options, (name) => `options.${name}`));
}

/** Makes or reads the recording that the options describe. */
export async function collect(given: LeakTestOptions, spell: Spell): Promise<Recording> {
  const options = checkOptions(given, spell);
  options.label &&= withMaskedUrls(options.label);
  options.signal?.throwIfAborted();
  if (options.from !== undefined) return replay(options.from, options, spell);
  return soak(await planRun(options.preset ? await withParakeet(options, spell) : options, spell), spell);
}

async function replay(path: string, options: LeakTestOptions, spell: Spell): Promise<Recording> {
  const recording = await readRecording(path, options, spell);
  options.signal?.throwIfAborted();
  return {
    ...recording,
    label: options.label ?? recording.label,
    limits: limitsOf(options, recording.limits),
    notes: [...recording.notes, ...idleOptions(options, Object.keys(DEFAULTS), 'a file is being judged', spell)],
  };
}
