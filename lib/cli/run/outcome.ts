// How a run ends: its closing line, and its exit status.

import type { LeasedProcess, LeaseEnd } from '../../leases/index';
import { statusOfSignal } from '../../process/index';
import { formatBytes, formatDuration } from '../../text/quantities';
import { remark } from '../terminal';
import { describeLimitHit } from './limit-hit';

export const OUR_FAILURE = 125;

function describePeak({ peakBytes, peakSource, refused }: LeaseEnd, reservedBytes: number): string {
  const reserved = reservedBytes === 0 ? 'with no size reserved' : `of ${formatBytes(reservedBytes)} reserved`;
  if (!peakBytes && refused) return `having allocated none ${reserved}`;
  if (!peakBytes) return `peak unknown ${reserved}: it was never seen on the GPU`;
  const note = { exact: ' (exact)', process: '', estimate: " (estimated from the card's growth)" }[
    peakSource ?? 'process'
  ];
  return `peak ${formatBytes(peakBytes)} ${reserved}${note}`;
}

/** Resolves with the status to exit with, once the last process of the job has ended. */
export async function awaitOutcome(job: LeasedProcess, quiet = false): Promise<number> {
  job.on('error', (error) => remark(`cannot signal the job: ${error.message}`));
  const end = await job.lease.ended;
  // A shell would say "Killed" or "Segmentation fault", and through us it cannot.
  const death = job.signalCode && !job.killed && !end.enforced ? `. The command died of ${job.signalCode}` : '';
  if (!quiet) remark(`ended after ${formatDuration(end.ranMs)}, ${describePeak(end, job.lease.vramBytes)}${death}`);
  const limitHit = describeLimitHit(end);
  if (limitHit) remark(limitHit);
  if (end.enforced) return OUR_FAILURE;
  return job.signalCode ? statusOfSignal(job.signalCode) : (job.exitCode ?? OUR_FAILURE);
}
