import { REFUSED } from '../load/failure';
import type { Metrics } from './metrics-page';
import type { Recorder } from './recorder';

/** Follows what a server's answers and metrics tell of it: restarts, which reset a leak, and out-of-memory errors. */
export class ServerWatch {
  #last: Metrics;
  #lastPageMs = 0;
  #lastAnswerMs = 0;
  #down = false;
  #ooms = 0;
  #current: boolean;

  constructor(
    private readonly recorder: Recorder,
    first: Metrics = { residentBytes: null, startedAtSeconds: null, ooms: null },
  ) {
    this.#last = first;
    this.#current = first.ooms !== null;
  }

  /** The counter's rise. Null while it is 0 and the latest look at it failed: there may have been some since. */
  get ooms(): number | null {
    return this.#ooms > 0 || this.#current ? this.#ooms : null;
  }

  /** `cause` is null for a request that passed. */
  answered(cause: string | null): void {
    if (cause === REFUSED && !this.#down) this.recorder.restart(this.#lastAnswerMs, 'it refused a connection');
    if (cause === REFUSED || cause === null) this.#down = cause === REFUSED;
    if (cause === null) this.#lastAnswerMs = this.recorder.nowMs;
  }

  /** `now` is null when the page could not be read. */
  scraped(now: Metrics | null): void {
    this.#current = now !== null && now.ooms !== null;
    if (!now) return;
    const before = this.#last;
    // Some clients derive the start time anew for each page, and it then wavers by a second.
    const reborn = Math.abs((now.startedAtSeconds ?? Number.NaN) - (before.startedAtSeconds ?? Number.NaN)) > 1;
    const reset = now.ooms !== null && now.ooms < (before.ooms ?? 0);
    if (reborn || reset)
      this.recorder.restart(this.#lastPageMs, reborn ? 'its start time changed' : 'its counter fell');
    const base = reborn || reset ? 0 : (before.ooms ?? 0);
    this.#ooms += (now.ooms ?? base) - base;
    this.#last = { ...now, ooms: now.ooms ?? base, startedAtSeconds: now.startedAtSeconds ?? before.startedAtSeconds };
    this.#lastPageMs = this.recorder.nowMs;
  }
}
