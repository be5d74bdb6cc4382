// The gates that compare one figure with one limit. The slope has a file of its own.
import { formatBytes, GiB } from '../text/quantities';
import type { Recording } from './recording';
import type { Trace } from './trace';
import type { Gate } from './types';

/** A fifth of a baseline near zero is nothing, so a smaller baseline is allowed as much as one of this size. */
const SMALLEST_BASELINE_BYTES = GiB;

function gateOf(name: Gate['name'], limit: number, unit: Gate['unit']) {
  return (status: Gate['status'], message: string, value: number | null = null): Gate => {
    return { name, status, value, limit, unit, message };
  };
}

export function peakGate(peakBytes: number | null, totalBytes: number | null, limit: number): Gate {
  const gate = gateOf('peak', limit, '%');
  if (peakBytes === null) return gate('inconclusive', 'no memory figures');
  if (totalBytes === null) return gate('skipped', 'the size of the card is not known');
  const percent = (100 * peakBytes) / totalBytes;
  return gate(percent < limit ? 'pass' : 'fail', `${formatBytes(peakBytes)} of ${formatBytes(totalBytes)}`, percent);
}

export function oomGate(ooms: number | null | undefined): Gate {
  const gate = gateOf('oom', 0, 'errors');
  if (ooms === undefined) return gate('skipped', 'no counter of out-of-memory errors was named');
  if (ooms === null) return gate('inconclusive', 'the counter could not be read');
  return ooms > 0 ? gate('fail', 'the server ran out of memory', ooms) : gate('pass', 'the counter did not rise', 0);
}

export function recoveryGate(trace: Trace, { limits, loadEndMs, restEndMs, restartsMs }: Recording): Gate {
  const limit = limits.maxRecoveryPercent;
  const gate = gateOf('recovery', limit, '%');
  const [baseline, final] = [trace.at(0), trace.at(-1)];
  if (loadEndMs === null) return gate('skipped', 'no end of load is known');
  if (restEndMs === null) return gate('inconclusive', 'the run ended before the rest was over');
  if (!baseline || !final || final.atMs <= restEndMs) return gate('inconclusive', 'no sample after the rest');
  if (baseline.atMs > loadEndMs) return gate('inconclusive', 'no sample before the load ended');
  if (restartsMs.length > 0) return gate('inconclusive', 'the server that rested is not the one that began');
  const percent =
    (100 * (final.usedBytes - baseline.usedBytes)) / Math.max(baseline.usedBytes, SMALLEST_BASELINE_BYTES);
  const message = `${formatBytes(baseline.usedBytes)} at first, ${formatBytes(final.usedBytes)} after the rest`;
  return gate(percent < limit ? 'pass' : 'fail', message, percent);
}
