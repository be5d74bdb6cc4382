// How the ledger's files change over time, and what happens where the file system lets it down.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { metricsText } from '../../dist/metrics/index.js';
import { node, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { admits, GiB, poolOf, waiting } from './support/cards.mjs';
import { client, host } from './support/host.mjs';

// The object that the product calls, so that a test can make a call fail.
const fs = createRequire(import.meta.url)('node:fs');

const filesIn = (folder, kind) =>
  fs.readdirSync(folder).flatMap((name) => (name.endsWith(kind) ? join(folder, name) : []));

/** Makes a call of `fs` fail with `code` while `when` says so. */
function failing(call, code, when) {
  const real = fs[call];
  fs[call] = (...args) => {
    if (when(...args)) throw Object.assign(new Error(`${code}: ${call}`), { code, syscall: call });
    return real(...args);
  };
  onTestFinished(() => {
    fs[call] = real;
  });
}

/** Source that gives a child another `tryLock`, which may call the real one. */
const lockingWith = (tryLock) => `{
  const loaded = require('./dist/native.js').native();
  const real = loaded.addon;
  loaded.addon = Object.create(real, { tryLock: { value: ${tryLock} } });
}`;

describe('as entries age', () => {
  test('a lease keeps its one small file, and a neighbour sees its last change', async () => {
    const { pool, ledger } = await host();
    const lease = await pool.acquire({ vram: '4G' });
    const neighbour = await poolOf({});
    await waiting(neighbour, { vram: '24G', priority: -1 }); // it keeps the file open
    const [path] = filesIn(ledger, '.lease');
    const fresh = fs.statSync(path);
    for (let change = 0; change < 2500; change++) await lease.setIdle(change % 2 === 0);
    await lease.resize('20G');
    expect((await neighbour.status()).leases).toMatchObject([{ vramBytes: 20 * GiB, idle: false }]);
    expect(fs.statSync(path).ino).toBe(fresh.ino);
    expect(fs.statSync(path).size).toBeLessThan(3 * fresh.size);
    expect([pool.warnings, neighbour.warnings]).toEqual([[], []]);
  });

  test('a reader never finds a lease half changed, or a waiter missing or doubled', async () => {
    const { pool } = await host();
    const busy = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      const lease = await pool.acquire({ vram: '20G' });
      pool.acquire({ vram: '20G', label: 'stays' });
      console.log('busy');
      for (let change = 0; ; change++) {
        await lease.setIdle(change % 2 === 0);
        const leave = new AbortController();
        pool.acquire({ vram: '20G', signal: leave.signal }).catch(() => {});
        leave.abort();
        if (change % 100 === 0) await new Promise(setImmediate);
      }
    });`);
    await busy.says('busy');
    for (let reading = 0; reading < 60; reading++) {
      const { waiting } = await pool.status();
      expect(waiting.filter(({ label }) => label === 'stays')).toHaveLength(1);
      expect(await admits(pool, { vram: '4G', priority: 1 })).toBe(true);
    }
    expect(pool.warnings).toEqual([]);
  });

  test("a queue's file stays small while requests come and go", async () => {
    const { pool, ledger } = await host();
    await pool.acquire({ vram: '20G' });
    await waiting(pool, { vram: '20G' });
    const queueBytes = () => filesIn(ledger, '.queue').reduce((total, path) => total + fs.statSync(path).size, 0);
    const fresh = queueBytes();
    for (let request = 0; request < 300; request++) await pool.use({ vram: '1G', priority: 1 }, () => {});
    expect(queueBytes()).toBeLessThan(50 * fresh);
  });

  test('releasing many leases reads the ledger no more often than releasing a few', async () => {
    const { pool } = await host('800G');
    const listings = async (count) => {
      const leases = await Promise.all(Array.from({ length: count }, () => pool.acquire({ vram: '1G' })));
      const spy = vi.spyOn(fs, 'readdirSync');
      await Promise.all(leases.map((lease) => lease.release()));
      const { length } = spy.mock.calls;
      spy.mockRestore();
      return length;
    };
    const few = await listings(10);
    expect(await listings(100)).toBeLessThanOrEqual(2 * few);
  });

  test('setting the date does not lengthen a wait', async () => {
    const { pool } = await host();
    await pool.acquire();
    await client({}).says('waiting');
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 3_600_000, shouldAdvanceTime: true });
    onTestFinished(() => vi.useRealTimers());
    const seconds = Number(/^vramkit_longest_wait_seconds\S* (\S+)/m.exec(await metricsText())[1]);
    expect(seconds).toBeGreaterThan(0);
    expect(seconds).toBeLessThan(600);
  });
});

describe('when a file cannot be written', () => {
  test('growth is refused and leaves no trace, and a shrink is written later', async () => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '4G' });
    const neighbour = await poolOf({});
    const sizes = async () => [await pool.status(), await neighbour.status()].map(({ leases }) => leases[0].vramBytes);
    let isFull = true;
    failing('writeSync', 'ENOSPC', (_fd, bytes) => isFull && String(bytes).startsWith('{"held"'));
    await expect(lease.resize('20G')).rejects.toMatchObject({ code: 'LEDGER_UNAVAILABLE' });
    expect(await sizes()).toEqual([4 * GiB, 4 * GiB]);
    await lease.resize('2G');
    expect(await sizes()).toEqual([2 * GiB, 4 * GiB]);
    isFull = false;
    await expect.poll(sizes).toEqual([2 * GiB, 2 * GiB]);
  });

  test('a lease that is taken back can be granted again under its name', async () => {
    const { pool } = await host();
    const renames = vi.spyOn(fs, 'renameSync');
    onTestFinished(() => renames.mockRestore());
    const grants = () => renames.mock.calls.filter(([, to]) => to.endsWith('.lease')).length;
    // The reading that confirms the first grant fails.
    let failures = 0;
    failing('readdirSync', 'EMFILE', () => grants() === 1 && failures++ === 0);
    await pool.acquire({ label: 'again' });
    expect(grants()).toBe(2);
    expect((await (await poolOf({})).status()).leases).toMatchObject([{ label: 'again' }]);
  });

  test('a file that a virus scanner has for a moment stops nothing', async () => {
    await host();
    let renames = 0;
    failing('renameSync', 'EBUSY', (from) => from.endsWith('.draft') && renames++ % 3 < 2);
    const pool = await poolOf({});
    await pool.acquire();
    expect([pool.warnings, renames > 6]).toEqual([[], true]);
  });

  test('a lease that a cleaner has cut short is written again into the same file', async () => {
    const { pool, ledger } = await host();
    await pool.acquire({ vram: '20G' });
    const [path] = filesIn(ledger, '.lease');
    const { ino } = fs.statSync(path);
    fs.truncateSync(path, 0);
    const neighbour = await poolOf({});
    await expect.poll(async () => (await neighbour.status()).leases).toMatchObject([{ vramBytes: 20 * GiB }]);
    expect([await admits(neighbour, { vram: '4G' }), fs.statSync(path).ino]).toEqual([true, ino]);
  });
});

describe("when another's file cannot be used", () => {
  test('a lease whose record is spoilt has its card to itself', async () => {
    const { pool, ledger } = await host();
    await pool.acquire({ vram: '4G' });
    const [path] = filesIn(ledger, '.lease');
    fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace(/"settled":false/, '"settled":"bad"'));
    expect(await admits(await poolOf({}), { vram: '1G' })).toBe(false);
  });

  test.for(['EACCES', 'EPERM'])('a lease that gives %s is not passed over', async (code) => {
    const { pool } = await host();
    await client({ vram: '20G' }).says('held');
    failing('openSync', code, (path) => String(path).endsWith('.lease'));
    await expect(pool.status()).rejects.toMatchObject({ code: 'LEDGER_UNAVAILABLE' });
  });

  test('a dead lease that only its own user may remove leaves no note', async () => {
    const { pool, ledger } = await host();
    const holder = client({ vram: '20G' });
    await holder.says('held');
    holder.kill('SIGKILL');
    await holder.ended;
    for (const call of ['renameSync', 'unlinkSync']) failing(call, 'EPERM', (path) => path.endsWith('.lease'));
    expect((await pool.status()).leases).toEqual([]);
    expect([filesIn(ledger, '.lease').length, filesIn(join(ledger, 'events'), '.returning')]).toEqual([1, []]);
  });

  test('the folder is watched under its real name', async () => {
    const { gpus } = await host();
    const link = join(scratch(), 'STATE~1');
    fs.symlinkSync(gpus.env.VRAMKIT_STATE_DIR, link);
    vi.stubEnv('VRAMKIT_STATE_DIR', link);
    const watch = vi.spyOn(fs, 'watch');
    onTestFinished(() => watch.mockRestore());
    const pool = await poolOf({});
    await pool.acquire();
    await waiting(pool, {});
    await expect.poll(() => watch.mock.calls[0]?.[0]).toBe(fs.realpathSync(join(link, 'simulated/events')));
  });
});

describe("when the folder's locks are unsound", () => {
  test.for([
    ['do not keep others out', '() => true'],
    ['cannot be locked (flock: Bad file descriptor)', "() => { throw new Error('flock: Bad file descriptor'); }"],
  ])('a pool is refused with the cause: %s', async ([cause, tryLock]) => {
    await host();
    const { stderr } = await client({}, { before: lockingWith(tryLock) }).ended;
    for (const words of ['LEDGER_UNAVAILABLE', cause, 'must be on a local file system, not on NFS'])
      expect(stderr).toContain(words);
  });

  // Its locks work on the file that a new pool tries them on, and reach nobody else.
  const apart = lockingWith(`(fd, exclusive) =>
    require('node:fs').readlinkSync('/proc/self/fd/' + fd).includes('.lease') || real.tryLock(fd, exclusive)`);
  const elsewhere = `require('node:os').hostname = () => 'sandbox'; Object.defineProperty(process, 'pid', { value: 2 ** 30 });`;

  test.for([
    ['whose process can be seen', apart],
    ['in another sandbox', apart + elsewhere],
  ])('a holder %s keeps its lease, and the folder is refused', async ([, before]) => {
    const { pool, ledger } = await host();
    await client({ vram: '20G' }, { before }).says('held');
    const [path] = filesIn(ledger, '.lease');
    const { ino } = fs.statSync(path);
    await expect(pool.acquire({ vram: '20G' })).rejects.toMatchObject({
      code: 'LEDGER_UNAVAILABLE',
      message: expect.stringContaining('its locks do not reach between those who share it'),
    });
    expect(fs.statSync(path).ino).toBe(ino);
  });

  test('a holder that is killed is not taken for one whose lock is hidden', async () => {
    const { pool, leases } = await host();
    const kill = async (before) => {
      const holder = client({ vram: '1G' }, { before });
      await holder.says('held');
      holder.kill('SIGKILL');
      await holder.ended;
    };
    await kill('');
    expect((await pool.status()).leases).toEqual([]);
    await kill(elsewhere);
    await leases().toEqual([]);
    expect((await vramkit(['run', '--vram', '1G', 'true']).ended).status).toBe(0);
  });
});
