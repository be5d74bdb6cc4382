import { setTimeout } from 'node:timers/promises';

/** What code that waits needs of time. A test gives its own, and need not wait. */
export interface Clock {
  /** Milliseconds by a clock that never steps, and that all processes of the host share. */
  now(): number;
  /** With `ref: false`, the wait does not keep this process alive. */
  sleep(ms: number, options?: { ref: boolean }): Promise<void>;
}

export const systemClock: Clock = {
  now: () => Number(process.hrtime.bigint()) / 1e6,
  sleep: (ms, options) => setTimeout(ms, undefined, options),
};
