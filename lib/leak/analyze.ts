import * as check from '../options/check';
import { judgeTraces } from './judge';
import { LIMIT_CHECKS, limitsOf } from './limits';
import { emptyRecording } from './recording';
import { type Sample, Trace } from './trace';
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
function checkSample(value: unknown, field: string): Sample | null {
  const { atMs, usedBytes, totalBytes = null } = check.record(value, field);
  const sample = {
    atMs: time(atMs, `${field}.atMs`),
    usedBytes: amount(usedBytes, `${field}.usedBytes`),
    totalBytes: amount(totalBytes, `${field}.totalBytes`),
  };
  return sample.usedBytes === null ? null : (sample as Sample);
}

function traceOf(samples: unknown): Trace {
  if (!Array.isArray(samples)) throw check.invalid('samples', 'an array', samples);
  return Trace.of(samples, (sample, index) => {
    // Naming every sample would cost more than judging it, so only one that is refused gets its name.
    try {
      return checkSample(sample, '');
    } catch {
      return checkSample(sample, `samples[${index}]`);
    }
  });
}

/** Judges one card's samples, given in any order. Pure. The report's times count from the first sample. */
export function analyzeLeak(samples: readonly LeakSample[], options?: AnalyzeLeakOptions): LeakReport {
  const { loadEndMs = null, ooms, ...limits } = checkOptions(options, 'options');
  const { atMs, usedBytes, totalBytes } = traceOf(samples);
  const startMs = atMs[0] ?? 0;
  if (loadEndMs !== null && loadEndMs < startMs) {
    throw check.invalid('options.loadEndMs', `a time on the samples' clock, which starts at ${startMs}`, loadEndMs);
  }
  const trace = new Trace(
    atMs.map((ms) => ms - startMs),
    usedBytes,
    totalBytes,
  );
  const endMs = loadEndMs === null ? null : loadEndMs - startMs;
  const run = emptyRecording({ limits: limitsOf(limits), loadEndMs: endMs, restEndMs: endMs, ooms });
  return judgeTraces([{ label: 'GPU', trace }], run);
}
