import { setTimeout } from 'node:timers/promises';
import { abortable } from '../abortable';

/** Waits until `performance.now()` reaches `dueMs`, or `signal` aborts. Timers and I/O get a turn even if it is past. */
export async function pauseUntil(dueMs: number, signal: AbortSignal): Promise<void> {
  do {
    await setTimeout(Math.max(0, Math.ceil(dueMs - performance.now())), undefined, { signal }).catch(() => {});
  } while (performance.now() < dueMs && !signal.aborted);
}

/** Runs `work` with a signal that aborts with `signal` or after `timeoutMs`, and rejects then even if `work` goes on. */
export async function withDeadline<T>(
  timeoutMs: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const deadline = new AbortController();
  const stop = () => deadline.abort(signal.reason);
  const timer = globalThis.setTimeout(() => deadline.abort(new DOMException('timed out', 'TimeoutError')), timeoutMs);
  signal.addEventListener('abort', stop);
  try {
    return await abortable(work(deadline.signal), deadline.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', stop);
  }
}

/** Runs `work` every `intervalMs` until `signal` aborts. A turn that is missed because `work` was slow is left out. */
export async function repeat(intervalMs: number, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  const startMs = performance.now();
  while (!signal.aborted) {
    await pauseUntil(startMs + intervalMs * (1 + Math.floor((performance.now() - startMs) / intervalMs)), signal);
    if (!signal.aborted) await work();
  }
}
