import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { client } from '../leases/support/host.mjs';
import { cacheOn, latch } from './support/cache.mjs';

/** Keeps a model in use without a gap, until the returned function is called. */
function steadyTraffic(cache, name, callMs = 20) {
  let goesOn = true;
  const caller = async (_, index) => {
    await sleep((index * callMs) / 3);
    while (goesOn) await cache.use(name, () => sleep(callMs));
  };
  const callers = Promise.all(Array.from({ length: 3 }, caller));
  return () => {
    goesOn = false;
    return callers;
  };
}

test('models spread over the cards, and only then is the least recently used one evicted', async () => {
  const { define, touch, events, statusOf } = await cacheOn('2x24G');
  for (const name of 'abcde') define(name, '10G');
  for (const name of 'ab') await touch(name);
  expect([...statusOf('a').devices, ...statusOf('b').devices].sort()).toEqual([0, 1]);
  for (const name of 'cdace') await touch(name);
  expect(events).toEqual(['+a', '+b', '+c', '+d', '-b', '+e']);
});

test('an idle model steps aside for another process, and comes back after it', async () => {
  const { define, touch, events, statusOf } = await cacheOn('24G');
  define('a', '16G');
  await touch('a');
  const other = client({ vram: '16G' });
  await other.says(/held/);
  expect(events).toEqual(['+a', '-a']);
  const call = touch('a');
  await expect.poll(() => statusOf('a').reason).not.toBeNull();
  other.stdin.end();
  await call;
});

test('a model in use is never unloaded, and a pinned one is not asked', async () => {
  const { define, touch, hold, events, statusOf } = await cacheOn('24G', { backfillMs: 0 });
  define('pinned', '8G', { pinned: true });
  define('a', '12G');
  define('b', '8G');
  await touch('pinned');
  const end = await hold('a');
  const call = touch('b');
  await expect.poll(() => statusOf('a').state).toBe('draining');
  await sleep(600);
  expect(events).toEqual(['+pinned', '+a']);
  await Promise.all([end(), call]);
  expect(events).toEqual(['+pinned', '+a', '-a', '+b']);
});

test('steady traffic starves neither another model nor another process', async () => {
  const { cache, define, touch, statusOf } = await cacheOn('24G', { backfillMs: 50 });
  define('a', '16G');
  define('b', '16G');
  await touch('a');
  const stop = steadyTraffic(cache, 'a');
  await sleep(30);
  await touch('b');
  await expect.poll(() => statusOf('a').state).toBe('loaded');
  const other = client({ vram: '16G' }, { pool: { backfillMs: 50 } });
  await other.says(/held/);
  other.stdin.end();
  await stop();
});

test('a model that needs the room of two busy ones gets it', async () => {
  const { cache, define, touch } = await cacheOn('24G', { backfillMs: 50 });
  define('quick', '10G');
  define('slow', '10G');
  define('large', '20G');
  await Promise.all([touch('quick'), touch('slow')]);
  const stops = [steadyTraffic(cache, 'quick', 10), steadyTraffic(cache, 'slow', 900)];
  await sleep(30);
  expect((await touch('large')).name).toBe('large');
  await Promise.all(stops.map((stop) => stop()));
});

test('calls that alternate between two models are served in batches', async () => {
  const { cache, define, events } = await cacheOn('24G');
  for (const name of 'ab') define(name, '16G');
  const served = [];
  await Promise.all([...'ab'.repeat(50)].map((name) => cache.use(name, () => sleep(2).then(() => served.push(name)))));
  expect(served.join('')).toBe('a'.repeat(50) + 'b'.repeat(50));
  expect(events).toEqual(['+a', '-a', '+b']);
});

test('two clients that each keep calling their model do not swap for each call', async () => {
  const { cache, define } = await cacheOn('24G');
  for (const name of 'ab') define(name, '16G', { before: () => sleep(20) });
  await Promise.all(
    [...'ab'].map(async (name) => {
      for (let count = 0; count < 100; count++) await cache.use(name, () => sleep(1));
    }),
  );
  for (const { loads } of cache.status()) expect(loads).toBeLessThan(10);
});

test('a draining model takes calls again, with no new load, once the waiter has gone', async () => {
  const { define, touch, hold, events, statusOf } = await cacheOn('24G', { backfillMs: 0 });
  for (const name of 'ab') define(name, '16G');
  await hold('a');
  const leave = new AbortController();
  touch('b', { signal: leave.signal }).catch(() => {});
  await expect.poll(() => statusOf('a').state).toBe('draining');
  const heldBack = touch('a');
  expect(statusOf('a').waiting).toBe(1);
  leave.abort();
  await heldBack;
  expect(events).toEqual(['+a']);
});

test('a call from within a draining model is not held back', async () => {
  const { cache, define, touch, statusOf, events } = await cacheOn('24G', { backfillMs: 0 });
  for (const name of 'ab') define(name, '16G');
  const goOn = latch();
  const outer = cache.use('a', () => goOn.then(() => touch('a')));
  const other = touch('b');
  await expect.poll(() => statusOf('a').state).toBe('draining');
  goOn.resolve();
  await Promise.all([outer, other]);
  expect(events).toEqual(['+a', '-a', '+b']);
});

test('a call from within a draining model may load another, ahead of the waiter', async () => {
  const { cache, define, touch, statusOf } = await cacheOn('24G', { backfillMs: 0 });
  define('a', '16G');
  define('b', '16G');
  define('small', '2G');
  const goOn = latch();
  const outer = cache.use('a', () => goOn.then(() => touch('small')));
  const other = touch('b');
  await expect.poll(() => statusOf('a').state).toBe('draining');
  goOn.resolve();
  expect((await Promise.all([outer, other])).map(({ name }) => name)).toEqual(['small', 'b']);
});
