import { Alarm } from './alarm';
import { RETURN_MS } from './entries';

const STAGGER_MS = 250;
const RETURN_POLL_MS = 50;

/** Decides when a pool with waiters looks for room next. Looks never overlap. */
export class Pace {
  /** The place in the queue of the pool's best waiter. */
  position = 1;
  readonly #look: () => Promise<void>;
  readonly #pollIntervalMs: number;
  readonly #alarm = new Alarm(() => this.now());
  #started = false;
  #looking = false;
  #wanted = false;
  #wokenAt = -Infinity;

  constructor(look: () => Promise<void>, pollIntervalMs: number) {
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
    if (called || this.position <= 1) this.now();
    else this.#alarm.ringWithin(STAGGER_MS * (this.position - 1));
  }

  /** Nobody waits any more. */
  stop(): void {
    this.#started = false;
    this.#wanted = false;
    this.#alarm.cancel();
    this.position = 1;
  }

  async #lookWhileWanted(): Promise<void> {
    while (this.#wanted) {
      this.#wanted = false;
      this.#alarm.cancel();
      await this.#look();
    }
    this.#looking = false;
    if (!this.#started) return;
    // The memory of a job that has just ended comes back without any event. The first watches for all.
    const soon = this.position <= 1 && performance.now() - this.#wokenAt < RETURN_MS;
    this.#alarm.ringWithin(Math.min(this.#pollIntervalMs, soon ? RETURN_POLL_MS : Infinity));
  }
}
