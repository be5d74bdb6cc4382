// What a request waits for besides its size: half of a card that it has to itself, and the margin.
import os from 'node:os';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { admits, card, fakeProbe, GiB, poolOf, waiting } from './support/cards.mjs';

const cardWith = (usedGiB) => fakeProbe(card(0, 24, { usedGiB }));

describe('a request with no size', () => {
  test.for([
    [12, {}, true],
    [12.5, {}, false],
    [12.5, { workersPerDevice: 1 }, false],
    [22, { minFree: '2G' }, true],
    [23.5, { minFree: 0 }, true],
    [22.5, { workersPerDevice: 2 }, true],
    [23, { workersPerDevice: 2 }, false],
  ])('with %d GiB of 24 in use and %j, starts: %s', async ([usedGiB, options, starts]) => {
    expect(await admits(await poolOf({ probe: cardWith(usedGiB), ...options }), {})).toBe(starts);
  });

  test('says how to start with less, and starts when half of the card is free', async () => {
    const probe = cardWith(22);
    const { heard, granted } = await waiting(await poolOf({ probe, pollIntervalMs: 10 }), {});
    expect(heard[0].reason).toBe(
      'needs a GPU: GPU 0 has only 2 GiB available, under 50% of it. To start with less, give vram or minFree',
    );
    probe.setUsed(0, 12);
    expect((await granted).device.memory.freeBytes).toBe(12 * GiB);
  });

  /** A pool whose requests are nested in a new lease, on a card that then has `usedGiB` in use. */
  async function nestedIn(request, usedGiB) {
    const probe = cardWith(0);
    const pool = await poolOf({ probe });
    const parent = await pool.acquire(request);
    probe.setUsed(0, usedGiB);
    vi.stubEnv('VRAMKIT_LEASE', parent.id);
    onTestFinished(() => void vi.unstubAllEnvs());
    return { pool, parent };
  }

  test.for([
    [20, true],
    [21, false],
  ])('nested in 8 GiB that are no longer held back, with %i GiB of 24 in use, starts: %s', async ([used, starts]) => {
    const { pool, parent } = await nestedIn({ vram: '8G' }, used);
    await parent.markAllocated();
    expect(await admits(pool, {})).toBe(starts);
  });

  test('does not wait for a parent that uses most of its whole card', async () => {
    expect(await admits((await nestedIn({}, 20)).pool, {})).toBe(true);
  });
});

describe.runIf(process.platform === 'linux')('the default margin', () => {
  function poolOnWsl(options) {
    const release = vi.spyOn(os, 'release').mockReturnValue('5.15.167.4-microsoft-standard-WSL2');
    return poolOf(options).finally(() => release.mockRestore());
  }

  test.for([
    [8, 1],
    [20, 2],
    [80, 3],
  ])('under WSL2, on a card of %i GiB, is %i GiB beside another lease', async ([cardGiB, marginGiB]) => {
    const pool = await poolOnWsl({ probe: fakeProbe(cardGiB) });
    await pool.acquire({ vram: '2G' });
    const vram = (cardGiB - 2 - marginGiB) * GiB;
    expect([await admits(pool, { vram }), await admits(pool, { vram: vram + 1 })]).toEqual([true, false]);
    expect((await pool.measureRoom()).rooms[0].availableBytes).toBe(vram);
  });

  test('does not hold back the only lease on a card, also when that grows or has waited', async () => {
    const pool = await poolOnWsl({ probe: fakeProbe(20) });
    const first = await pool.acquire({ vram: '2G' });
    await first.resize('20G', { timeoutMs: 0 });
    const { heard, granted } = await waiting(pool, { vram: '20G' });
    expect(heard[0].reason).toContain('after a margin of 2 GiB');
    await first.release();
    expect((await granted).vramBytes).toBe(20 * GiB);
  });

  test('gives way to a margin that the user gives', async () => {
    const none = await poolOnWsl({ probe: fakeProbe(20), margin: 0 });
    await none.acquire({ vram: '10G' });
    expect(await admits(none, { vram: '10G' })).toBe(true);
    const given = await poolOnWsl({ probe: fakeProbe(20), margin: '1G' });
    await expect(given.acquire({ vram: '20G' })).rejects.toMatchObject({ code: 'NEVER_FITS' });
  });
});
