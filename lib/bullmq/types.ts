import type { Job, JobProgress, JobsOptions, QueueOptions, WorkerOptions } from 'bullmq';
import type { Warning } from '../errors';
import type { Lease, PoolOptions } from '../leases/index';
import type { DescribeHostOptions, HostState } from '../match/describe-host';
import type { Margins, Job as MatchJob, Reason } from '../match/types';
import type { GpuPool } from '../pool';
import type { Device } from '../probe/types';

/** What a job needs of a worker. The fields are the matcher's. */
export type JobNeeds = Pick<MatchJob, 'vram' | 'ram' | 'cpus' | 'host' | 'cwd' | 'requires'>;

export interface GpuJobOptions extends JobNeeds, Omit<JobsOptions, 'repeatJobKey' | 'prevMillis'> {
  /** Higher goes first, unlike BullMQ's. A whole number within ±1,000,000. Default: 0. */
  priority?: number;
  /** An attempt fails after running for this long. Default: the worker's. */
  timeoutMs?: number;
  /** Hold what is started with `lease.env` to the lease's size, whatever the worker's `limit`, or fail if it cannot be. */
  limit?: boolean;
}

/** A BullMQ job. Its `priority` is in BullMQ's terms, where lower goes first. */
export type GpuJob<Data = unknown, Result = unknown> = Job<Data, Result> & {
  opts: { cwd?: string; timeoutMs?: number; limit?: boolean };
};

export type AddedJob<Data = unknown, Result = unknown> = GpuJob<Data, Result> & {
  /** Why it will wait, if no eligible worker had room when it was added. */
  warning: Reason | null;
};

export interface GpuQueueOptions extends Omit<QueueOptions, 'defaultJobOptions' | 'blockingConnection'> {
  defaultJobOptions?: Omit<GpuJobOptions, 'jobId'>;
  /**
   * Queue for workers on simulated cards, which take no other jobs. Real workers take none of these. Default: whether
   * `VRAMKIT_SIMULATE` is set.
   */
  simulated?: boolean;
  /** Give the workers the same. */
  margins?: Margins;
  /** Default: `process.emitWarning`, once a minute for each code. */
  onWarning?: (warning: Warning) => void;
}

type Unsupported =
  | 'autorun'
  | 'blockingConnection'
  | 'maximumRateLimitDelay'
  | 'useWorkerThreads'
  | 'workerForkOptions'
  | 'workerThreadsOptions';

export interface GpuWorkerOptions extends Omit<WorkerOptions, Unsupported>, Omit<DescribeHostOptions, 'probe'> {
  /** A pool, which stays yours to close, or the options for one. Default: the host's cards, with the VRAM margin. */
  pool?: GpuPool | PoolOptions;
  /** The most jobs at once. Default: 1. */
  concurrency?: number;
  margins?: Margins;
  /** For jobs that give none. Default: no limit. */
  timeoutMs?: number;
  /**
   * Hold what each job starts with `lease.env` to the lease's size. Where that cannot work, the worker reports errors and
   * takes no GPU job. Default: `VRAMKIT_LIMIT`.
   */
  limit?: boolean;
  /** The longest that a timed-out job which has not ended keeps its slot and its lease. Default: 600000. */
  zombieTtlMs?: number;
  /** How often the worker reports its state. It counts as offline after four missed reports. Default: 5000. */
  heartbeatMs?: number;
  /** Default: `process.emitWarning`, once a minute for each code. */
  onWarning?: (warning: Warning) => void;
}

/** A job that needs no VRAM gets a lease on no device, whose `env` hides every GPU. */
export type JobLease = Omit<Lease, 'device'> & { readonly device: Device | null };

/** `signal` is aborted when the job times out or loses its lock, or the worker is closed by force. */
export type GpuProcessor<Data = unknown, Result = unknown> = (
  job: GpuJob<Data, Result>,
  lease: JobLease,
  signal: AbortSignal,
) => Result | Promise<Result>;

/** A worker, as of its last heartbeat. */
export interface FleetWorker extends Omit<HostState, 'totalRamBytes' | 'totalCpus'> {
  /** A worker that runs an older vramkit reports neither total. */
  totalRamBytes?: number;
  totalCpus?: number;
  /** New with every start. */
  id: string;
  online: boolean;
  /** By Redis's clock, in milliseconds since 1970. */
  seenAtMs: number;
  concurrency: number;
  activeJobs: number;
  /** Jobs that timed out and may still be running. */
  parkedJobs: number;
}

export interface GpuWorkerEvents<Data = unknown, Result = unknown> {
  active: [job: GpuJob<Data, Result>];
  progress: [job: GpuJob<Data, Result>, progress: JobProgress];
  completed: [job: GpuJob<Data, Result>, result: Result];
  failed: [job: GpuJob<Data, Result>, error: Error];
  stalled: [jobId: string];
  error: [error: Error];
}
