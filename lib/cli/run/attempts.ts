// Runs a job, and again with more memory for as long as it runs out of its reservation.
import { codeOf, messageOf } from '../../errors';
import type { JobRecord } from '../../history/index';
import type { JobControl, LeasedProcess } from '../../leases/index';
import { remark } from '../terminal';
import { awaitOutcome } from './outcome';
import type { SignalRelay } from './signals';

export interface Attempts {
  start(control: Pick<JobControl, 'earlierTry' | 'onRecord'>): Promise<LeasedProcess>;
  signals: SignalRelay;
  retries: number;
  quiet: boolean | undefined;
  onRecord(record: JobRecord): void;
}

/** Resolves with the status to exit with. */
export async function runAttempts({ start, signals, retries, quiet, onRecord }: Attempts): Promise<number> {
  let last: JobRecord | undefined;
  const note = (record: JobRecord) => {
    last = record;
    onRecord(record);
  };
  let status = await awaitOutcome(await start({ onRecord: note }), quiet);
  while (last?.outcome === 'out-of-reservation' && last.attempts <= retries && !signals.wasCancelled()) {
    signals.backToWaiting();
    remark(`the job ran out of its reservation. Queueing it again with more (retry ${last.attempts} of ${retries})`);
    try {
      status = await awaitOutcome(await start({ earlierTry: last, onRecord: note }), quiet);
    } catch (error) {
      if (codeOf(error) !== 'NEVER_FITS') throw error;
      remark(`not retried: ${messageOf(error)}`);
      break;
    }
  }
  return status;
}
