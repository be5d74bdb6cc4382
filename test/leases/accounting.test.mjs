// What is available on a 24 GiB card as leases allocate. The processes are real; the card's figures are set by hand.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { measureRoom } from '../../dist/leases/index.js';
import { start } from '../support/children.mjs';
import { admits, card, fakeProbe, GiB, poolOf } from './support/cards.mjs';

const ME = process.pid;
const OUTSIDER = process.ppid;
const NOBODY = 2 ** 30;

beforeEach(() => void vi.stubEnv('CUDA_VISIBLE_DEVICES', undefined));
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

async function bench(options, device = 24) {
  const probe = fakeProbe(device);
  const pool = await poolOf({ probe, ...options });
  const availableIs = async (size) =>
    expect([await admits(pool, { vram: size * GiB }), await admits(pool, { vram: (size + 0.01) * GiB })]).toEqual([
      true,
      false,
    ]);
  return { probe, pool, availableIs, used: (total, processes) => probe.setUsed(0, total, processes) };
}

/** A shell and its child. */
async function family() {
  const shell = start('sh', ['-c', "sh -c 'echo $$; read line'; :"]);
  await shell.says(/\d\n/);
  return { parent: shell.pid, child: Number(shell.output.stdout) };
}

describe('where memory is tied to processes', () => {
  test("a tree's memory counts once, and an outsider's is never credited", async () => {
    const { pool, used, availableIs } = await bench();
    const { parent, child } = await family();
    await (await pool.acquire({ vram: '10G' })).attach(parent);
    used(3, { [OUTSIDER]: 3 });
    await availableIs(11);
    used(9, { [OUTSIDER]: 3, [parent]: 2, [child]: 4 });
    await availableIs(11);
    expect((await pool.status()).leases[0].devices).toMatchObject([
      { usedBytes: 6 * GiB, heldBackBytes: 4 * GiB, estimated: false },
    ]);
  });

  test("one job's excess is not credited to another", async () => {
    const { pool, used, availableIs } = await bench();
    const [first, second] = [await family(), await family()];
    for (const { parent } of [first, second]) await (await pool.acquire({ vram: '6G' })).attach(parent);
    used(10, { [first.child]: 10 });
    await availableIs(8);
  });

  test('leases in one process are set against what it has added since the first', async () => {
    const { pool, used, availableIs } = await bench();
    used(4, { [ME]: 4 });
    const first = await pool.acquire({ vram: '6G' });
    await availableIs(14);
    used(9, { [ME]: 9 });
    await pool.acquire({ vram: '6G' });
    await availableIs(8);
    used(16, { [ME]: 16 });
    await availableIs(8);
    used(10, { [ME]: 10 });
    await first.release();
    await availableIs(14);
  });

  test("a child with a lease of its own is not credited to its parent's", async () => {
    const { pool, used, availableIs } = await bench();
    const { parent } = await family();
    await pool.acquire({ vram: '6G' });
    await (await pool.acquire({ vram: '6G' })).attach(parent);
    used(6, { [parent]: 6 });
    await availableIs(12);
  });

  test("markAllocated ends the holding back, and its memory is not credited to the process's next lease", async () => {
    const { pool, used, availableIs } = await bench();
    const first = await pool.acquire({ vram: '10G' });
    used(7, { [ME]: 7 });
    await first.markAllocated();
    await availableIs(17);
    await pool.acquire({ vram: '8G' });
    await availableIs(9);
  });

  test('memory freed between the list and the total is still held back', async () => {
    const { pool, used, availableIs } = await bench();
    await pool.acquire({ vram: '10G' });
    used(2, { [ME]: 10 });
    await availableIs(14);
  });
});

describe.for([
  ['nobody is listed', () => ({})],
  ['sizes are unknown', () => ({ [ME]: null, [OUTSIDER]: null })],
  ["the pids are another namespace's", (size) => ({ [NOBODY]: size })],
])('where %s', ([, listing]) => {
  test('growth since the first lease is credited, and no more than that', async () => {
    const { pool, used, availableIs } = await bench();
    used(4, listing(4));
    await pool.acquire({ vram: '8G' });
    await availableIs(12);
    used(10, listing(10));
    await pool.acquire({ vram: '4G' });
    await availableIs(8);
    used(16, listing(16));
    await availableIs(8);
    expect((await pool.status()).leases[0].devices).toMatchObject([{ usedBytes: 8 * GiB, estimated: true }]);
  });

  test('growth past all reservations is not credited to a newcomer', async () => {
    const { pool, used, availableIs } = await bench();
    await pool.acquire({ vram: '4G' });
    used(10, listing(10));
    await pool.acquire({ vram: '6G' });
    await availableIs(8);
  });

  test('with a settling time, it waits for that or for markAllocated', async () => {
    vi.useFakeTimers({ toFake: ['hrtime'] });
    const { pool, used, availableIs } = await bench({ settleMs: 60_000 });
    const [first] = [await pool.acquire({ vram: '4G' }), await pool.acquire({ vram: '6G' })];
    used(10, listing(10));
    await availableIs(4);
    await first.markAllocated();
    await availableIs(8);
    vi.advanceTimersByTime(60_000);
    await availableIs(14);
  });

  test("an ended job's memory is not credited to others while it may be returning", async () => {
    const { pool, used, availableIs } = await bench();
    const ended = await pool.acquire({ vram: '10G' });
    await ended.attach((await family()).parent);
    used(10, listing(10));
    await pool.acquire({ vram: '8G' });
    vi.useFakeTimers({ toFake: ['hrtime'] });
    await ended.release();
    await availableIs(6);
  });
});

test("on a GPU that shares the host's RAM, growth is nobody's", async () => {
  const { pool, used, availableIs } = await bench({}, card(0, 24, { unifiedMemory: true }));
  await pool.acquire({ vram: '8G' });
  used(8);
  await availableIs(8);
});

test('an onlooker sees the same room', async () => {
  const { pool, probe, used } = await bench();
  await pool.acquire({ vram: '8G' });
  used(5, { [ME]: 3, [OUTSIDER]: 2 });
  expect((await measureRoom({ probe })).rooms).toMatchObject([
    { leases: 1, leasedBytes: 3 * GiB, heldBackBytes: 5 * GiB, availableBytes: 14 * GiB },
  ]);
});
