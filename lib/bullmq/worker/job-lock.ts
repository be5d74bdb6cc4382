// Keeps a running job's lock in Redis, and tells when the lock is lost. BullMQ's own renewal cannot tell us: version 5.58
// renews only within its own loop, later versions forget a run when its job starts again on the same worker, and none
// gives up on a Redis that does not answer.
import { LONGEST_TIMER_MS } from '../../options/duration';

/** After the event loop has been blocked, timers fire before replies are read. This is the time left to read them. */
const LATE_REPLY_MS = 1000;

export interface Clock {
  /** Calls `action` once, after `ms`. Returns a function that cancels the call. */
  after(ms: number, action: () => void): () => void;
}

const SYSTEM_CLOCK: Clock = {
  after(ms, action) {
    const timer = setTimeout(action, Math.min(ms, LONGEST_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
};

interface JobLock {
  /** For how long the lock holds at first. */
  durationMs: number;
  intervalMs: number;
  /** Asks Redis for how many more milliseconds the lock is ours. The answer is 0 if it is not. */
  confirm(): Promise<number>;
  onError(error: unknown): void;
  onLost(): void;
}

/** The lock is lost when Redis says so, or when it runs out before Redis answers. Returns a function that stops. */
export function keepLock(lock: JobLock, clock = SYSTEM_CLOCK): () => void {
  let stopped = false;
  let cancelCheck = () => {};
  let cancelExpiry = () => {};

  function stop(): void {
    stopped = true;
    cancelCheck();
    cancelExpiry();
  }

  function lose(): void {
    stop();
    lock.onLost();
  }

  function holdFor(leftMs: number): void {
    cancelExpiry();
    cancelExpiry = clock.after(leftMs, () => {
      cancelExpiry = clock.after(LATE_REPLY_MS, lose);
    });
    cancelCheck = clock.after(Math.min(lock.intervalMs, leftMs), check);
  }

  function check(): void {
    lock.confirm().then(
      (leftMs) => {
        if (stopped) return;
        if (leftMs > 0) holdFor(leftMs);
        else lose();
      },
      (error) => {
        if (stopped) return;
        cancelCheck = clock.after(lock.intervalMs, check);
        lock.onError(error);
      },
    );
  }

  holdFor(lock.durationMs);
  return stop;
}
