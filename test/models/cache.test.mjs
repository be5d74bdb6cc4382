import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ModelCache } from '../../dist/models/index.js';
import { cacheOn, GiB, latch } from './support/cache.mjs';

test('a model loads on first use, once however many ask, and stays warm', async () => {
  const { cache, define, events, touch, leases } = await cacheOn('24G');
  define('a', '8G');
  expect(cache.status()).toMatchObject([{ name: 'a', state: 'unloaded', leaseId: null, vramBytes: null }]);
  const models = await Promise.all(Array.from({ length: 2000 }, () => touch('a')));
  expect(new Set([...models, await touch('a')]).size).toBe(1);
  expect(events).toEqual(['+a']);
  const leaseId = await cache.use('a', (_, lease) => lease.id);
  expect(cache.status()).toEqual([
    {
      name: 'a',
      state: 'loaded',
      pinned: false,
      inUse: 0,
      waiting: 0,
      loads: 1,
      leaseId,
      vramBytes: 8 * GiB,
      devices: [0],
      reason: null,
    },
  ]);
  await leases().toEqual(['a']);
});

test("a job's error is its caller's, and the model stays", async () => {
  const { cache, define, statusOf } = await cacheOn('24G');
  define('a', '8G');
  await expect(cache.use('a', () => JSON.parse('{'))).rejects.toBeInstanceOf(SyntaxError);
  expect(statusOf('a')).toMatchObject({ state: 'loaded', inUse: 0 });
});

test('a failed load rejects all its calls and frees its lease, and the next call tries again', async () => {
  const { define, touch, pool, events } = await cacheOn('24G');
  const cause = new Error('no such file');
  let tries = 0;
  define('a', '8G', { before: () => tries++ === 0 && Promise.reject(cause) });
  for (const { reason } of await Promise.allSettled([touch('a'), touch('a')]))
    expect(reason).toMatchObject({ code: 'LOAD_FAILED', message: 'cannot load "a": no such file', cause });
  expect((await pool.status()).leases).toEqual([]);
  await touch('a');
  expect(events).toEqual(['+a']);
});

test('a load past its limit loses its lease, and what it brings later is unloaded', async () => {
  const { define, touch, pool, events } = await cacheOn('24G');
  const finish = latch();
  define('a', '8G', { loadTimeoutMs: 20, before: () => finish });
  await expect(touch('a')).rejects.toMatchObject({
    code: 'LOAD_FAILED',
    message: expect.stringContaining('not ready after 20ms'),
  });
  expect((await pool.status()).leases).toEqual([]);
  finish.resolve();
  await expect.poll(() => events).toEqual(['+a', '-a']);
});

test('a load is told to stop only when its last call has left', async () => {
  const { define, touch, statusOf, leases } = await cacheOn('24G');
  let told;
  define('a', '8G', {
    async before(signal) {
      told = signal;
      await once(signal, 'abort');
      throw signal.reason;
    },
  });
  const [first, second] = [new AbortController(), new AbortController()];
  const calls = [first, second].map(({ signal }) => touch('a', { signal }));
  await expect.poll(() => statusOf('a').state).toBe('loading');
  first.abort('gone');
  await expect(calls[0]).rejects.toBe('gone');
  expect(told.aborted).toBe(false);
  second.abort('gone too');
  await expect(calls[1]).rejects.toBe('gone too');
  await leases().toEqual([]);
});

test('a load that ignores its signal keeps its lease, and serves a later call', async () => {
  const { define, touch, statusOf, leases, events } = await cacheOn('24G');
  const [finish, leave] = [latch(), new AbortController()];
  define('a', '8G', { before: () => finish });
  const call = touch('a', { signal: leave.signal });
  await expect.poll(() => statusOf('a').state).toBe('loading');
  leave.abort('gone');
  await expect(call).rejects.toBe('gone');
  await leases().toEqual(['a']);
  const later = touch('a');
  finish.resolve();
  await later;
  expect(events).toEqual(['+a']);
});

