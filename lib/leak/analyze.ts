import * as check from '../options/check';
import { judge } from './judge';
import { LIMIT_CHECKS, limitsOf } from './limits';
import { emptyRecording, type Sample } from './recording';
import type { LeakLimits, LeakReport, LeakSample } from './types';

export interface AnalyzeLeakOptions extends LeakLimits {
  /** When the load ended, on the samples' clock. Later samples count for `recovery`, which is skipped without it. */
  loadEndMs?: number | null;
  /** Out-of-memory errors during the run. `null`: they could not be counted. Left out: `oom` is skipped. */
  ooms?: number | null;
}

const orNull =
  (inner: check.Check<number>): check.Check<number | null> =>
  (value, field) =>
    value === null ? null : inner(value, field);

const time = check.number();
const amount = orNull(check.number(0));
const checkOptions = check.object({ ...LIMIT_CHECKS, loadEndMs: orNull(time), ooms: amount });

// A sample may carry fields of its owner's, so unknown ones are not refused.
const checkSamples = check.arrayOf((value, field) => {
  const { atMs, usedBytes, totalBytes = null } = check.record(value, field);
  return {
    atMs: time(atMs, `${field}.atMs`),
    usedBytes: amount(usedBytes, `${field}.usedBytes`),
    totalBytes: amount(totalBytes, `${field}.totalBytes`),
  };
});

/** Judges one card's samples, given in any order. Pure. The report's times count from the first sample. */
export function analyzeLeak(samples: readonly LeakSample[], options?: AnalyzeLeakOptions): LeakReport {
  const { loadEndMs = null, ooms, ...limits } = checkOptions(options, 'options');
  const known = checkSamples(samples, 'samples')
    .filter((sample): sample is Sample => sample.usedBytes !== null)
    .sort((a, b) => a.atMs - b.atMs);
  const startMs = known[0]?.atMs ?? 0;
  if (loadEndMs !== null && loadEndMs < startMs) {
    throw check.invalid('options.loadEndMs', `a time on the samples' clock, which starts at ${startMs}`, loadEndMs);
  }
  for (const sample of known) sample.atMs -= startMs;
  const endMs = loadEndMs === null ? null : loadEndMs - startMs;
  return judge(
    emptyRecording({
      limits: limitsOf(limits),
      series: [{ label: 'GPU', index: null, uuid: null, samples: known }],
      loadEndMs: endMs,
      restEndMs: endMs,
      ooms,
    }),
  );
}
