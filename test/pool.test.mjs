import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { GpuPool } from '../dist/index.js';
import { admits, card, fakeProbe, GiB, poolOf, waiting } from './leases/support/cards.mjs';
import { host } from './leases/support/host.mjs';
import { node } from './support/children.mjs';

const NO_POLL = { pollIntervalMs: 2 ** 31 - 1 };
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

beforeEach(() => void vi.stubEnv('CUDA_VISIBLE_DEVICES', undefined));
afterEach(() => void vi.unstubAllEnvs());

describe('admission', () => {
  test('equal is enough, after the margin and what is reserved', async () => {
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { usedGiB: 4 })), margin: '2G' });
    await pool.acquire({ vram: '10G' });
    expect(await admits(pool, { vram: 8 * GiB + 1 })).toBe(false);
    expect(await admits(pool, { vram: '8G' })).toBe(true);
  });

  test('a request with no size needs and reserves minFree', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), minFree: '10G', workersPerDevice: 5 });
    await Promise.all([pool.acquire(), pool.acquire()]);
    expect(await admits(pool, {})).toBe(false);
    expect(await admits(pool, { vram: '4G' })).toBe(true);
  });

  test('a request with no size has the card to itself, whoever came first', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    await pool.use({}, async () => expect(await admits(pool, { vram: '1G' })).toBe(false));
    await pool.use({ vram: '1G' }, async () => expect(await admits(pool, {})).toBe(false));
    await pool.use({ vram: 0 }, async () => expect(await admits(pool, { vram: '24G' })).toBe(true));
  });

  test('the smallest workersPerDevice among the holders and the newcomer counts', async () => {
    const probe = fakeProbe(24);
    const [strict, loose] = [await poolOf({ probe, workersPerDevice: 2 }), await poolOf({ probe })];
    const first = await strict.acquire({ vram: '1G' });
    await loose.acquire({ vram: '1G' });
    expect(await admits(loose, { vram: '1G' })).toBe(false);
    await first.release();
    await loose.acquire({ vram: '1G' });
    expect([await admits(loose, { vram: '1G' }), await admits(strict, { vram: '1G' })]).toEqual([true, false]);
  });

  test('maxWorkers counts one pool, and a waiter that it stops drains nothing', async () => {
    const probe = fakeProbe(24);
    const pool = await poolOf({ probe, maxWorkers: 1, backfillMs: 0 });
    await pool.acquire({ vram: '8G' });
    const { heard } = await waiting(pool, { vram: '20G' });
    expect(heard).toMatchObject([{ code: 'max-workers' }]);
    expect(await admits(await poolOf({ probe }), { vram: '8G' })).toBe(true);
  });

  test('a sized request takes the tightest fit, and one with no size the freest', async () => {
    const pool = await poolOf({ probe: fakeProbe(16, 48, 8, 24) });
    const indexFor = (request) => pool.use(request, (lease) => lease.device.index);
    expect([await indexFor({ vram: '10G' }), await indexFor({ vram: '8G' }), await indexFor({})]).toEqual([0, 2, 1]);
    expect(await indexFor({ vram: '8G', devices: [1, 'GPU-33'] })).toBe(3);
  });

  test('several cards come all at once or not at all', async () => {
    const pool = await poolOf({ probe: fakeProbe(24, 24), ...NO_POLL });
    const first = await pool.acquire({ vram: '20G' });
    const { granted } = await waiting(pool, { vram: '10G', gpus: 2 });
    expect((await pool.status()).leases).toHaveLength(1);
    await first.release();
    expect((await granted).env.CUDA_VISIBLE_DEVICES).toBe('GPU-00aa,GPU-11aa');
  });

  test('a card whose memory is unknown admits nobody', async () => {
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { memory: null })) });
    expect((await failure(pool.acquire({ timeoutMs: 0 }))).message).toContain('GPU 0 does not report its memory');
  });

  test.for([
    [{ vram: '25G' }, {}, 'no device is that large'],
    [{ vram: '24G' }, { margin: '1G' }, 'a margin of 1 GiB'],
    [{ gpus: 3 }, {}, 'only 2 devices'],
    [{ vram: '10G', gpus: 2 }, {}, 'only 1 device'],
  ])('%j never fits', async ([request, options, words]) => {
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { usedGiB: 3 }), 8), ...options });
    const { code, message } = await failure(pool.acquire(request));
    expect(code).toBe('NEVER_FITS');
    for (const part of [words, 'GPU 0: 21 GiB free of 24 GiB', 'GPU 1: 8 GiB free']) expect(message).toContain(part);
  });

  test("the driver's reserve is no part of what can fit", async () => {
    const memory = { totalBytes: 24 * GiB, usedBytes: 0, freeBytes: 23.5 * GiB, reservedBytes: 0.5 * GiB };
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { memory })) });
    expect((await failure(pool.acquire({ vram: '24G' }))).code).toBe('NEVER_FITS');
    expect(await admits(pool, { vram: '23.5G' })).toBe(true);
  });
});

