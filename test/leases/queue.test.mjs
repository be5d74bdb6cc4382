import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { admits, card, fakeProbe, poolOf, waiting } from './support/cards.mjs';

beforeEach(() => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', undefined);
  vi.useFakeTimers({ toFake: ['hrtime'] });
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

const pass = (ms) => vi.advanceTimersByTime(ms);

describe('draining', () => {
  test('later requests pass for backfillMs, and then only those of higher priority', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const holder = await pool.acquire({ vram: '10G' });
    const large = await waiting(pool, { vram: '20G', label: 'large' });
    pass(29_999);
    expect(await admits(pool, { vram: '4G' })).toBe(true);
    pass(1);
    expect(await admits(pool, { vram: '4G', priority: 1 })).toBe(true);
    const small = await waiting(pool, { vram: '4G' });
    expect(small.heard[0].reason).toContain('GPU 0 is kept for "large"');
    await holder.release();
    await Promise.all([large.granted, small.granted]);
  });

  test('when the one it was kept for leaves, the card opens at once', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), backfillMs: 0, pollIntervalMs: 2 ** 31 - 1 });
    await pool.acquire({ vram: '10G' });
    const leave = new AbortController();
    await waiting(pool, { vram: '20G', signal: leave.signal });
    const small = await waiting(pool, { vram: '4G' });
    leave.abort();
    expect((await small.granted).device.index).toBe(0);
  });

  test.for([
    ['is too small', card(1, 16), undefined],
    ['an outsider fills', card(1, 24, { usedGiB: 8 }), undefined],
    ['a resident fills', card(1, 24), { vram: '8G', resident: true }],
  ])('a card that %s stays open', async ([, second, holder]) => {
    const pool = await poolOf({ probe: fakeProbe(24, second), backfillMs: 0 });
    await pool.acquire({ vram: '10G', devices: [0] });
    if (holder) await pool.acquire({ ...holder, devices: [1] });
    await waiting(pool, { vram: '20G' });
    expect([
      await admits(pool, { vram: '1G', devices: [0] }),
      await admits(pool, { vram: '1G', devices: [1] }),
    ]).toEqual([false, true]);
  });

  test.for([[{ [process.pid]: 10 }], [{}]])(
    'a card is drained for memory that leases have allocated (listed: %j)',
    async ([processes]) => {
      const probe = fakeProbe(24);
      const pool = await poolOf({ probe, backfillMs: 0 });
      await pool.acquire({ vram: '10G' });
      probe.setUsed(0, 10, processes);
      await waiting(pool, { vram: '20G' });
      expect(await admits(pool, { vram: '1G' })).toBe(false);
    },
  );

  test('a free card is kept for a request of two, unless a resident bars the other', async () => {
    for (const resident of [false, true]) {
      const pool = await poolOf({ probe: fakeProbe(24, 24), backfillMs: 0 });
      await pool.acquire({ vram: '1G', resident });
      await waiting(pool, { gpus: 2 });
      expect(await admits(pool, { vram: '1G' })).toBe(resident);
    }
  });
});

describe('under a live lease', () => {
  async function nested(parentRequest, probe = fakeProbe(24)) {
    const outer = await poolOf({ probe, backfillMs: 0 });
    const parent = await outer.acquire(parentRequest);
    const queued = await waiting(outer, { vram: '24G' });
    vi.stubEnv('VRAMKIT_LEASE', parent.env.VRAMKIT_LEASE);
    return { parent, queued, inner: await poolOf({ probe }) };
  }

  test('requests skip the queue and share the reservation', async () => {
    const { inner } = await nested({ vram: '20G' });
    const first = await inner.acquire({ vram: '12G', timeoutMs: 0 });
    await inner.acquire({ vram: '8G', timeoutMs: 0 });
    const third = await waiting(inner, { vram: '12G' });
    await first.release();
    await third.granted;
    const heldBack = (await inner.status()).leases.map(({ devices }) => devices[0].heldBackBytes);
    expect(heldBack).toEqual([20 * 2 ** 30, null, null]);
  });

  test.for([[{ vram: '21G' }], [{ vram: '1G', gpus: 2 }]])(
    '%j, which is more than it, never fits',
    async ([request]) => {
      const { inner } = await nested({ vram: '20G' }, fakeProbe(24, card(1, 23, { usedGiB: 4 })));
      await expect(inner.acquire(request)).rejects.toMatchObject({
        code: 'NEVER_FITS',
        message: expect.stringContaining('outer lease'),
      });
    },
  );

  test.for([
    [{}, {}],
    [{}, { vram: '24G' }],
    [{ vram: '8G' }, {}],
  ])('under %j, %j does not wait for its parent', async ([parent, request]) => {
    expect(await admits((await nested(parent)).inner, request)).toBe(true);
  });

  test('a lease that outlives its parent holds its own memory back', async () => {
    const { inner, parent, queued } = await nested({ vram: '20G' });
    const orphan = await inner.acquire({ vram: '8G' });
    await parent.release();
    await expect.poll(() => queued.heard.at(-1).reason).toContain('16 GiB available');
    await orphan.release();
    await queued.granted;
  });

  test('the name of a lease that has ended counts for nothing', async () => {
    vi.stubEnv('VRAMKIT_LEASE', 'long-gone');
    expect(await admits(await poolOf({ probe: fakeProbe(24) }), { vram: '24G' })).toBe(true);
  });
});
