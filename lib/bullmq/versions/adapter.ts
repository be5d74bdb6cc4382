// What a fleet needs of BullMQ, where versions 5 and 6 differ.
import {
  type Job,
  type Queue,
  type QueueOptions,
  type RedisClient,
  type RedisConnection,
  Worker,
  type WorkerOptions,
} from 'bullmq';

/** BullMQ's worker without its loop: the caller says when to fetch, and renews the locks. */
export abstract class ManualWorker extends Worker {
  readonly #work = new Map<Job, () => Promise<unknown>>();

  /** Has BullMQ run `work` as the job's processor, and record the outcome. It may fail the job without calling it. */
  async process(job: Job, work: () => Promise<unknown>): Promise<void> {
    this.#work.set(job, work);
    await this.processOne(job).finally(() => this.#work.delete(job));
  }

  /** Moves a delayed job to the waiting ones. */
  abstract promote(jobId: string): Promise<unknown>;

  /** For how long a rate limit holds jobs back, in milliseconds; 0 or less if none does. */
  abstract rateLimitTtl(): Promise<number>;

  /** Calls `processJob`, and has it fetch no further job. */
  protected abstract processOne(job: Job): Promise<unknown>;

  protected override callProcessJob(job: Job): Promise<unknown> {
    return (this.#work.get(job) as () => Promise<unknown>)();
  }
}

export interface AdapterSettings {
  name: string;
  options: QueueOptions;
  /** Whether to open a second connection, for commands that block. */
  blocking: boolean;
  /** The key of one part of a class's queue. Some parts belong to the whole fleet. */
  keyOf(queueName: string, part: string): string;
  /** Hears that a job was removed from a class's queue. */
  onRemoved(queueName: string): void;
  onError(error: unknown): void;
}

export interface Adapter {
  connection: RedisConnection;
  blockingConnection: RedisConnection | undefined;
  /** Runs a script that was given to the client's `defineCommand`. */
  runCommand(client: RedisClient, name: string, args: unknown[]): Promise<unknown>;
  /** A class's queue and worker use `connection`, and do not close it. */
  openQueue(queueName: string, options: QueueOptions): Queue;
  openWorker(queueName: string, options: WorkerOptions): ManualWorker;
}
