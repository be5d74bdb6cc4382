// The group and the floor, on a 24 GiB card whose driver lists no process. The card's total is set by hand.
import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { markExternal } from '../../dist/leases/index.js';
import { ModelCache } from '../../dist/models/index.js';
import { start } from '../support/children.mjs';
import { admits, fakeProbe, GiB, poolOf } from './support/cards.mjs';
import { host } from './support/host.mjs';

const MiB = 1024 ** 2;

async function availableGiB(pool) {
  const { devices, leases } = await pool.status();
  return leases.reduce((left, lease) => left - lease.devices[0].heldBackBytes, devices[0].memory.freeBytes) / GiB;
}

/** A card with a server of 8 GiB on it, which has loaded `loadedGiB`. `use` sets what is in use beside that. */
async function besideServer(loadedGiB = 8, options = {}) {
  const probe = fakeProbe(24);
  const pool = await poolOf({ probe, ...options });
  const server = await pool.acquire({ vram: '8G', resident: true });
  const use = (size) => probe.setUsed(0, loadedGiB + size);
  use(0);
  return { pool, probe, server, use, available: () => availableGiB(pool) };
}

describe('a lease that is released in a living process', () => {
  test('goes into the floor, and its next lease is not taken to reuse that', async () => {
    const { pool, use, available } = await besideServer(0);
    await pool.use({ vram: '6G' }, () => use(6));
    expect(await available()).toBe(10);
    await pool.acquire({ vram: '6G' });
    expect(await available()).toBe(4);
  });

  test('is gone once its holder sees the card back, however late', async () => {
    const { pool, use, available } = await besideServer();
    await pool.use({ vram: '6G' }, () => use(6));
    expect(await available()).toBe(10);
    use(0);
    expect(await available()).toBe(16);
  });

  test.for([
    [{}, 10],
    [{ freed: true }, 16],
  ])('beside a neighbour that loads meanwhile, with %j, leaves %i GiB', async ([options, size]) => {
    const { pool, use, available } = await besideServer(0);
    const lease = await pool.acquire({ vram: '6G' });
    use(8);
    await lease.release(options);
    expect(await available()).toBe(size);
  });

  test('is not seen back because a neighbour of just its size has gone', async () => {
    const { pool, server, available } = await besideServer();
    const lease = await pool.acquire({ vram: '8G' });
    await pool.acquire({ vram: '8G' });
    await server.release({ freed: true });
    await lease.release();
    expect(await available()).toBe(8);
  });

  test.for([
    ['marked as allocated', (server) => server.markAllocated(), 10],
    ['shrunk', (server) => server.resize('1G'), 8],
  ])('is not taken out of the floor with the memory of a neighbour that was %s meanwhile', async ([, change, size]) => {
    const { pool, server, use, available } = await besideServer(6);
    await pool.acquire({ vram: '8G' });
    await pool.use({ vram: '6G' }, () => use(2));
    // The floor now has 6 GiB, of which 4 are the server's. So the server seems to have only 2.
    await change(server);
    use(0);
    expect(await available()).toBe(size);
  });

  test('is not taken out of the floor with an outsider that has stopped counting as listed', async () => {
    const probe = fakeProbe(24);
    probe.setUsed(0, 6, { [process.ppid]: 6 });
    const pool = await poolOf({ probe });
    const lease = await pool.acquire({ vram: '2G' });
    markExternal(await pool.acquire({ vram: '8G' }), true);
    await lease.release();
    expect(await availableGiB(pool)).toBe(10);
  });

  test('adds up what it keeps, though each time is within the noise', async () => {
    const { pool, use, available } = await besideServer(0);
    for (let leases = 1; leases <= 64; leases++) await pool.use({ vram: '1G' }, () => use(leases / 32));
    expect(await available()).toBe(14);
  });

  test('is released also when its options are wrong, or it is called as a listener', async () => {
    const { pool } = await besideServer();
    const [first, second] = [await pool.acquire({ vram: '1G' }), await pool.acquire({ vram: '1G' })];
    await expect(first.release({ freed: 'yes' })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    await second.release(new Event('abort'));
    expect((await pool.status()).leases).toHaveLength(1);
  });
});

describe('a lease that has grown', () => {
  test.for([
    ['keeps the memory', 10, {}, 10],
    ['sees the card back', 6, {}, 6],
    ['says that it is freed', 7, { freed: true }, 6],
  ])('and %s shrinks no further than is safe', async ([, usedGiB, options, size]) => {
    const { pool, use } = await besideServer();
    const lease = await pool.acquire({ vram: '6G' });
    use(6);
    await lease.resize('10G');
    use(usedGiB);
    await lease.resize('6G', options);
    expect(lease.vramBytes).toBe(size * GiB);
  });

  test('is not credited with an outsider that came before', async () => {
    const { server, use, available } = await besideServer();
    use(4);
    await server.resize('12G');
    expect(await available()).toBe(8);
  });
});

test.for(['4G', '10G', '12G', '14G'])('after markAllocated, a resize to %s resolves only with room', async (size) => {
  const probe = fakeProbe(24);
  const pool = await poolOf({ probe });
  const lease = await pool.acquire({ vram: '12G' });
  probe.setUsed(0, 3);
  await lease.markAllocated();
  const neighbour = await pool.acquire({ vram: '21G', timeoutMs: 0 });
  await expect(lease.resize(size, { timeoutMs: 0 })).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
  await neighbour.release({ freed: true });
  await lease.resize(size);
  expect(await availableGiB(pool)).toBe(24 - Number.parseInt(size, 10));
});

describe('figures', () => {
  test("the group's are split by size and marked, and teach no size", async () => {
    const { pool, use } = await besideServer(6);
    const lease = await pool.acquire({ vram: '4G' });
    use(3);
    expect(await lease.usage()).toMatchObject({ usedBytes: 3 * GiB, source: 'estimate' });
    expect((await pool.status()).leases.map(({ devices }) => devices[0])).toMatchObject([
      { usedBytes: 6 * GiB, heldBackBytes: 2 * GiB, estimated: true },
      { usedBytes: 3 * GiB, heldBackBytes: GiB, estimated: true },
    ]);
    await lease.release();
    expect(await lease.ended).toMatchObject({ peakBytes: null, outgrown: false });
  });

  test('two leases of one measured process are both estimates', async () => {
    const probe = fakeProbe(24);
    const pool = await poolOf({ probe });
    for (const vram of ['8G', '10G']) await pool.acquire({ vram });
    probe.setUsed(0, 10, { [process.pid]: 10 });
    expect((await pool.status()).leases.map(({ devices }) => devices[0].estimated)).toEqual([true, true]);
    expect(await availableGiB(pool)).toBe(6);
  });
});

describe('a listed outsider of 6 GiB beside a job of 8 GiB that is not listed yet', () => {
  async function besideOutsider() {
    const probe = fakeProbe(24);
    probe.setUsed(0, 6, { [process.ppid]: 6 });
    const pool = await poolOf({ probe });
    const [lease, job] = [await pool.acquire({ vram: '8G' }), start('cat', [])];
    await lease.attach(job.pid);
    return { probe, pool, lease, job };
  }

  test.for([
    ['exits', {}],
    ['shrinks', { [process.ppid]: 1 }],
  ])('is not taken for the job when it %s', async ([, listed]) => {
    const { probe, pool, job } = await besideOutsider();
    probe.setUsed(0, 6, listed);
    expect([await admits(pool, { vram: '11G' }), await availableGiB(pool)]).toEqual([false, 10]);
    probe.setUsed(0, 6, { [job.pid]: 6 });
    expect(await availableGiB(pool)).toBe(16);
  });

  test("does not hide the job's returning memory from a request with no size, once it has exited", async () => {
    const { probe, pool, lease, job } = await besideOutsider();
    // The card's total never shows that the outsider's memory is back, because the job takes as much meanwhile.
    probe.setUsed(0, 6);
    await (await pool.acquire({ vram: '1G' })).release({ freed: true });
    job.stdin.end();
    await job.ended;
    vi.useFakeTimers({ toFake: ['hrtime'] });
    onTestFinished(() => vi.useRealTimers());
    await lease.release();
    await expect(pool.acquire({ timeoutMs: 0 })).rejects.toThrow('still getting 6 GiB back');
  });
});

describe('the model cache', () => {
  async function cacheOf(options) {
    const { pool, gpus } = await host('24G', { hideProcesses: true }, options);
    const cache = new ModelCache({ pool });
    for (const [name, size] of Object.entries({ a: 10, b: 10, c: 14 }))
      cache.define(name, {
        vram: `${size}G`,
        load: () => gpus.allocate(size * GiB - 200 * MiB),
        unload: (m) => m.free(),
      });
    return { pool, cache, touch: (name) => cache.use(name, () => {}) };
  }

  test('says that an unloaded model is freed', async () => {
    const { pool, cache, touch } = await cacheOf();
    for (const name of ['a', 'b']) await touch(name);
    await cache.unload('a');
    expect(await availableGiB(pool)).toBe(14);
  });

  test('has a model settle once it has loaded', async () => {
    const { pool, touch } = await cacheOf({ settleMs: Infinity });
    await touch('a');
    expect(await availableGiB(pool)).toBe(14);
  });
});

describe("the floor's file", () => {
  /** A loaded lease of 8 GiB, above a floor of 4 that another pool's lease has left. */
  async function afterKeeping() {
    const { pool, gpus, ledger } = await host('24G', { hideProcesses: true });
    const events = join(ledger, 'events');
    const named = (suffix) => fs.readdirSync(events).filter((name) => name.endsWith(suffix));
    const other = await poolOf({});
    await other.use({ vram: '4G' }, () => gpus.allocate('4G'));
    await other.close();
    await pool.acquire({ vram: '8G' });
    gpus.allocate('8G');
    return { events, named, newcomer: () => poolOf({}).then(availableGiB) };
  }

  test('outlives its writer, and is the only one', async () => {
    const { named, newcomer } = await afterKeeping();
    expect([await newcomer(), named('.floor').length]).toEqual([12, 1]);
  });

  test.for([
    ['is lost', (path) => fs.rmSync(path)],
    ['is damaged', (path) => fs.writeFileSync(path, '{"outsideBytes":-1}')],
    ['is older than a grant', (path) => fs.renameSync(path, path.replace(/[\d.]+(?=_[a-f\d]{32}_)/, '1'))],
    [
      'is from before a restart',
      (path) => fs.renameSync(path, path.replace(/[\d.]+(?=_[a-f\d]{32}_)/, '9'.repeat(14))),
    ],
  ])('leaves all that is unexplained as floor if it %s', async ([, spoil]) => {
    const { events, named, newcomer } = await afterKeeping();
    await newcomer();
    spoil(join(events, named('.floor')[0]));
    expect(await newcomer()).toBe(4);
  });

  test('does not lose a release to a process that was reading the driver meanwhile', async () => {
    const { pool, gpus } = await host('24G', { hideProcesses: true });
    await pool.acquire({ vram: '8G' });
    const lease = await pool.acquire({ vram: '6G' });
    gpus.allocate('6G');
    const probe = { snapshot: (options) => gpus.probe.snapshot(options) };
    const slow = await poolOf({ probe, scope: 'host' });
    vi.spyOn(probe, 'snapshot').mockImplementationOnce(async (options) => {
      await lease.release();
      // An outsider passes what the group can have, so this reading stores a floor.
      const outsider = gpus.allocate('9G');
      return gpus.probe.snapshot(options).finally(() => outsider.free());
    });
    await slow.acquire({ vram: '1G' });
    expect(await admits(slow, { vram: '10G' })).toBe(false);
  });

  test('takes in a release once, though the file that says so cannot be removed', async () => {
    const { pool, gpus, ledger } = await host('24G', { hideProcesses: true });
    const memoryId = Buffer.from(pool.devices[0].uuid).toString('base64url');
    // A folder stands in for another user's file.
    fs.mkdirSync(join(ledger, 'events', `kept_${6 * GiB}_1_2_old_${memoryId}.leftover`));
    await pool.acquire({ vram: '8G' });
    gpus.allocate('8G');
    for (let leases = 0; leases < 3; leases++) await (await pool.acquire({ vram: '1G' })).release({ freed: true });
    gpus.allocate('1G');
    await pool.acquire({ vram: '1G' });
    expect(await availableGiB(pool)).toBe(14);
  });

  test('is written before a lease shrinks', async () => {
    const { pool, gpus, ledger } = await host('24G', { hideProcesses: true });
    const lease = await pool.acquire({ vram: '8G' });
    gpus.allocate('14G');
    await lease.resize('4G', { freed: true });
    const names = fs.readdirSync(join(ledger, 'events')).filter((name) => name.endsWith('.floor'));
    const floors = names.map((name) => JSON.parse(fs.readFileSync(join(ledger, 'events', name))));
    expect(floors.map(({ outsideBytes }) => outsideBytes / GiB)).toContain(6);
  });

  test('takes the place of the files that releases leave', async () => {
    const { pool, ledger } = await host('24G', { hideProcesses: true });
    for (let leases = 0; leases < 200; leases++) await pool.use({ vram: '1G' }, () => {});
    expect(fs.readdirSync(join(ledger, 'events')).length).toBeLessThanOrEqual(4);
  });
});
