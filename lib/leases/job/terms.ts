import { ANSWER_MS } from '../decide/eviction';
import type { Eviction, Waiter } from '../model/entries';

/** What vramkit's own parts may add to a request. */
export interface Terms {
  /** For a job of `vramkit run`: its id. */
  jobId?: string;
  /** No lease of this process waits for this request. */
  independent?: boolean;
  /** The leases of the models whose calls wait for this request. It is refused if it needs their memory. */
  blockedIds?: string[];
  /** The caller learns the size from earlier runs, as `vram: 'auto'` does, and resizes a lease that has none yet. */
  learnsSize?: boolean;
  /** In place of the pool's. */
  backfillMs?: number;
  /** For an evictable lease: called while it is busy and a waiter that has waited long needs its room. */
  onWanted?(): void;
  /** For a command: a waiter of higher priority may have it ended, with this long between SIGTERM and SIGKILL. */
  preemption?: { graceMs: number; onPreempt(place: Arrival): void };
  /** The place in the queue that an earlier request for the same job had. */
  place?: Arrival;
}

type Arrival = Pick<Waiter, 'since' | 'serial'>;

export function evictionOf(hasOnEvict: boolean, { preemption, onWanted }: Terms): Eviction | null {
  if (preemption)
    return { when: 'outranked', answerMs: Math.min(preemption.graceMs + ANSWER_MS, Number.MAX_SAFE_INTEGER) };
  return hasOnEvict ? { when: onWanted ? 'wanted' : 'idle', answerMs: ANSWER_MS } : null;
}
