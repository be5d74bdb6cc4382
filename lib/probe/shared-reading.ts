import { LONGEST_TIMER_MS } from '../options/duration';
import { probeTimeout } from './source';
import type { Snapshot } from './types';

// A reading that has run for this long may be stuck, and what it has collected so far is old.
const JOINABLE_MS = 1000;

interface Caller {
  resolve(snapshot: Snapshot): void;
  reject(reason: unknown): void;
}

/**
 * Lets overlapping callers share a reading. At most one runs and one is queued, so a stuck driver collects no
 * threads, children or requests, however often it is asked.
 */
export class SharedReading {
  readonly #read: (abandoned: AbortSignal) => Promise<Snapshot>;
  #running: { callers: Set<Caller>; startedAt: number; abandon: AbortController } | undefined;
  #queued = new Set<Caller>();

  constructor(read: (abandoned: AbortSignal) => Promise<Snapshot>) {
    this.#read = read;
  }

  get(fresh: boolean, timeoutMs: number, signal?: AbortSignal): Promise<Snapshot> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const running = this.#running;
      const joins = !fresh && running?.callers.size && performance.now() - running.startedAt < JOINABLE_MS;
      const callers = joins ? running.callers : this.#queued;
      const leaving =
        <T>(settle: (value: T) => void) =>
        (value: T) => {
          clearTimeout(timer);
          signal?.removeEventListener('abort', abort);
          callers.delete(caller);
          if (this.#running?.callers.size === 0) this.#running.abandon.abort();
          settle(value);
        };
      const caller: Caller = { resolve: leaving(resolve), reject: leaving(reject) };
      const abort = () => caller.reject(signal?.reason);
      // The immediate lets an answer in first, where it was the event loop that was late and not the driver.
      const timeOut = () => setImmediate(() => caller.reject(probeTimeout(timeoutMs)));
      // With no time-out, a timer is still what keeps the process alive for the answer.
      const timer = timeoutMs === Infinity ? setInterval(() => {}, LONGEST_TIMER_MS) : setTimeout(timeOut, timeoutMs);
      signal?.addEventListener('abort', abort);
      callers.add(caller);
      if (!running) void this.#serveQueued();
    });
  }

  async #serveQueued(): Promise<void> {
    while (this.#queued.size > 0) {
      const callers = this.#queued;
      const abandon = new AbortController();
      this.#queued = new Set();
      this.#running = { callers, startedAt: performance.now(), abandon };
      try {
        const snapshot = await this.#read(abandon.signal);
        this.#running = undefined;
        // Each caller may change what it gets.
        for (const caller of callers) caller.resolve(callers.size === 1 ? snapshot : structuredClone(snapshot));
      } catch (error) {
        this.#running = undefined;
        for (const caller of callers) caller.reject(error);
      }
    }
  }
}
