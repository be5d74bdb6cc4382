// Runs a job: again in its old place if it is preempted, and again with more memory if it runs out of its reservation.
import { codeOf } from '../../errors';
import type { JobRecord } from '../../history/index';
import type { JobControl, LeasedProcess } from '../../leases/index';
import { statusOfSignal } from '../../process/index';
import { formatBytes } from '../../text/quantities';
import { remark } from '../terminal';
import { awaitOutcome } from './outcome';
import type { SignalRelay } from './signals';

export interface Attempts {
  start(
    control: Pick<JobControl, 'earlierTry' | 'isLastTry' | 'onRecord' | 'preemption' | 'place'>,
  ): Promise<LeasedProcess>;
  signals: SignalRelay;
  retries: number;
  /** Undefined: it cannot be preempted. */
  graceMs: number | undefined;
  quiet: boolean | undefined;
  onRecord(record: JobRecord): void;
}

/** Resolves with the status to exit with. */
export async function runAttempts({ start, signals, retries, graceMs, quiet, onRecord }: Attempts): Promise<number> {
  let last: JobRecord | undefined;
  const note = (record: JobRecord) => {
    last = record;
    onRecord(record);
  };
  async function attempt(earlierTry?: JobRecord): Promise<number> {
    const isLastTry = earlierTry?.attempts === retries;
    let place: JobControl['place'];
    for (;;) {
      let preempted = false;
      const onPreempt = (oldPlace: JobControl['place']) => {
        remark('a job of higher priority needs the memory. Ending this one, to queue it again (--preemptible)');
        [preempted, place] = [true, oldPlace];
      };
      const preemption = graceMs === undefined ? undefined : { graceMs, onPreempt };
      const status = await awaitOutcome(
        await start({ earlierTry, isLastTry, onRecord: note, preemption, place }),
        quiet,
      );
      // A job that saves its work and exits with 0 has not finished, and must not seem to have.
      if (preempted && signals.wasCancelled()) return status || statusOfSignal('SIGTERM');
      if (!preempted) return status;
      signals.backToWaiting();
    }
  }

  let status = await attempt();
  while (last?.outcome === 'out-of-reservation' && last.attempts <= retries && !signals.wasCancelled()) {
    signals.backToWaiting();
    remark(`the job ran out of its reservation. Asking for more (retry ${last.attempts} of ${retries})`);
    try {
      status = await attempt(last);
    } catch (error) {
      if (codeOf(error) !== 'NEVER_FITS') throw error;
      const needs = last.wantedBytes ? `the ${formatBytes(last.wantedBytes)} that it asked for` : 'more';
      remark(`it can never be granted ${needs}, so it is not retried`);
      break;
    }
  }
  return status;
}
