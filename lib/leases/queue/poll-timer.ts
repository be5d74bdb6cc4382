import { FRONT_RANK } from '../ledger/ledger';
import { Deadline } from './deadline';

const STAGGER_MS = 250;
const RETURN_POLL_MS = 50;
/**
 * We poll quickly for this long after being woken, because a holder may free its memory just after it releases its
 * lease, and no event announces that.
 */
const AFTER_WAKE_MS = 2000;
const LONGEST_POLL_MS = 60_000;
const RETRY_MS = 1000;

/** What a round has found, as far as it affects when the next round should run. */
export type LookResult = 'steady' | 'memory-returning' | 'asking' | 'failed';

/** Decides when a pool that has waiting requests next looks for room. Two looks never overlap. */
export class PollTimer {
  /** The pool's best place in the queue, as in `QueuePlace`. */
  rank = 1;
  readonly #look: () => Promise<LookResult>;
  readonly #pollIntervalMs: number;
  readonly #next = new Deadline(() => this.now());
  #started = false;
  #looking = false;
  #wanted = false;
  #wokenAt = -Infinity;

  constructor(look: () => Promise<LookResult>, pollIntervalMs: number) {
    this.#look = look;
    this.#pollIntervalMs = pollIntervalMs;
  }

  /** Looks for room as soon as the caller's synchronous code has finished, or after the look that is in progress. */
  now(): void {
    this.#started = true;
    this.#wanted = true;
    if (this.#looking) return;
    this.#looking = true;
    queueMicrotask(() => void this.#lookWhileWanted());
  }

  /**
   * Reacts to a change in the ledger. The first pool in the queue looks at once, and wakes any pool whose request now
   * fits. The other pools look one after another, in case the first could not, because a long queue that all looked at
   * once would take CPU time from the jobs.
   */
  wake(called: boolean): void {
    this.#wokenAt = performance.now();
    if (called || this.rank <= 1) this.now();
    else this.#next.setWithin(STAGGER_MS * (this.rank - 1));
  }

  /** Stops polling, because the pool has no more waiting requests. */
  stop(): void {
    this.#started = false;
    this.#wanted = false;
    this.#next.cancel();
    this.rank = 1;
  }

  async #lookWhileWanted(): Promise<void> {
    let result: LookResult = 'steady';
    while (this.#wanted) {
      this.#wanted = false;
      this.#next.cancel();
      result = await this.#look();
    }
    this.#looking = false;
    if (this.#started) this.#next.setWithin(this.#pauseMs(result));
  }

  #pauseMs(result: LookResult): number {
    const pollMs = this.#pollIntervalMs;
    if (result === 'failed') return Math.min(pollMs, RETRY_MS);
    const expectsMemory = result === 'memory-returning' || performance.now() - this.#wokenAt < AFTER_WAKE_MS;
    // We have asked a lease to leave. If its holder does not answer, no event tells us so, and we have to poll.
    if (result === 'asking') return Math.min(pollMs, expectsMemory ? RETURN_POLL_MS : RETRY_MS);
    // Pools further back are woken by those at the front. They poll slowly, in case those pools see the host
    // differently.
    if (this.rank > FRONT_RANK) return Math.max(pollMs, Math.min(pollMs * this.rank, LONGEST_POLL_MS));
    return this.rank <= 1 && expectsMemory ? Math.min(pollMs, RETURN_POLL_MS) : pollMs;
  }
}
