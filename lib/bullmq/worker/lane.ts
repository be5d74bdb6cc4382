import { randomUUID } from 'node:crypto';
import { type Job, Worker, type WorkerOptions } from 'bullmq';
import { type Demand, readJob } from '../../match/input';
import type { ClassNeeds } from '../job-class';
import type { Link } from '../store/link';

// BullMQ's codes for "no such job" and "not in that state".
const PROMOTED_ALREADY = [-1, -3];

/**
 * BullMQ's worker for one class, without its loop: we say when to fetch. Its lock renewal and its stalled check belong
 * to that loop, so they are started here.
 */
export class Lane extends Worker {
  readonly classId: string;
  readonly demand: Demand;
  readonly #work = new Map<Job, () => Promise<unknown>>();

  constructor(link: Link, classId: string, needs: ClassNeeds, options: WorkerOptions) {
    super(link.queueName(classId), null, { ...options, autorun: false }, link.backendFactory);
    this.classId = classId;
    this.demand = readJob(needs);
    if (!options.skipLockRenewal) this.lockManager.start();
    this.startStalledCheckTimer().catch((error) => this.emit('error', error));
  }

  fetch(): Promise<Job | undefined> {
    return this.getNextJob(randomUUID(), { block: false });
  }

  /** Has BullMQ run `work` as the job's processor, and record the outcome. It may fail the job without calling it. */
  async process(job: Job, work: () => Promise<unknown>): Promise<void> {
    this.#work.set(job, work);
    await this.processJob(job, job.token as string, () => false).finally(() => this.#work.delete(job));
  }

  /** BullMQ moves a delayed job up only within a fetch, and by then we would have chosen without it. */
  async promote(jobId: string): Promise<void> {
    await this.backend.promote(jobId).catch((error) => {
      if (!PROMOTED_ALREADY.includes(error.code)) throw error;
    });
  }

  /** For how long a rate limit holds its jobs back; 0 if none does. */
  async limitedForMs(): Promise<number> {
    return Math.max(0, await this.backend.getRateLimitTtl(this.opts.limiter?.max));
  }

  protected override callProcessJob(job: Job): Promise<unknown> {
    return (this.#work.get(job) as () => Promise<unknown>)();
  }
}
