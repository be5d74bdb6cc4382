import { randomUUID } from 'node:crypto';
import type { Job, WorkerOptions } from 'bullmq';
import { type Demand, readJob } from '../../match/input';
import type { ClassNeeds } from '../job-class';
import type { Link } from '../store/link';
import { lockLeftMs } from '../store/locks';
import type { ManualWorker } from '../versions/adapter';
import { keepLock } from './job-lock';

// By their words, as the older versions of BullMQ give these errors no code.
const PROMOTED_ALREADY = /^Missing key for job|is not in the delayed state/;

/** Fetches and runs the jobs of one class, when it is told to. */
export class ClassWorker {
  readonly classId: string;
  readonly demand: Demand;
  readonly bullmq: ManualWorker;
  readonly #link: Link;

  constructor(link: Link, classId: string, needs: ClassNeeds, options: WorkerOptions) {
    this.#link = link;
    this.classId = classId;
    this.demand = readJob(needs);
    this.bullmq = link.openWorker(classId, options);
    // BullMQ starts this in the loop that we do not run.
    this.bullmq.startStalledCheckTimer().catch((error) => this.bullmq.emit('error', error));
  }

  fetch(): Promise<Job | undefined> {
    return this.bullmq.getNextJob(randomUUID(), { block: false });
  }

  /** Renews the lock of a fetched job, or only watches it under `skipLockRenewal`. Returns a function that stops. */
  keepLock(job: Job, onLost: () => void): () => void {
    const { lockDuration, lockRenewTime, skipLockRenewal } = this.bullmq.opts as Required<WorkerOptions>;
    const token = job.token as string;
    const renew = async () => ((await job.extendLock(token, lockDuration)) ? lockDuration : 0);
    const watch = () => lockLeftMs(this.#link, this.classId, job.id as string, token);
    return keepLock({
      durationMs: lockDuration,
      // This is how often BullMQ looks at its own locks.
      intervalMs: lockRenewTime / 2,
      confirm: skipLockRenewal ? watch : renew,
      onError: (error) => this.bullmq.emit('error', error as Error),
      onLost,
    });
  }

  /** BullMQ moves a delayed job up only within a fetch, and by then we would have chosen without it. */
  async promote(jobId: string): Promise<void> {
    await this.bullmq.promote(jobId).catch((error) => {
      if (!PROMOTED_ALREADY.test(error.message)) throw error;
    });
  }

  /** For how long a rate limit holds its jobs back; 0 if none does. */
  async limitedForMs(): Promise<number> {
    return Math.max(0, await this.bullmq.rateLimitTtl());
  }
}
