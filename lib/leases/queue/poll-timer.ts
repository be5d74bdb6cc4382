import { FRONT_RANK } from '../ledger/ledger';
import { Deadline } from './deadline';

const STAGGER_MS = 250;
const RETURN_POLL_MS = 50;
/** A holder may free its memory a moment after it releases, and that makes no event. */
const AFTER_WAKE_MS = 2000;
const LONGEST_POLL_MS = 60_000;
const RETRY_MS = 1000;

/** What a look has found, as far as it bears on when the next is due. */
export type Outlook = 'steady' | 'memory-returning' | 'asking' | 'failed';

/** Decides when a pool with waiters looks for room next. Looks never overlap. */
export class PollTimer {
  /** As in `QueuePlace`. */
  rank = 1;
  readonly #look: () => Promise<Outlook>;
  readonly #pollIntervalMs: number;
  readonly #next = new Deadline(() => this.now());
  #started = false;
  #looking = false;
  #wanted = false;
  #wokenAt = -Infinity;

  constructor(look: () => Promise<Outlook>, pollIntervalMs: number) {
    this.#look = look;
    this.#pollIntervalMs = pollIntervalMs;
  }

  /** Looks as soon as the caller's own code has run, or the look in progress has ended. */
  now(): void {
    this.#started = true;
    this.#wanted = true;
    if (this.#looking) return;
    this.#looking = true;
    queueMicrotask(() => void this.#lookWhileWanted());
  }

  /**
   * Something has changed. The first in the queue looks at once, and calls on whoever it finds room for. The others
   * follow one by one, in case it could not: a long queue that all looked at once would crowd out the jobs.
   */
  wake(called: boolean): void {
    this.#wokenAt = performance.now();
    if (called || this.rank <= 1) this.now();
    else this.#next.setWithin(STAGGER_MS * (this.rank - 1));
  }

  /** Nobody waits any more. */
  stop(): void {
    this.#started = false;
    this.#wanted = false;
    this.#next.cancel();
    this.rank = 1;
  }

  async #lookWhileWanted(): Promise<void> {
    let outlook: Outlook = 'steady';
    while (this.#wanted) {
      this.#wanted = false;
      this.#next.cancel();
      outlook = await this.#look();
    }
    this.#looking = false;
    if (this.#started) this.#next.setWithin(this.#pauseMs(outlook));
  }

  #pauseMs(outlook: Outlook): number {
    const pollMs = this.#pollIntervalMs;
    if (outlook === 'failed') return Math.min(pollMs, RETRY_MS);
    const expectsMemory = outlook === 'memory-returning' || performance.now() - this.#wokenAt < AFTER_WAKE_MS;
    // A holder that does not answer makes no event.
    if (outlook === 'asking') return Math.min(pollMs, expectsMemory ? RETURN_POLL_MS : RETRY_MS);
    // Those behind the front are called on. They poll only in case all those ahead see the host otherwise.
    if (this.rank > FRONT_RANK) return Math.max(pollMs, Math.min(pollMs * this.rank, LONGEST_POLL_MS));
    return this.rank <= 1 && expectsMemory ? Math.min(pollMs, RETURN_POLL_MS) : pollMs;
  }
}
