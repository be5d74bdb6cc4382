// The gates that compare one figure with one limit. The slope has a file of its own.
import { formatBytes, GiB } from '../text/quantities';
import type { Recording } from './recording';
import { quantile } from './slope/line';
import type { SlopeFinding } from './slope-gate';
import type { Trace } from './trace';
import type { Gate } from './types';

/** A fifth of a baseline near zero is nothing, so a smaller baseline is allowed as much as one of this size. */
const SMALLEST_BASELINE_BYTES = GiB;

function gateOf(name: Gate['name'], limit: number, unit: Gate['unit']) {
  return (status: Gate['status'], message: string, value: number | null = null): Gate => {
    return { name, status, value, limit, unit, message };
  };
}

/** `peakBytes` may be above all of the trace, having been seen between its readings. */
export function peakGate(peakBytes: number | null, trace: Trace, limit: number): Gate {
  const { totalBytes } = trace;
  const gate = gateOf('peak', limit, '%');
  if (peakBytes === null) return gate('inconclusive', 'no memory figures');
  if (totalBytes === null) return gate('skipped', 'the size of the card is not known');
  const percent = (100 * peakBytes) / totalBytes;
  const when = peakBytes > 1.01 * (trace.peakBytes ?? 0) ? ', between the charted readings' : '';
  const message = `${formatBytes(peakBytes)} of ${formatBytes(totalBytes)}${when}`;
  return gate(percent < limit ? 'pass' : 'fail', message, percent);
}

export function oomGate(ooms: number | null | undefined): Gate {
  const gate = gateOf('oom', 0, 'errors');
  if (ooms === undefined) return gate('skipped', 'no counter of out-of-memory errors was named');
  if (ooms === null) return gate('inconclusive', 'the counter could not be read');
  return ooms > 0 ? gate('fail', 'the server ran out of memory', ooms) : gate('pass', 'the counter did not rise', 0);
}

/** What memory rose by under load before it levelled off. Growth that is still going on, however slow, is no cache. */
export function cacheOf(trace: Trace, { gate, trend }: SlopeFinding, loadEndMs: number | null): number | null {
  if (loadEndMs === null || gate.status !== 'pass' || !trend) return null;
  const { usedBytes } = trace.between(0, loadEndMs);
  // The lowest of the last few readings: some of them catch a request at work.
  const last = usedBytes.subarray(-Math.max(3, Math.ceil(usedBytes.length / 20)));
  const growth = (gate.value ?? 0) > trend.marginMiBPerMin ? trend.toBytes - trend.fromBytes : 0;
  return Math.max(0, quantile(last, 0) - growth - (usedBytes[0] as number));
}

export function recoveryGate(trace: Trace, slope: Gate, cacheBytes: number | null, recording: Recording): Gate {
  const { limits, loadEndMs, restEndMs, restartsMs } = recording;
  const limit = limits.maxRecoveryPercent;
  const gate = gateOf('recovery', limit, '%');
  const [baseline, final] = [trace.at(0), trace.at(-1)];
  if (loadEndMs === null) return gate('skipped', 'no end of load is known');
  if (restEndMs === null) return gate('inconclusive', 'the run ended before the cool-down was over');
  if (!baseline || !final || final.atMs <= restEndMs) return gate('inconclusive', 'no sample after the cool-down');
  if (baseline.atMs > loadEndMs) return gate('inconclusive', 'no sample before the load ended');
  if (restartsMs.length > 0) return gate('inconclusive', 'the server restarted');
  const fromLevel = limits.recoveryFrom === 'level';
  const allowedBytes = fromLevel ? (cacheBytes ?? 0) : 0;
  const fromBytes = baseline.usedBytes + allowedBytes;
  const percent = (100 * (final.usedBytes - fromBytes)) / Math.max(fromBytes, SMALLEST_BASELINE_BYTES);
  const cache = allowedBytes > 0 ? `, ${formatBytes(fromBytes)} with a cache of ${formatBytes(allowedBytes)}` : '';
  const message = `${formatBytes(baseline.usedBytes)} at first${cache}, ${formatBytes(final.usedBytes)} after the cool-down`;
  if (percent < limit) return gate('pass', message, percent);
  const mayBeCache = fromLevel && slope.status === 'inconclusive';
  return mayBeCache
    ? gate('inconclusive', `${message}, which may be a cache`, percent)
    : gate('fail', message, percent);
}
