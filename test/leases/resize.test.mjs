import { describe, expect, test } from 'vitest';
import { admits, fakeProbe, GiB, poolOf, waiting } from './support/cards.mjs';
import { client, host } from './support/host.mjs';
import { worker } from './support/jobs.mjs';

describe('shrinking', () => {
  test('wakes a waiter in another process', async () => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '20G' });
    const other = client({ vram: '16G' }, { pool: { pollIntervalMs: 2 ** 31 - 1 } });
    await other.says('waiting');
    await lease.resize('8G');
    await other.says('held');
    expect(lease.vramBytes).toBe(8 * GiB);
  });

  test.for([[{ vram: '20G' }], [{}]])('from %j stops at what is in use', async ([request]) => {
    const { pool, gpus } = await host();
    const lease = await pool.acquire(request);
    gpus.allocate('10G');
    await lease.resize('4G');
    expect([lease.vramBytes, await admits(pool, { vram: '14G' }), await admits(pool, { vram: '15G' })]).toEqual([
      10 * GiB,
      true,
      false,
    ]);
  });
});

describe('shrinking keeps', () => {
  test('what is in use and what is lent, together', async () => {
    const { pool, gpus } = await host();
    const parent = await pool.acquire({ vram: '20G' });
    gpus.allocate('8G');
    await client({ vram: '8G' }, { env: parent.env }).says('held');
    await parent.resize('8G');
    expect(parent.vramBytes).toBe(16 * GiB);
  });

  test("only what cannot be the same process's other lease's", async () => {
    const { pool, gpus } = await host();
    const [first] = [await pool.acquire({ vram: '10G' }), await pool.acquire({ vram: '8G' })];
    gpus.allocate('10G');
    expect(await first.usage()).toMatchObject({ source: 'estimate' });
    await first.resize('1G');
    expect(first.vramBytes).toBe(2 * GiB);
  });
});

describe('growing', () => {
  test('waits for room on its own card, and counts what it has once', async () => {
    const { pool, gpus } = await host('24G,24G');
    const [lease, neighbour] = [
      await pool.acquire({ vram: '10G', devices: [0] }),
      await pool.acquire({ vram: '8G', devices: [0] }),
    ];
    gpus.allocate('10G');
    await lease.resize('16G', { timeoutMs: 0 });
    const grown = lease.resize('24G');
    await expect
      .poll(async () => (await pool.status()).waiting)
      .toMatchObject([{ reason: expect.stringContaining('needs a new size of 24 GiB') }]);
    await neighbour.release();
    await grown;
    expect([lease.vramBytes, await admits(pool, { vram: '1G', devices: [0] })]).toEqual([24 * GiB, false]);
  });

  test('holds the whole new size back again after markAllocated', async () => {
    const { pool, gpus } = await host();
    const lease = await pool.acquire({ vram: '10G' });
    gpus.allocate('6G');
    await lease.markAllocated();
    const neighbour = await pool.acquire({ vram: '14G' });
    await expect(lease.resize('11G', { timeoutMs: 0 })).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
    await neighbour.release();
    await lease.resize('12G');
    expect([await admits(pool, { vram: '12G' }), await admits(pool, { vram: '13G' })]).toEqual([true, false]);
  });

  test.for([
    ['ACQUIRE_TIMEOUT', '20G', { timeoutMs: 20 }],
    ['NEVER_FITS', '25G', {}],
    ['INVALID_OPTION', '20', {}],
    ['INVALID_OPTION', '12G', { timeout: 1 }],
    [23, '20G', { signal: AbortSignal.timeout(20) }],
  ])('that fails with %s leaves the lease as it was', async ([code, size, options]) => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const [lease] = [await pool.acquire({ vram: '10G' }), await pool.acquire({ vram: '10G' })];
    await expect(lease.resize(size, options)).rejects.toMatchObject({ code });
    expect([lease.vramBytes, await admits(pool, { vram: '4G' }), (await pool.status()).waiting]).toEqual([
      10 * GiB,
      true,
      [],
    ]);
  });

  test('to the size that it has undoes markAllocated', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const lease = await pool.acquire({ vram: '16G' });
    await lease.markAllocated();
    await lease.resize('16G');
    expect(await admits(pool, { vram: '9G' })).toBe(false);
  });

  test('behind another resize keeps its own time-out and signal', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const [lease, neighbour] = [await pool.acquire({ vram: '10G' }), await pool.acquire({ vram: '10G' })];
    const first = lease.resize('20G');
    await expect(lease.resize('12G', { timeoutMs: 10 })).rejects.toThrow('behind an earlier resize');
    await expect(lease.resize('12G', { signal: AbortSignal.timeout(10) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    const last = lease.resize('22G');
    await neighbour.release();
    await Promise.all([first, last]);
    expect(lease.vramBytes).toBe(22 * GiB);
  });

  test('ends when the lease is released', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const [lease] = [await pool.acquire({ vram: '10G' }), await pool.acquire({ vram: '10G' })];
    const grown = lease.resize('20G').catch(({ code }) => code);
    await expect.poll(async () => (await pool.status()).waiting).toHaveLength(1);
    await lease.release();
    expect([await grown, await lease.resize('1G').catch(({ code }) => code)]).toEqual([
      'LEASE_RELEASED',
      'LEASE_RELEASED',
    ]);
  });

  test('passes a drain that waits for this very lease', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), backfillMs: 0 });
    const lease = await pool.acquire({ vram: '4G' });
    await waiting(pool, { vram: '22G' });
    await lease.resize('6G', { timeoutMs: 0 });
    expect(lease.vramBytes).toBe(6 * GiB);
  });

  test.for([false, true])(
    "of two that need each other's memory (resident: %s), the later gets an error",
    async (resident) => {
      const { pool } = await host();
      const other = await poolOf({});
      const [first, second] = [
        await pool.acquire({ vram: '10G', resident, label: 'first' }),
        await other.acquire({ vram: '10G', resident }),
      ];
      const grown = first.resize('16G');
      await expect.poll(async () => (await pool.status()).waiting).toHaveLength(1);
      await expect(second.resize('16G')).rejects.toMatchObject({
        code: 'RESIZE_DEADLOCK',
        message: expect.stringContaining('"first"'),
      });
      await second.resize('8G');
      await grown;
    },
  );

  test('two that wait for a third job are both served', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const [first, second, third] = await Promise.all(['6G', '6G', '12G'].map((vram) => pool.acquire({ vram })));
    const grown = Promise.all([first.resize('12G'), second.resize('12G')]);
    await expect.poll(async () => (await pool.status()).waiting).toHaveLength(2);
    await third.release();
    await grown;
  });
});

test.for([
  ['4G', '8G', 'loaded'],
  ['8G', '4G', 'OUT_OF_MEMORY'],
])("a job's limit follows from %s to %s", async ([from, to, outcome]) => {
  const { pool } = await host();
  const job = worker('6G');
  const child = await pool.spawn({ vram: from, limit: true }, job.command[0], job.command.slice(1));
  await job.started();
  await child.lease.resize(to);
  expect(await job.load()).toBe(outcome);
});
