import { ANSWER_MS } from '../decide/eviction';
import type { Eviction, Waiter } from '../model/entries';

/** Options of a request that only vramkit's own parts can set. */
export interface Terms {
  /** The job's id, if the request is from `vramkit run`. */
  jobId?: string;
  /** None of this process's leases depends on this request, so a drain need not let the request through. */
  independent?: boolean;
  /** The leases of the models whose calls wait for this request. It is refused if it needs their memory. */
  blockedIds?: string[];
  /**
   * The caller learns the size from earlier runs, as `vram: 'auto'` does. It will resize a lease that starts with no
   * size.
   */
  learnsSize?: boolean;
  /** Overrides the pool's `backfillMs`. */
  backfillMs?: number;
  /** Is called while an evictable lease is busy, and a request that has waited long needs its memory. */
  onWanted?(): void;
  /** Lets a request of higher priority stop this command. `graceMs` is the time from SIGTERM to SIGKILL. */
  preemption?: { graceMs: number; onPreempt(place: Arrival): void };
  /** The place in the queue that the job had before it was preempted, and that it takes again. */
  place?: Arrival;
}

type Arrival = Pick<Waiter, 'since' | 'serial'>;

export function evictionOf(hasOnEvict: boolean, { preemption, onWanted }: Terms): Eviction | null {
  if (preemption)
    return { when: 'outranked', answerMs: Math.min(preemption.graceMs + ANSWER_MS, Number.MAX_SAFE_INTEGER) };
  return hasOnEvict ? { when: onWanted ? 'wanted' : 'idle', answerMs: ANSWER_MS } : null;
}
