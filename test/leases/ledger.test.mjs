// The ledger between real processes.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { native } from '../../dist/native.js';
import { CLI, node, ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { admits, fakeProbe, GiB, poolOf, waiting } from './support/cards.mjs';
import { client, host, jobArgs } from './support/host.mjs';
import { asUser, inPidNamespace, publicCopy, unshared } from './support/strangers.mjs';

const NO_POLL = { pollIntervalMs: 2 ** 31 - 1 };
const entriesIn = (folder) => fs.readdirSync(folder).filter((name) => /\.(lease|queue|draft)$/.test(name));

async function holder(request, options) {
  const child = client(request, options);
  await child.says('held');
  return child;
}

/** Locks a file of the ledger, as a live process would. */
function plant(path, content) {
  if (content !== undefined) fs.writeFileSync(path, content);
  const fd = fs.openSync(path, 'r');
  native().addon.tryLock(fd, true);
  onTestFinished(() => fs.closeSync(fd));
}

describe('holders', () => {
  test.for([
    ['releases', (child) => child.stdin.end()],
    ['is killed', (child) => child.kill('SIGKILL')],
  ])('a waiter starts without polling when the holder %s', async ([, end]) => {
    const { pool, ledger } = await host('24G', undefined, NO_POLL);
    const child = await holder({ vram: '20G' });
    const { granted } = await waiting(pool, { vram: '20G' });
    end(child);
    await (await granted).release();
    expect(entriesIn(ledger)).toEqual([]);
  });

  test('the next job starts once the memory has returned, without polling', async () => {
    const { pool } = await host('24G', { returnLagMs: 600 }, NO_POLL);
    const job = await pool.spawn({ vram: '20G' }, process.execPath, jobArgs('20G'));
    await once(job.stdout, 'data');
    const { granted } = await waiting(pool, { vram: '20G' });
    job.stdin.end();
    expect((await granted).device.memory.freeBytes).toBe(24 * GiB);
  });

  test("a worker thread's lease counts, and ends with the thread", async () => {
    const { pool, leases } = await host();
    const source = `require(${JSON.stringify(ROOT)}).GpuPool.create().then((pool) => pool.acquire({ label: 'thread' })); setInterval(() => {}, 1000)`;
    const worker = new Worker(source, { eval: true });
    await leases().toEqual(['thread']);
    await worker.terminate();
    expect(await admits(pool, {})).toBe(true);
  });

  test('with its wrapper killed, a lease lasts as long as the job', async () => {
    const { pool, leases } = await host();
    const gate = join(scratch(), 'gate');
    execFileSync('mkfifo', [gate]);
    const wrapper = vramkit(['run', '--vram', '20G', '--', 'sh', '-c', 'echo running; cat "$0"', gate]);
    await wrapper.says('running');
    wrapper.kill('SIGKILL');
    await once(wrapper, 'exit');
    const admitted = await admits(pool, { vram: '8G' });
    fs.writeFileSync(gate, '');
    expect(admitted).toBe(false);
    await leases().toEqual([]);
  });

  test("an unrelated child does not keep a killed holder's lease", async () => {
    const { leases } = await host();
    const child = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      await pool.acquire({ label: 'mine' });
      console.log(require('node:child_process').spawn('sleep', ['600'], { stdio: 'ignore' }).pid);
    });`);
    await child.says(/\d\n/);
    onTestFinished(() => process.kill(Number(child.output.stdout)));
    await leases().toEqual(['mine']);
    child.kill('SIGKILL');
    await leases().toEqual([]);
  });

  test("a container's job is credited from inside and outside, and its pid is not shown", async (context) => {
    const { pool } = await host();
    const job = start('unshare', [
      ...inPidNamespace(context),
      process.execPath,
      CLI,
      'run',
      '--vram',
      '16G',
      '--',
      process.execPath,
      ...jobArgs('16G'),
    ]);
    await job.says('allocated');
    await expect.poll(() => admits(pool, { vram: '8G' })).toBe(true);
    expect(await admits(pool, { vram: '9G' })).toBe(false);
    expect((await pool.status()).leases).toMatchObject([{ pid: null }]);
    const other = start('unshare', [
      ...inPidNamespace(context),
      process.execPath,
      CLI,
      'run',
      '--vram',
      '8G',
      '--wait',
      '0',
      '--',
      'true',
    ]);
    expect((await other.ended).status).toBe(0);
  });
});

describe('the queue', () => {
  test('a suspended waiter loses its turn, and is served after it resumes', async () => {
    const { pool } = await host();
    const blocker = await pool.acquire();
    const sleeper = client({});
    await sleeper.says('waiting');
    sleeper.kill('SIGSTOP');
    const { granted, heard } = await waiting(pool, {});
    await blocker.release();
    const lease = await granted;
    expect(heard[0].position).toBe(2);
    sleeper.kill('SIGCONT');
    await lease.release();
    await sleeper.says('held');
  });

  test('a process that is suspended with the lock stops nobody, and passes no limit when it resumes', async () => {
    const { pool } = await host();
    const sleeper = node(`
      const { GpuPool, snapshot } = require('vramkit');
      let readings = 0;
      const probe = { async snapshot() {
        const reading = await snapshot();
        if (++readings === 2) { console.log('stopping'); process.kill(process.pid, 'SIGSTOP'); }
        return reading;
      } };
      GpuPool.create({ probe, scope: 'host' }).then((pool) => pool.acquire({ vram: '20G', onWait: () => console.log('waiting') })).then(() => console.log('held'));`);
    await sleeper.says('stopping');
    await pool.acquire({ vram: '20G' });
    sleeper.kill('SIGCONT');
    await sleeper.says(/waiting|held/);
    expect(sleeper.output.stdout).not.toContain('held');
  });

  test('without inotify, a release is still noticed before the poll', async (context) => {
    const { pool } = await host();
    const blocker = await pool.acquire();
    const args = unshared(context, '--user', '--map-root-user');
    const waiter = start('unshare', [
      ...args,
      'sh',
      '-c',
      'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"',
      'sh',
      process.execPath,
      '-e',
      `
      try { require('node:fs').watch('.'); } catch (error) { console.log(error.code); }
      require('vramkit').GpuPool.create({ pollIntervalMs: 2 ** 31 - 1 }).then((pool) => pool.acquire({ onWait: () => console.log('waiting') }));`,
    ]);
    await waiter.says('waiting');
    await blocker.release();
    expect(await waiter.ended).toMatchObject({ status: 0, stdout: 'EMFILE\nwaiting\n' });
  });
});

describe('the folder', () => {
  test('deleted under live leases, it is written again, and no waiter slips through', async () => {
    const { pool, gpus, leases, waiters } = await host('24G', undefined, { pollIntervalMs: 5 });
    const child = await holder({ vram: '20G', label: 'holder' });
    const { granted } = await waiting(pool, { vram: '20G', label: 'waiter' });
    for (let round = 0; round < 3; round++) {
      fs.renameSync(gpus.env.VRAMKIT_STATE_DIR, `${gpus.env.VRAMKIT_STATE_DIR}-${round}`);
      fs.rmSync(`${gpus.env.VRAMKIT_STATE_DIR}-${round}`, { recursive: true, maxRetries: 5 });
      const newcomer = await poolOf({});
      await expect
        .poll(() => newcomer.status())
        .toMatchObject({ leases: [{ label: 'holder' }], waiting: [{ label: 'waiter' }] });
    }
    await waiters().toEqual(['waiter']);
    child.stdin.end();
    await granted;
    await leases().toEqual(['waiter']);
  });

  test("two users with a strict umask share it, and neither is stopped by the other's remains", async (context) => {
    const { gpus } = await host();
    vi.stubEnv('VRAMKIT_STATE_DIR', join(gpus.env.VRAMKIT_STATE_DIR, '../new'));
    const cwd = publicCopy();
    const as = (uid) => ({ ...asUser(context, uid), cwd, before: 'process.umask(0o077);' });
    const first = await holder({ vram: '20G' }, as(61001));
    const second = client({ vram: '20G' }, as(61002));
    await second.says('waiting');
    first.kill('SIGKILL');
    await second.says('held');
    expect(second.output.stderr).toBe('');
  });

  test('on a full disk, requests fail under the default scope too, and a release still works', async (context) => {
    await host();
    const folder = scratch();
    const source = `(async () => {
      const { GpuPool } = require('vramkit');
      const pool = await GpuPool.create({ scope: 'host' });
      const auto = await GpuPool.create({ onWarning: ({ code }) => console.log('warning', code) });
      const lease = await pool.acquire({ vram: '1G' });
      try { require('node:fs').writeFileSync(process.env.VRAMKIT_STATE_DIR + '/filler', Buffer.alloc(2 ** 20)); } catch {}
      await pool.acquire({ vram: '1G' }).catch(({ code, cause }) => console.log(code, cause.code));
      await auto.acquire({ vram: '1G' }).catch(({ code, cause }) => console.log(code, cause.code));
      await lease.release();
      const { leases, waiting } = await pool.status();
      console.log(leases.length + waiting.length);
    })()`;
    const mount = ['sh', '-c', 'mount -t tmpfs -o size=64k none "$VRAMKIT_STATE_DIR" && exec "$@"', 'sh'];
    const child = start('unshare', [...unshared(context, '--mount'), ...mount, process.execPath, '-e', source], {
      env: { VRAMKIT_STATE_DIR: folder },
    });
    expect(await child.ended).toMatchObject({
      stderr: '',
      stdout: 'LEDGER_UNAVAILABLE ENOSPC\nLEDGER_UNAVAILABLE ENOSPC\n0\n',
    });
  });

  test('where it cannot be made, only a pool that is told to keep its leases to itself opens', async () => {
    await host();
    vi.stubEnv('VRAMKIT_STATE_DIR', join(ROOT, 'package.json/state'));
    const refusal = { code: 'LEDGER_UNAVAILABLE', message: expect.stringContaining("scope: 'process'") };
    for (const options of [{}, { scope: 'auto' }, { scope: 'host' }, { scope: 'host', probe: fakeProbe(24) }])
      await expect(poolOf(options)).rejects.toMatchObject(refusal);
    for (const options of [{ scope: 'process' }, { probe: fakeProbe(24) }]) {
      const pool = await poolOf(options);
      await pool.acquire();
      expect([await admits(pool, {}), pool.warnings]).toEqual([false, []]);
    }
    expect((await vramkit(['run', '--scope', 'auto', 'true']).ended).status).toBe(125);
    expect(await vramkit(['run', 'true']).ended).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('--scope process'),
    });
    expect((await vramkit(['run', '--scope', 'process', 'true']).ended).status).toBe(0);
  });

  test('simulated cards have a ledger apart from real ones', async () => {
    const { pool } = await host();
    await pool.acquire();
    expect((await (await poolOf({ probe: fakeProbe(24), scope: 'host' })).status()).leases).toEqual([]);
  });

  test('an entry holds no arguments and no environment', async () => {
    const { ledger } = await host();
    const wrapper = vramkit(['run', '--', 'sh', '-c', 'echo running; read line', 'hunter2'], {
      env: { TOKEN: 'hunter2' },
    });
    await wrapper.says('running');
    const written = entriesIn(ledger)
      .map((name) => fs.readFileSync(join(ledger, name), 'utf8'))
      .join();
    expect(written).toContain('"label":"sh"');
    expect(written).not.toContain('hunter2');
  });
});

describe("others' entries", () => {
  const version1 = (name, uuid) =>
    fs.readFileSync(new URL(`support/version-1.${name}`, import.meta.url), 'utf8').replaceAll('UUID', uuid);

  test("another version's lease is shown and has its card to itself, and its queue is ignored", async () => {
    const { pool, ledger } = await host();
    for (const kind of ['lease', 'queue']) plant(join(ledger, `old.${kind}`), version1(kind, pool.devices[0].uuid));
    expect(await pool.status()).toMatchObject({
      leases: [{ label: 'trainer', user: 'lab', vramBytes: 20 * GiB, devices: [{ heldBackBytes: 20 * GiB }] }],
      waiting: [],
    });
    await expect(pool.acquire({ vram: '1G', timeoutMs: 0 })).rejects.toThrow(/"trainer".*another version of vramkit/);
  });

  test('a later version counts where its fields are known, and its text is made harmless', async () => {
    const { pool, ledger } = await host();
    const later = version1('lease', pool.devices[0].uuid)
      .replace('"version":1', '"version":7')
      .replace('"trainer"', '"a\\u001b[2J\\u009b","new":[]');
    plant(join(ledger, 'later.lease'), `${later}{"renewed":true}\n{"half a li`);
    expect(await admits(pool, { vram: '8G' })).toBe(false);
    expect((await pool.status()).leases[0].label).toBe('a\ufffd[2J\ufffd');
    expect(pool.warnings).toEqual([]);
  });

  const DAMAGE = {
    binary: () => Buffer.from([0, 255, 10, 1, 10]),
    'not an object': () => 'null\n',
    'an unknown layout': () => '{"version":99}\n{"lease":{"id":7}}\n',
    'a negative size': (uuid) => version1('lease', uuid).replace(/"vramBytes":/, '$&-'),
    'an infinite size': (uuid) => version1('lease', uuid).replace(/("vramBytes":)\d+/, '$11e999'),
    'deep nesting': () => `{"lease":${'['.repeat(50_000)}\n`,
    'one huge line': () => 'x'.repeat(1 << 20),
  };

  test.for(Object.keys(DAMAGE))('%s: a warning while it is held, and cleared when it is not', async (kind) => {
    const { pool, ledger } = await host();
    const content = DAMAGE[kind](pool.devices[0].uuid);
    for (const name of ['dead.lease', 'dead.queue']) fs.writeFileSync(join(ledger, name), content);
    plant(join(ledger, 'live.lease'), content);
    expect(await admits(pool, {})).toBe(true);
    expect(pool.warnings).toMatchObject([
      { code: 'LEDGER_ENTRY_UNREADABLE', message: expect.stringContaining('live.lease') },
    ]);
    expect(entriesIn(ledger)).toEqual(['live.lease']);
  });

  test('links, pipes, folders and a file of a terabyte stop nobody, and no link is followed', async () => {
    const { pool, ledger } = await host();
    const target = join(scratch(), 'target');
    plant(target, version1('lease', pool.devices[0].uuid));
    for (const name of ['link.lease', 'turn.lock']) fs.symlinkSync(target, join(ledger, name));
    execFileSync('mkfifo', [join(ledger, 'pipe.lease')]);
    fs.mkdirSync(join(ledger, 'folder.queue'));
    plant(join(ledger, 'huge.lease'), '');
    fs.truncateSync(join(ledger, 'huge.lease'), 2 ** 40);
    fs.writeFileSync(join(ledger, 'notes.txt'), 'not ours');
    expect(await admits(pool, {})).toBe(true);
    expect(entriesIn(ledger)).toEqual(['folder.queue', 'huge.lease']);
    expect([target, join(ledger, 'notes.txt')].map((path) => fs.existsSync(path))).toEqual([true, true]);
  });
});
