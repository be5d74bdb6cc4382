// Watches a running job against its reservation.
import type { ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import type { OpenPool } from '../../leases/open-pool';
import type { Lease } from '../../leases/types';
import { formatBytes, formatDuration } from '../../text/quantities';
import { remark } from '../terminal';
import { followUsage, type Usage } from './usage';

export const OUR_FAILURE = 125;

/** As a shell reports it. */
export const statusOfSignal = (signal: NodeJS.Signals) => 128 + constants.signals[signal];

function closingLine(peak: Usage | undefined, reservedBytes: number): string {
  const reserved = reservedBytes === 0 ? 'with no size reserved' : `of ${formatBytes(reservedBytes)} reserved`;
  if (!peak) return `peak unknown ${reserved}: it was never seen on the GPU`;
  return `peak ${formatBytes(peak.bytes)} ${reserved}${peak.estimated ? " (estimated from the card's growth)" : ''}`;
}

/** Resolves with the status to exit with, once the job has ended. */
export async function supervise(
  pool: OpenPool,
  lease: Lease,
  job: ChildProcess,
  flags: { enforce?: boolean; quiet?: boolean },
): Promise<number> {
  const pid = job.pid as number;
  const startedAt = performance.now();
  const ended = new AbortController();
  const exit = new Promise<number>((resolve) => {
    job.once('exit', (status, signal) => {
      ended.abort();
      resolve(signal ? statusOfSignal(signal) : (status ?? OUR_FAILURE));
    });
  });
  job.on('error', (error) => remark(`cannot signal the job: ${error.message}`));

  const said = new Set<string>();
  const sayOnce = (topic: string, message: string) => said.has(topic) || (said.add(topic) && remark(message));
  let peak: Usage | undefined;
  let enforced = false;
  for await (const usage of followUsage(pool, lease, pid, ended.signal)) {
    if (usage instanceof Error) {
      sayOnce('unread', `the job's memory cannot be read just now: ${usage.message}`);
      continue;
    }
    // A measurement, however small, outranks any estimate.
    if (!peak || (peak.estimated === usage.estimated ? usage.bytes > peak.bytes : peak.estimated)) peak = usage;
    if (usage.estimated) {
      if (flags.enforce) sayOnce('blind', 'the driver does not tie memory to this job, so --enforce cannot act');
    } else if (lease.vramBytes > 0 && usage.bytes > lease.vramBytes) {
      const excess = `the job outgrew its reservation: it uses ${formatBytes(usage.bytes)}, and reserved ${formatBytes(lease.vramBytes)}`;
      sayOnce(
        'outgrown',
        `${excess}. ${flags.enforce ? 'Ending it (--enforce).' : 'Other jobs may run out; raise --vram.'}`,
      );
      enforced = flags.enforce === true;
      if (enforced) await (await import('./end-job')).endJob(pid);
    }
  }

  const status = await exit;
  if (!flags.quiet)
    remark(`ended after ${formatDuration(performance.now() - startedAt)}, ${closingLine(peak, lease.vramBytes)}`);
  return enforced ? OUR_FAILURE : status;
}
