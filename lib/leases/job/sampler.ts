import type { HostState } from '../decide/state';
import { type Host, readHost } from '../host-state';
import { Publisher } from './publisher';

const FIRST_PAUSE_MS = { release: 5, job: 50 };
/**
 * The longest time between readings: while some job's usage is being followed, and while leases only need their usage
 * reported to other PID namespaces.
 */
const LONGEST_PAUSE_MS = { following: 250, reporting: 1000 };
/** How long we keep reading after a release, because an allocator may free its memory a moment later. */
const AFTER_RELEASE_MS = 1500;
/**
 * The largest fraction of the time that readings may take, since nvidia-smi is slow. We still read at least every 2 s.
 */
const MOST_TIME_SHARE = 0.1;
const SLOWEST_PAUSE_MS = 2000;

export interface SampleListener {
  onState(state: HostState): void;
  onFailure(error: unknown): void;
}

/**
 * Reads the host periodically for all of a pool's leases at once. Its timer keeps the process alive only for the first
 * reading after a release, since no other process can find out that the released memory has been freed.
 */
export class Sampler {
  readonly #host: Host;
  readonly #publisher: Publisher;
  readonly #reporting = new Set<SampleListener>();
  readonly #following = new Set<SampleListener>();
  #run: { stop: AbortController; release(): void; timer?: NodeJS.Timeout; dueAt: number } | undefined;
  #pauseMs = FIRST_PAUSE_MS.job;
  #releasedAt = -Infinity;
  #hasReadSinceRelease = true;

  constructor(host: Host) {
    this.#host = host;
    this.#publisher = new Publisher(host);
  }

  /**
   * Keeps a lease's usage in the ledger up to date, for other PID namespaces. Unlike with `follow`, the listener is not
   * called.
   */
  report(listener: SampleListener): void {
    this.#reporting.add(listener);
    this.#sampleWithin(LONGEST_PAUSE_MS.reporting);
  }

  follow(listener: SampleListener): void {
    if (this.#following.has(listener)) return;
    this.#following.add(listener);
    this.#pauseMs = FIRST_PAUSE_MS.job;
    this.#sampleWithin(this.#pauseMs);
  }

  /**
   * Stops sampling for a lease. With `watchesForFree`, readings go on for a moment, to see whether the lease's memory is
   * freed.
   */
  delete(listener: SampleListener, watchesForFree: boolean): void {
    this.#reporting.delete(listener);
    this.#following.delete(listener);
    if (watchesForFree) {
      this.#releasedAt = performance.now();
      this.#hasReadSinceRelease = false;
      this.#pauseMs = FIRST_PAUSE_MS.release;
      this.#sampleWithin(this.#pauseMs);
    } else if (this.#longestPauseMs === undefined) this.#stop();
  }

  /** Publishes the results of a reading to the ledger. The pool calls this for its other readings too. */
  note(state: HostState): void {
    try {
      this.#publisher.note(state);
    } catch {} // Other processes only keep too much memory free, and the next reading tries again.
  }

  /** The longest that we may wait before the next reading. Undefined if no more readings are needed. */
  get #longestPauseMs(): number | undefined {
    if (this.#following.size > 0 || performance.now() - this.#releasedAt < AFTER_RELEASE_MS)
      return LONGEST_PAUSE_MS.following;
    return this.#reporting.size > 0 ? LONGEST_PAUSE_MS.reporting : undefined;
  }

  #stop(): void {
    clearTimeout(this.#run?.timer);
    this.#run?.stop.abort();
    this.#run?.release();
    this.#run = undefined;
  }

  #sampleWithin(pauseMs: number): void {
    this.#run ??= { stop: new AbortController(), release: this.#host.ledger.retain(), dueAt: Infinity };
    const run = this.#run;
    if (run.dueAt > performance.now() + pauseMs) {
      run.dueAt = performance.now() + pauseMs;
      clearTimeout(run.timer);
      run.timer = setTimeout(() => void this.#sample(run.stop.signal), pauseMs).unref();
    }
    if (!this.#hasReadSinceRelease) run.timer?.ref();
  }

  async #sample(signal: AbortSignal): Promise<void> {
    const startedAt = performance.now();
    this.#hasReadSinceRelease = true;
    const result = await readHost(this.#host, { waiters: false, signal }).then(
      (state) => ({ state }),
      (error: unknown) => ({ error }),
    );
    if (signal.aborted || !this.#run) return;
    this.#run.dueAt = Infinity;
    const longestMs = this.#longestPauseMs;
    if (longestMs === undefined) this.#stop();
    else {
      this.#pauseMs = Math.min(2 * this.#pauseMs, longestMs);
      this.#sampleWithin(
        Math.max(this.#pauseMs, Math.min((performance.now() - startedAt) / MOST_TIME_SHARE, SLOWEST_PAUSE_MS)),
      );
    }
    if ('state' in result) this.note(result.state);
    for (const listener of [...this.#following]) {
      if ('state' in result) listener.onState(result.state);
      else listener.onFailure(result.error);
    }
  }
}
