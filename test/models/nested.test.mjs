// A call that waits for more memory keeps its own model in use. None of these may wait for ever.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { cacheOn, latch } from './support/cache.mjs';

const outcome = (call) => call.then(() => 'served').catch(({ code }) => code);

test('a nested model goes ahead of a larger one that waits for the outer model to leave', async () => {
  const { cache, define, touch, statusOf, events } = await cacheOn('24G', { backfillMs: 0 });
  for (const name of ['chat', 'embed', 'idle']) define(name, '10G');
  define('large', '20G');
  await touch('idle');
  await touch('chat');
  const goOn = latch();
  const outer = cache.use('chat', () => goOn.then(() => touch('embed')));
  const large = touch('large');
  await expect.poll(() => statusOf('chat').state).toBe('draining');
  goOn.resolve();
  await Promise.all([outer, large]);
  expect(events.slice(0, 4)).toEqual(['+idle', '+chat', '-idle', '+embed']);
});

test.for([
  ['too large', '20G', {}, /"inner" .* needs 20 GiB, and does not fit beside "outer"/],
  ['too large beside a pinned one', '20G', { pinned: true }, /does not fit beside "outer"/],
  ['of unknown size', 'auto', {}, /needs a card to itself while its size is unknown.*give its vram as a size/],
])('a nested model that is %s is refused at once', async ([, vram, outer, message]) => {
  const { cache, define, touch, waiters } = await cacheOn('24G');
  define('outer', '8G', outer);
  define('inner', vram, { takes: '2G' });
  await expect(cache.use('outer', () => touch('inner'))).rejects.toMatchObject({
    code: 'NESTED_DEADLOCK',
    message: expect.stringMatching(message),
  });
  await expect(cache.use('outer', () => cache.warm('inner'))).rejects.toThrow(message);
  await waiters().toEqual([]);
});

test('a nested model that does not fit beside the outer one takes another card', async () => {
  const { cache, define, touch, hold, statusOf } = await cacheOn('2x24G', { backfillMs: 0 });
  for (const name of ['outer', 'inner', 'other']) define(name, '16G');
  const end = await hold('other');
  const call = cache.use('outer', () => touch('inner'));
  await expect.poll(() => statusOf('other').state).toBe('draining');
  await end();
  expect((await call).name).toBe('inner');
});

test('only the nested call is refused, and another that waits for the same load is served', async () => {
  const { cache, define, touch, statusOf } = await cacheOn('24G');
  for (const name of ['outer', 'inner']) define(name, '16G');
  await touch('outer');
  const goOn = latch();
  const nested = outcome(cache.use('outer', () => goOn.then(() => touch('inner'))));
  const plain = outcome(touch('inner'));
  await expect.poll(() => statusOf('inner').reason).not.toBeNull();
  goOn.resolve();
  expect(await Promise.all([nested, plain])).toEqual(['NESTED_DEADLOCK', 'served']);
});

test("of two calls that each need the other's model gone, the later is refused and the earlier served", async () => {
  const { cache, define, touch, statusOf } = await cacheOn('24G', { backfillMs: 0 });
  for (const name of 'abcd') define(name, '10G');
  for (const name of 'ab') await touch(name);
  const goOn = latch();
  const later = outcome(cache.use('b', () => goOn.then(() => touch('d'))));
  const earlier = outcome(cache.use('a', () => touch('c')));
  await expect.poll(() => statusOf('b').state).toBe('draining');
  goOn.resolve();
  expect(await Promise.all([earlier, later])).toEqual(['served', 'NESTED_DEADLOCK']);
});

test('a nested model that fits is served ahead of an earlier nested one that needs its outer model gone', async () => {
  const { cache, define, touch, statusOf, events } = await cacheOn('24G', { backfillMs: 0 });
  for (const [name, vram] of Object.entries({ a: '4G', b: '8G', c: '16G', d: '8G' })) define(name, vram);
  for (const name of 'ab') await touch(name);
  const goOn = latch();
  const calls = [cache.use('b', () => goOn.then(() => touch('d'))), cache.use('a', () => touch('c'))];
  await expect.poll(() => statusOf('b').state).toBe('draining');
  goOn.resolve();
  await Promise.all(calls);
  expect(events.filter((event) => event[0] === '+')).toEqual(['+a', '+b', '+d', '+c']);
});

test.for([
  ['16G', 'RESIZE_DEADLOCK'],
  ['12G', 'served'],
])('a model that is asked to leave for a growing one, and itself asks for %s, gets %s', async ([size, expected]) => {
  const { cache, define, touch, statusOf } = await cacheOn('24G', { backfillMs: 0 });
  for (const name of 'ab') define(name, '10G');
  for (const name of 'ab') await touch(name);
  const goOn = latch();
  const later = outcome(cache.use('b', (_, lease) => goOn.then(() => lease.resize(size))));
  const earlier = outcome(cache.use('a', (_, lease) => lease.resize('16G')));
  await expect.poll(() => statusOf('b').state).toBe('draining');
  goOn.resolve();
  expect(await Promise.all([earlier, later])).toEqual(['served', expected]);
});

test('a nested load is refused if it needs the memory of a model whose call waits for a place in the outer one', async () => {
  const { cache, define, touch, statusOf } = await cacheOn('24G');
  define('large', '20G');
  define('single', '4G', { concurrency: 1 });
  define('inner', '4G');
  await touch('single');
  const goOn = latch();
  const first = outcome(cache.use('single', () => goOn.then(() => touch('inner'))));
  const second = outcome(cache.use('large', () => touch('single')));
  await expect.poll(() => statusOf('single').waiting).toBe(1);
  goOn.resolve();
  expect(await Promise.all([first, second])).toEqual(['NESTED_DEADLOCK', 'served']);
});

test('calls that wait for each other under a concurrency are refused, and other nested calls wait their turn', async () => {
  const { cache, define, touch, hold, statusOf } = await cacheOn('24G');
  for (const name of 'ab') define(name, '4G', { concurrency: 1 });
  await expect(cache.use('a', () => touch('a'))).rejects.toThrow(/"a" .* Its concurrency is 1/);

  const end = await hold('b');
  const patient = outcome(cache.use('a', () => touch('b')));
  await expect.poll(() => statusOf('b').waiting).toBe(1);
  await end();
  expect(await patient).toBe('served');

  const goOn = latch();
  const crossed = ['ab', 'ba'].map(([outer, inner]) => outcome(cache.use(outer, () => goOn.then(() => touch(inner)))));
  goOn.resolve();
  expect(await Promise.all(crossed)).toEqual(['served', 'NESTED_DEADLOCK']);
});

test.for([2, 6, 12])('random nested calls under random limits all end, with seed %i', async (seed) => {
  let state = seed * 7919 + 13;
  const below = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  const { cache, define } = await cacheOn(
    ['2x24G', '24G'][below(2)],
    { backfillMs: below(50) },
    { pollIntervalMs: 50 },
  );
  const names = [...'abcdef'];
  for (const name of names) define(name, `${2 + below(19)}G`, { concurrency: below(3) || undefined });
  const call = (depth) =>
    cache.use(names[below(names.length)], async () => {
      await sleep(below(10));
      if (depth < 2 && below(3) === 0) await call(depth + 1);
    });
  const outcomes = new Set();
  const caller = async () => {
    for (let count = 0; count < 10; count++) outcomes.add(await outcome(call(0)));
  };
  await Promise.all(Array.from({ length: 4 }, caller));
  outcomes.delete('NESTED_DEADLOCK');
  expect([...outcomes]).toEqual(['served']);
});