describe('waiting', () => {
  test('higher priority goes first, then arrival, and onWait hears each change once', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), ...NO_POLL });
    const holder = await pool.acquire();
    const order = [];
    const waiters = [];
    for (const [label, priority] of [
      ['a', 0],
      ['b', 0],
      ['c', 5],
      ['d', -1],
    ]) {
      const waiter = await waiting(pool, { label, priority });
      waiters.push({ ...waiter, done: waiter.granted.then((lease) => order.push(label) && lease.release()) });
    }
    await holder.release();
    await Promise.all(waiters.map(({ done }) => done));
    expect(order).toEqual(['c', 'a', 'b', 'd']);
    expect(waiters[1].heard.map(({ position }) => position)).toEqual([2, 3, 2, 1]);
  });

  test("an outsider's memory is noticed by the poll", async () => {
    const probe = fakeProbe(card(0, 24, { usedGiB: 20 }));
    const { granted, heard } = await waiting(await poolOf({ probe, pollIntervalMs: 5 }), { vram: '8G' });
    expect(heard).toEqual([{ position: 1, code: 'no-room', reason: 'needs 8 GiB: GPU 0 has 4 GiB available' }]);
    probe.setUsed(0, 0);
    expect((await granted).device.memory.freeBytes).toBe(24 * GiB);
  });

  test('a failing probe warns once, grants nothing on an old reading, and is tried again', async () => {
    const probe = fakeProbe(24);
    const pool = await poolOf({ probe, pollIntervalMs: 5 });
    probe.failure = new Error('the bus is on fire');
    expect(await failure(pool.acquire({ timeoutMs: 30 }))).toMatchObject({
      code: 'ACQUIRE_TIMEOUT',
      cause: probe.failure,
    });
    const granted = pool.acquire();
    await expect.poll(() => probe.readings).toBeGreaterThan(10);
    expect(pool.warnings).toMatchObject([{ code: 'PROBE_FAILED', message: expect.stringContaining('on fire') }]);
    probe.failure = undefined;
    expect((await granted).device.index).toBe(0);
  });

  test('a probe that never answers holds up neither the time-out nor the next request', async () => {
    const probe = fakeProbe(24);
    const pool = await poolOf({ probe });
    vi.spyOn(probe, 'snapshot').mockReturnValueOnce(new Promise(() => {}));
    expect((await failure(pool.acquire({ timeoutMs: 20 }))).message).toContain('No reading');
    expect(await admits(pool, {})).toBe(true);
  });

  test('a time-out shows the place, the free memory and who holds what', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), acquireTimeoutMs: 0 });
    await pool.acquire({ vram: '20G', label: 'trainer\x1b[2J' });
    await waiting(pool, { vram: '9G', timeoutMs: Infinity });
    const { code, message } = await failure(pool.acquire({ vram: '8G' }));
    expect(code).toBe('ACQUIRE_TIMEOUT');
    expect(message).toMatch(
      /number 2 in the queue.*GPU 0 has 4 GiB available.*24 GiB free.*"trainer\ufffd\[2J".*has held 20 GiB/s,
    );
  });

  test("an abort rejects with the signal's reason, and a throwing onWait with its error", async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    await pool.acquire();
    const controller = new AbortController();
    const { granted } = await waiting(pool, { signal: controller.signal });
    controller.abort('enough');
    await expect(granted).rejects.toBe('enough');
    await expect(pool.acquire({ signal: controller.signal })).rejects.toBe('enough');
    await expect(pool.acquire({ onWait: () => JSON.parse('{') })).rejects.toBeInstanceOf(SyntaxError);
    expect((await pool.status()).waiting).toEqual([]);
  });

  test('close rejects the waiters and releases the leases', async () => {
    const probe = fakeProbe(24);
    const pool = await poolOf({ probe });
    const lease = await pool.acquire();
    const { granted } = await waiting(pool, {});
    await pool.close();
    for (const promise of [granted, pool.acquire()]) expect((await failure(promise)).code).toBe('POOL_CLOSED');
    expect((await failure(lease.attach(process.pid))).code).toBe('LEASE_RELEASED');
    expect(await admits(await poolOf({ probe }), {})).toBe(true);
  });

  test('a pool without waiters measures nothing, and a lease keeps no process alive', async () => {
    const { gpus } = await host();
    const { stdout, status } = await node(`
      require('vramkit').GpuPool.create({ pollIntervalMs: 1 }).then(async (pool) => {
        await pool.acquire();
        console.log('held');
      });`).ended;
    expect({ stdout, status }).toEqual({ stdout: 'held\n', status: 0 });
    await (await poolOf({ pollIntervalMs: 1 })).acquire();
    const calls = gpus.counters();
    await node('0').ended;
    expect(gpus.counters()).toEqual(calls);
  });
});

