import type { ChildProcess, SpawnOptions } from 'node:child_process';
import type { JobRecord } from '../history/index';
import type { Lease, LeaseEnd, LeaseRequest, SizeChoice } from '../leases/index';
import type { ProcessId, StopReason } from '../process/index';

/** A program, and the memory that it asks for. */
export interface JobSpec {
  request: LeaseRequest | undefined;
  command: string;
  args: readonly string[];
  options: SpawnOptions;
}

/** How one start of a job's command ended. */
export interface TryEnd {
  record: JobRecord;
  end: LeaseEnd;
  /** The lease's size on each card. 0 if it had none. */
  reservedBytes: number;
  /** The command's exit status, or 128 plus the number of its signal. 125 if `enforce` ended it, 124 if its time did. */
  status: number;
  /** The signal that the command died of, unless that came through us. */
  diedOf: NodeJS.Signals | null;
  /** It was told to end, so it must not be started again. */
  cancelled: boolean;
  /** Why it was first stopped, if it was. */
  stoppedFor: StopReason | undefined;
  /** The processes that the command left running. */
  leftBehind: ProcessId[];
}

/** What happens to a job, in the order of one try. A waiting job's news go to its request's `onWait`. */
export type JobEvent =
  | { kind: 'queued' }
  /** It has its lease. If it is stopped now, it still does not start. */
  | { kind: 'granted' }
  /** Its size was worked out, and not given. */
  | { kind: 'sized'; choice: SizeChoice }
  | { kind: 'starting'; lease: Lease }
  | { kind: 'started'; child: ChildProcess }
  | { kind: 'cannot-signal'; error: Error }
  /** A job that had been told to end is not queued again. */
  | { kind: 'preempted'; requeues: boolean }
  | ({ kind: 'ended' } & TryEnd)
  /** It ran out of its reservation, and is queued again with more. `retry` counts from 1. */
  | { kind: 'retrying'; retry: number; retries: number }
  /** It ran out of its reservation, and no card could give it more. */
  | { kind: 'too-large'; wantedBytes: number | null };
