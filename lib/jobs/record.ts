// A job's part in the user's history: the size that it takes from there, and the record that it leaves.
import type { Warning } from '../errors';
import { JobHistory, type JobRecord, outcomeOf, VERSION } from '../history/index';
import { AutoSize, type HeldLease, type LeaseEnd, type OpenPool, type Retry } from '../leases/index';
import { printable } from '../text/printable';

/** The status of a job that vramkit has ended itself, or has failed to run. */
export const OUR_FAILURE = 125;
/** The status of a job that has waited or run for too long, as from `timeout`. */
export const TIMED_OUT = 124;

interface Ending {
  end: LeaseEnd;
  /** Null if the lease was released while the command ran. */
  status: number | null;
  /** It was told to stop, or to step aside. */
  interrupted: boolean;
  /** Processes that the command left behind are still on the GPU, so its peak may be yet to come. */
  goesOn: boolean;
}

export const endingOutcome = ({ end, status, interrupted }: Omit<Ending, 'goesOn'>) =>
  outcomeOf({ status, cancelled: interrupted, enforced: end.enforced, ranOut: end.outgrown || end.refused !== null });

export class JobRecorder {
  /** Undefined where the size is the request's own. */
  readonly autoSize: AutoSize | undefined;
  readonly #key: string;
  readonly #isAuto: boolean;
  readonly #attempt: number;
  readonly #pool: OpenPool;
  readonly #history: JobHistory;

  constructor(key: string, isAuto: boolean, retry: Retry, pool: OpenPool) {
    this.#key = key;
    this.#isAuto = isAuto;
    this.#attempt = (retry.earlierTry?.attempts ?? 0) + 1;
    this.#pool = pool;
    this.#history = new JobHistory(key, pool.firstSnapshot.simulated, this.#warn);
    if (isAuto || retry.earlierTry)
      this.autoSize = new AutoSize(isAuto ? this.#history : undefined, retry, pool.settings);
  }

  /** Call it before the lease leaves the ledger: a waiter that this wakes must find the record. */
  save({ entry: current, grant, lease, warn }: HeldLease, ending: Ending): JobRecord {
    const { jobId, label, reservation, holdings } = current ?? grant.entry;
    const { end, status, goesOn } = ending;
    const peakBytes = (!goesOn && end.peakBytes) || null;
    const record: JobRecord = {
      version: VERSION,
      key: this.#key,
      label,
      endedAtMs: Date.now(),
      simulated: this.#pool.firstSnapshot.simulated,
      cards: holdings.map(({ deviceId }) => deviceId),
      vramBytes: reservation.kind === 'sized' ? lease.vramBytes : 0,
      limited: end.limitBytes !== null,
      peakBytes,
      peakSource: peakBytes && end.peakSource ? end.peakSource : null,
      wantedBytes: end.refused && Math.min(end.refused.usedBytes + end.refused.askedBytes, Number.MAX_SAFE_INTEGER),
      waitedMs: Math.round(end.waitedMs),
      ranMs: Math.max(0, Math.round(end.ranMs)),
      status: end.enforced ? OUR_FAILURE : status,
      outcome: endingOutcome(ending),
      attempts: this.#attempt,
      ...(jobId !== null && { jobId }),
    };
    this.#history.save(record);
    if (this.#isAuto && record.peakBytes === null && record.wantedBytes === null) {
      const message = `the job's peak could not be measured, so this run teaches nothing of the size of "${printable(this.#key)}"`;
      queueMicrotask(() => warn({ code: 'PEAK_UNKNOWN', message }));
    }
    return record;
  }

  // A listener that throws must not stop a release half-way.
  readonly #warn = (warning: Warning) => queueMicrotask(() => this.#pool.warn(warning));
}
