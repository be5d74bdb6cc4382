import type { ErrorCode } from '../errors';
import type { JobRecord } from '../history/index';
import type { Device } from '../probe/types';
import type { LeaseEnd, Standing } from './types';

interface RequestEvent {
  label: string | null;
  /** Null while the request has no size. */
  vramBytes: number | null;
}

/**
 * How a lease ended. For a program, it is the outcome in the history. For `pool.use`, it is `succeeded` or `failed`,
 * and for `acquire` it is `released`.
 */
export type ReleaseOutcome = JobRecord['outcome'] | 'released';

/** Each request emits `wait` at most once. It then emits either `refuse`, or `grant` and later `release`. */
export interface PoolEvents {
  wait: [event: RequestEvent & Standing];
  grant: [event: RequestEvent & { waitedMs: number; leaseId: string; devices: Device[] }];
  /** `code` is null if `error` is not a `VramkitError`, as when it is the reason of an abort. */
  refuse: [event: RequestEvent & { waitedMs: number; error: unknown; code: ErrorCode | null }];
  release: [event: RequestEvent & LeaseEnd & { leaseId: string; outcome: ReleaseOutcome }];
}
