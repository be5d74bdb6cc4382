import { expect, test, vi } from 'vitest';
import { keepLock } from '../../lib/bullmq/worker/job-lock';

/** A lock of 30 s that is confirmed every 10 s, on a clock that the test moves. */
function lockWith(confirm) {
  const timers = new Set();
  let nowMs = 0;
  const after = (ms, action) => {
    const timer = { atMs: nowMs + ms, action };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  /** Jumps ahead, as a blocked event loop does. The timers that are due fire before any promise settles. */
  const jump = (ms) => {
    nowMs += ms;
    for (const timer of [...timers]) if (timer.atMs <= nowMs && timers.delete(timer)) timer.action();
    return new Promise(setImmediate);
  };
  const lock = { durationMs: 30_000, intervalMs: 10_000, confirm, onError: vi.fn(), onLost: vi.fn() };
  return { ...lock, timers, jump, stop: keepLock(lock, { after }) };
}

test('a renewal whose reply is read only after the old lock ran out still counts', async () => {
  let reply;
  const { jump, onLost } = lockWith(() => new Promise((resolve) => (reply = resolve)));
  await jump(10_000);
  await jump(25_000);
  reply(30_000);
  await jump(0);
  await jump(5000);
  expect(onLost).not.toHaveBeenCalled();
});

test('a renewal that fails is tried again, until the lock has run out', async () => {
  const { jump, onError, onLost, timers } = lockWith(() => Promise.reject(new Error('away')));
  for (let turn = 0; turn < 3; turn++) await jump(10_000);
  expect([onError.mock.calls.length, onLost.mock.calls.length]).toEqual([3, 0]);
  await jump(1000);
  expect([onLost.mock.calls.length, timers.size]).toEqual([1, 0]);
});

test('a reply that comes after the job has ended is ignored', async () => {
  const { jump, stop, onLost, timers } = lockWith(async () => 0);
  const replied = jump(10_000);
  stop();
  await replied;
  expect([onLost.mock.calls.length, timers.size]).toEqual([0, 0]);
});