describe('a lease', () => {
  test('is released once, by use, by dispose or by hand', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    await expect(pool.use({}, () => Promise.reject('thrown'))).rejects.toBe('thrown');
    const first = await pool.acquire({ timeoutMs: 0 });
    await first[Symbol.asyncDispose]();
    await pool.acquire({ timeoutMs: 0 });
    await first.release();
    expect(await admits(pool, {})).toBe(false);
  });

  test('names cards by UUID, or by index where asked or where there is none', async () => {
    const envOf = async (options) => (await (await poolOf(options)).acquire({ devices: [1] })).env;
    const byIndex = { CUDA_VISIBLE_DEVICES: '1', CUDA_DEVICE_ORDER: 'PCI_BUS_ID', VRAMKIT_LEASE: expect.any(String) };
    expect(await envOf({ probe: fakeProbe(8, 8), indices: true })).toEqual(byIndex);
    expect(await envOf({ probe: fakeProbe(8, card(1, 8, { uuid: null })) })).toEqual(byIndex);
    expect(await envOf({ probe: fakeProbe(8, 8), threadsPerWorker: 3 })).toMatchObject({
      CUDA_VISIBLE_DEVICES: 'GPU-11aa',
      OMP_NUM_THREADS: '3',
      MKL_NUM_THREADS: '3',
    });
  });

  test('spawn passes arguments as text, adds its environment, and releases at the exit', async () => {
    const { pool, leases } = await host();
    const show =
      'console.log(JSON.stringify([process.argv[1], process.env.CUDA_VISIBLE_DEVICES, process.env.OWN])); process.stdin.resume()';
    const child = await pool.spawn({ label: 'job' }, process.execPath, ['-e', show, '$(x) & "y"'], {
      env: { ...process.env, OWN: '1' },
    });
    await leases().toEqual(['job']);
    child.stdin.end();
    const [output] = await Promise.all([text(child.stdout), once(child, 'exit')]);
    expect(JSON.parse(output)).toEqual(['$(x) & "y"', pool.devices[0].uuid, '1']);
    expect((await pool.status()).leases).toEqual([]);
    expect(process.listenerCount('SIGHUP')).toBe(0);
  });

  test('a command that cannot start leaves no lease', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    expect(await failure(pool.spawn({}, './no-such-program'))).toMatchObject({
      code: 'SPAWN_FAILED',
      cause: { code: 'ENOENT' },
    });
    expect(await admits(pool, {})).toBe(true);
  });
});

test.for([
  [() => GpuPool.create({ margn: '1G' }), 'Did you mean "margin"?'],
  [() => GpuPool.create({ maxWorkers: 0 }), 'options.maxWorkers'],
  [(pool) => pool.acquire({ vram: 8 }), 'request.vram'],
  [(pool) => pool.acquire({ timeoutMs: Number.NaN }), 'request.timeoutMs'],
  [(pool) => pool.acquire({ label: 'x'.repeat(201) }), 'at most 200'],
  [(pool) => pool.use({}), 'job'],
  [(pool) => pool.spawn({}, 'true', 'a b'), 'args'],
  [(pool) => pool.use({}, (lease) => lease.attach(undefined)), 'pid'],
  [async () => new GpuPool({}), 'GpuPool.create'],
])('wrong input is named (%#)', async ([call, words]) => {
  const error = await failure(call(await poolOf({ probe: fakeProbe(24) })));
  expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringContaining(words) });
});
