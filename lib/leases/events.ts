import type { ErrorCode } from '../errors';
import type { JobRecord } from '../history/index';
import type { Device } from '../probe/types';
import type { LeaseEnd, Standing } from './types';

interface RequestEvent {
  label: string | null;
  /** Null while the request has no size. */
  vramBytes: number | null;
}

/** For a program, its outcome in the history. For `pool.use`, `succeeded` or `failed`. For `acquire`, `released`. */
export type ReleaseOutcome = JobRecord['outcome'] | 'released';

/** A request has `wait` at most once, and then either `refuse`, or `grant` and `release`. */
export interface PoolEvents {
  wait: [event: RequestEvent & Standing];
  grant: [event: RequestEvent & { waitedMs: number; leaseId: string; devices: Device[] }];
  /** `code` is null unless `error` is vramkit's own, as an abort's reason is not. */
  refuse: [event: RequestEvent & { waitedMs: number; error: unknown; code: ErrorCode | null }];
  release: [event: RequestEvent & LeaseEnd & { leaseId: string; outcome: ReleaseOutcome }];
}