test('a call that times out says why, and leaves the queue', async () => {
  const { define, touch, pool, waiters, statusOf } = await cacheOn('24G');
  define('a', '8G');
  await pool.acquire({ vram: '20G' });
  const leave = new AbortController();
  touch('a', { signal: leave.signal }).catch(() => {});
  await expect.poll(() => statusOf('a')).toMatchObject({ state: 'waiting', reason: expect.stringContaining('GiB') });
  const error = await touch('a', { timeoutMs: 10 }).catch((thrown) => thrown);
  expect(error.code).toBe('ACQUIRE_TIMEOUT');
  expect(error.message).toMatch(/after 10ms waiting for "a": it had no room yet \(.*GiB/);
  leave.abort();
  await waiters().toEqual([]);
});

test("the pool's time-out holds only for calls that give none", async () => {
  const { define, touch, pool } = await cacheOn('24G', {}, { acquireTimeoutMs: 50 });
  define('a', '8G');
  const blocker = await pool.acquire({ vram: '20G', timeoutMs: Infinity });
  const [plain, patient] = [touch('a'), touch('a', { timeoutMs: 60_000 })];
  await expect(plain).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
  await blocker.release();
  expect((await patient).name).toBe('a');
});

test('an urgent call takes its waiting model ahead', async () => {
  const { define, touch, pool, events, waiters } = await cacheOn('24G');
  define('a', '16G');
  define('b', '16G');
  const blocker = await pool.acquire({ vram: '20G' });
  const calls = [touch('a'), touch('b')].map((call) => call.catch(() => {}));
  await waiters().toEqual(['a', 'b']);
  const urgent = touch('b', { priority: 1 });
  await waiters().toEqual(['b', 'a']);
  await blocker.release();
  await Promise.all([urgent, calls[1]]);
  expect(events[0]).toBe('+b');
});

test('idleTtlMs counts from the last call, and spares a model that is in use or pinned', async () => {
  const { define, touch, hold, events } = await cacheOn('24G', { idleTtlMs: 50 });
  define('pinned', '4G', { pinned: true });
  define('busy', '4G');
  define('idle', '4G');
  await touch('pinned');
  const end = await hold('busy');
  await touch('idle');
  await expect.poll(() => events).toEqual(['+pinned', '+busy', '+idle', '-idle']);
  const endedAt = performance.now();
  await end();
  await expect.poll(() => events.slice(4), { interval: 1 }).toEqual(['-busy']);
  expect(performance.now() - endedAt).toBeGreaterThanOrEqual(50);
});

test('unload waits for running calls, and a call that comes meanwhile gets a new load', async () => {
  const { cache, define, touch, hold, events, statusOf } = await cacheOn('24G');
  define('a', '8G', { pinned: true });
  await cache.unload('a');
  const end = await hold('a');
  const [unloaded, later] = [cache.unload('a'), touch('a')];
  await sleep(30);
  expect(statusOf('a')).toMatchObject({ state: 'draining', inUse: 1, waiting: 1 });
  expect(events).toEqual(['+a']);
  await Promise.all([end(), unloaded, later]);
  expect(events).toEqual(['+a', '-a', '+a']);
});

test("an unload that throws frees the lease, and is the caller's error or else a warning", async () => {
  const { cache, define, touch, pool, warnings } = await cacheOn('24G');
  define('a', '16G', { takes: '1M', unload: () => Promise.reject(new Error('busy handle')) });
  await touch('a');
  await expect(cache.unload('a')).rejects.toMatchObject({ code: 'UNLOAD_FAILED' });
  expect(warnings).toEqual([]);
  await touch('a');
  await pool.acquire({ vram: '16G' });
  await expect
    .poll(() => warnings)
    .toEqual([{ code: 'UNLOAD_FAILED', message: expect.stringContaining('busy handle') }]);
});

test('close rejects waiting calls, lets running ones end, and leaves nothing', async () => {
  const { cache, define, touch, hold, events, pool } = await cacheOn('24G');
  define('a', '16G');
  define('b', '16G');
  const end = await hold('a');
  const waiting = touch('b');
  const closed = cache[Symbol.asyncDispose]();
  await expect(waiting).rejects.toMatchObject({ code: 'POOL_CLOSED' });
  await expect(touch('a')).rejects.toMatchObject({ code: 'POOL_CLOSED' });
  expect(events).toEqual(['+a']);
  await Promise.all([end(), closed, cache.close()]);
  expect(events).toEqual(['+a', '-a']);
  expect(await pool.status()).toMatchObject({ leases: [], waiting: [] });
});

test('a model whose pool is closed is unloaded', async () => {
  const { define, touch, events, pool } = await cacheOn('24G');
  define('a', '8G');
  await touch('a');
  await pool.close();
  await expect.poll(() => events).toEqual(['+a', '-a']);
  await expect(touch('a')).rejects.toMatchObject({ code: 'POOL_CLOSED' });
});

test('mistakes are named', async () => {
  const { cache, define, touch, pool } = await cacheOn('24G');
  const [load, unload] = [() => {}, () => {}];
  define('embed', '80G');
  expect(() => new ModelCache()).toThrow(/options\.pool: expected a pool/);
  expect(() => new ModelCache({ pool, idleTtl: 1 })).toThrow(/Did you mean "idleTtlMs"/);
  expect(() => define('embed', '1G')).toThrow(/defined already/);
  expect(() => define('', '1G')).toThrow(/^name: expected/);
  expect(() => cache.define('a', { vram: '1G' })).toThrow(/give either load and unload/);
  expect(() => cache.define('a', { vram: '1G', load, command: 'x' })).toThrow(/give either/);
  expect(() => cache.define('a', { vram: '1G', load })).toThrow(/definition\.unload: expected a function/);
  expect(() => cache.define('a', { load, unload })).toThrow(/definition\.vram: expected a size/);
  expect(() => cache.define('a', { vram: '1G', command: 'x', args: [] })).toThrow(/a function of the port/);
  expect(() => cache.define('a', { vram: '1G', command: 'x', args: load, health: 'ok' })).toThrow(/a path such as/);
  await expect(touch('embd\x1b')).rejects.toThrow('no model is defined as "embd\ufffd". The nearest is "embed".');
  await expect(touch('constructor')).rejects.toMatchObject({ code: 'UNKNOWN_MODEL' });
  await expect(cache.unload('a')).rejects.toMatchObject({ code: 'UNKNOWN_MODEL' });
  await expect(cache.use('embed')).rejects.toThrow(/job: expected a function/);
  await expect(touch('embed', { timeout: 1 })).rejects.toThrow(/"timeoutMs"/);
  await expect(touch('embed')).rejects.toMatchObject({ code: 'NEVER_FITS' });
});
