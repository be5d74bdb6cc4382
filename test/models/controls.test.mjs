import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { cacheOn, GiB, latch } from './support/cache.mjs';

test('concurrency limits the calls that run at once, and the others start in order', async () => {
  const { cache, define, hold, touch } = await cacheOn('24G');
  define('a', '4G', { concurrency: 2 });
  const [started, running] = [[], []];
  const call = (_, number) =>
    cache.use('a', async () => {
      started.push(number);
      running.push(cache.status()[0].inUse);
      await sleep(2);
    });
  await Promise.all(Array.from({ length: 6 }, call));
  expect(started).toEqual([0, 1, 2, 3, 4, 5]);
  expect(Math.max(...running)).toBe(2);

  await Promise.all([hold('a'), hold('a')]);
  await expect(touch('a', { timeoutMs: 10 })).rejects.toThrow('as many calls as its concurrency allows');
  await cache.warm('a');
});

test("a model's own idleTtlMs stands in for the cache's", async () => {
  const { define, touch, events } = await cacheOn('24G', { idleTtlMs: 1 });
  define('stays', '4G', { idleTtlMs: Infinity });
  define('goes', '4G');
  await touch('stays');
  await touch('goes');
  await expect.poll(() => events).toEqual(['+stays', '+goes', '-goes']);
});

test('a model gives way to a lower priority only after keepPriorityMs, which each call starts anew', async () => {
  const { define, touch, hold, pool, events } = await cacheOn('2x24G');
  define('kept', '16G', { priority: 5, devices: [0] });
  define('cold', '16G', { priority: 5, devices: [1], keepPriorityMs: 20 });
  for (const name of ['kept', 'cold']) await touch(name);
  const tryOn = (device) =>
    pool.acquire({ vram: '16G', devices: [device], timeoutMs: 0 }).catch(({ message }) => message);
  await expect.poll(() => tryOn(1)).toMatch('would be asked to leave: "cold"');
  expect(await tryOn(0)).toMatch(/"kept" .* has the higher priority 5/);

  const end = await hold('cold');
  expect(await tryOn(1)).toMatch(/"cold" .* has the higher priority 5/);
  await end();
  await pool.acquire({ vram: '16G', devices: [1] });
  expect(events).toEqual(['+kept', '+cold', '-cold']);
});

test.for(['after a call', 'while it is idle'])(
  'work that begins %s, and that busy() shows, is not evicted',
  async (when) => {
    const { cache, define, touch, pool, events } = await cacheOn('24G', { backfillMs: 0 });
    let [isBusy, asked] = [false, 0];
    define('a', '16G', { busy: async ({ name }) => ++asked && name === 'a' && isBusy });
    define('b', '16G');
    await cache.use('a', () => {
      isBusy = when === 'after a call';
    });
    if (!isBusy) await expect.poll(async () => (await pool.status()).leases[0].idle).toBe(true);
    [isBusy, asked] = [true, 0];
    const call = touch('b');
    await expect.poll(() => asked).toBeGreaterThan(2);
    expect(events).toEqual(['+a']);
    isBusy = false;
    await call;
    expect(events).toEqual(['+a', '-a', '+b']);
  },
);

test('busy() holds off idleTtlMs, and one that throws counts as idle', async () => {
  const { define, touch, events, warnings } = await cacheOn('24G', { idleTtlMs: 1 });
  const seen = [];
  const busy = () => {
    if (seen.push(events.join()) > 2) throw new Error('no answer');
    return true;
  };
  define('a', '4G', { busy });
  await touch('a');
  await expect.poll(() => events).toEqual(['+a', '-a']);
  expect(seen.slice(0, 3)).toEqual(['+a', '+a', '+a']);
  expect(warnings[0].message).toBe('busy() of "a" failed, so the model counts as idle: no answer');
});

test('with finishLoads, a load outlasts its callers, and a failure that nobody waits for is a warning', async () => {
  const { define, touch, statusOf, events, warnings } = await cacheOn('24G', { finishLoads: true });
  const goOn = latch();
  define('a', '4G', { before: (signal) => goOn.then(() => signal.throwIfAborted()) });
  define('broken', '4G', { before: () => goOn.then(() => Promise.reject(new Error('bad magic'))) });
  for (const name of ['a', 'broken']) {
    const leave = new AbortController();
    const call = touch(name, { signal: leave.signal });
    await expect.poll(() => statusOf(name).state).toBe('loading');
    leave.abort();
    await expect(call).rejects.toThrow('aborted');
  }
  goOn.resolve();
  await expect.poll(() => statusOf('a').state).toBe('loaded');
  expect(events).toEqual(['+a']);
  await expect.poll(() => warnings).toEqual([{ code: 'LOAD_FAILED', message: 'cannot load "broken": bad magic' }]);
});

test('remove frees the name at once, rejects waiting calls, and lets a running one end', async () => {
  const { cache, define, hold, touch, events } = await cacheOn('24G');
  define('a', '4G', { concurrency: 1 });
  const end = await hold('a');
  const waiting = touch('a');
  const removed = cache.remove('a');
  await expect(waiting).rejects.toMatchObject({ code: 'UNKNOWN_MODEL' });
  define('a', '8G');
  expect(await cache.use('a', (_, lease) => lease.vramBytes)).toBe(8 * GiB);
  expect(events).toEqual(['+a', '+a']);
  await Promise.all([end(), removed]);
  expect(events).toEqual(['+a', '+a', '-a']);
});

test('each load and unload is an event with its reason, whatever other listeners do', async () => {
  const { cache, define, touch, statusOf, warnings } = await cacheOn('24G');
  const heard = [];
  cache.once('load', () => Promise.reject(new Error('full disk')));
  for (const event of ['load', 'unload'])
    cache.on(event, ({ name, reason }) => heard.push(`${event} ${name} ${reason}`));
  for (const name of 'ab') define(name, '16G');
  define('brief', '1G', { idleTtlMs: 0 });
  await cache.warm('a');
  await touch('b');
  await cache.unload('b');
  await touch('brief');
  await expect.poll(() => statusOf('brief').state).toBe('unloaded');
  await touch('b');
  await cache.remove('b');
  await touch('a');
  await cache.close();
  expect(heard.join(', ')).toBe(
    'load a warm, unload a evicted, load b call, unload b requested, load brief call, unload brief idle, ' +
      'load b call, unload b removed, load a call, unload a closed',
  );
  expect(warnings).toEqual([{ code: 'LISTENER_FAILED', message: 'your listener for "load" failed: full disk' }]);
});

test("'auto' learns nothing from a warm-up or a failed call", async () => {
  const { cache, define, gpus, statusOf } = await cacheOn('24G');
  define('a', 'auto', { takes: '6G' });
  await cache.warm('a');
  await expect(cache.use('a', () => Promise.reject(new Error('bad request')))).rejects.toThrow('bad request');
  await cache.use('a', async (_, lease) => {
    const scratch = gpus.allocate('4G');
    await expect.poll(async () => (await lease.usage()).usedBytes).toBe(10 * GiB);
    scratch.free();
  });
  await expect.poll(() => statusOf('a').vramBytes).toBe(11 * GiB);
});
