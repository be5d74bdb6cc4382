// Memory is credited to a lease only on evidence, and what is on its way back is not there yet.
import { once } from 'node:events';
import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { CLI, node, start } from '../support/children.mjs';
import { admits, fakeProbe, GiB, poolOf, waiting } from './support/cards.mjs';
import { host, jobArgs } from './support/host.mjs';
import { quoted, run, worker } from './support/jobs.mjs';
import { inPidNamespace } from './support/strangers.mjs';

const UNLISTED = { hideProcesses: true };
const ALLOCATE_AND_END = (size) => [process.execPath, '-e', `require('vramkit/testing').allocate('${size}')`];

async function loading(size, flags = []) {
  const job = worker(size);
  run(['--vram', size, ...flags], job.command);
  await job.started();
  return job;
}

/** A probe that can keep one reading from the driver, after the ledger has been read for it. */
function delayable(probe) {
  const delays = [];
  return {
    snapshot: (options) => delays.shift()?.(options) ?? probe.snapshot(options),
    /** Lets `passing` readings by. Resolves once the next has begun, with the function that finishes it. */
    delay: (passing) =>
      new Promise((begun) => {
        const delayed = (options) =>
          new Promise((answer) =>
            begun(async () => {
              answer(await probe.snapshot(options));
              await tick();
            }),
          );
        delays.push(...Array(passing), delayed);
      }),
  };
}

describe('where the driver lists no processes', () => {
  test.for([[['8G']], [['4G', '4G']]])(
    "what leases of %j leave in a process is not credited to another's job",
    async ([sizes]) => {
      const { pool, gpus } = await host('24G', UNLISTED);
      const job = await loading('8G');
      for (const size of sizes) await pool.use({ vram: size }, () => gpus.allocate(size));
      await expect(pool.acquire({ vram: '9G', timeoutMs: 300 })).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
      expect((await run(['--vram', '9G', '--wait', '0'], ['true']).ended).status).toBe(124);
      await job.load();
      expect(await admits(pool, { vram: '8G' })).toBe(true);
    },
  );

  test.for([
    [0, 'held'],
    [0, 'released'],
    [2, 'held'],
    [2, 'released'],
  ])('nor when reading %i after a release is overtaken by a lease, which is then %s', async ([passing, state]) => {
    const { gpus } = await host('24G', UNLISTED);
    const probe = delayable(gpus.probe);
    const pool = await poolOf({ scope: 'host', probe });
    await loading('8G');
    await pool.use({ vram: '4G' }, () => gpus.allocate('4G'));
    const finishReading = await probe.delay(passing);
    await pool.use({ vram: '4G' }, async () => {
      gpus.allocate('4G');
      if (state === 'held') await finishReading();
    });
    if (state === 'released') await finishReading();
    for (let reading = 0; reading < 4; reading++) expect(await admits(pool, { vram: '9G' })).toBe(false);
    expect(await admits(pool, { vram: '8G' })).toBe(true);
  });

  test('a process that frees what it took leaves nothing that counts twice', async () => {
    const { pool, gpus } = await host('24G', UNLISTED);
    await (await loading('8G')).load();
    await pool.use({ vram: '6G' }, async (lease) => {
      const memory = gpus.allocate('6G');
      await lease.usage();
      memory.free();
    });
    await expect(pool.acquire({ vram: '16G' })).resolves.toMatchObject({ vramBytes: 16 * GiB });
  });

  test('nor does a script that frees its memory, releases and ends at once', async () => {
    const { pool } = await host('24G', UNLISTED);
    await (await loading('8G')).load();
    const script = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      await pool.use({ vram: '6G' }, () => require('vramkit/testing').allocate('6G').free());
      await pool.close();
    });`);
    expect((await script.ended).status).toBe(0);
    expect(await admits(pool, { vram: '16G' })).toBe(true);
  });

  test('the floor falls when a process that has kept memory ends before its neighbour loads', async () => {
    const { pool } = await host('24G', UNLISTED);
    const service = node(`require('vramkit').GpuPool.create()
      .then((pool) => pool.use({ vram: '8G' }, () => void require('vramkit/testing').allocate('8G')))
      .then(() => { console.log('released'); process.stdin.resume(); });`);
    await service.says('released');
    const job = await loading('10G', ['--resident']);
    service.stdin.end();
    await service.ended;
    await (await pool.acquire({ vram: '14G' })).release({ freed: true });
    await job.load();
    await expect(pool.acquire({ vram: '14G' })).resolves.toMatchObject({ vramBytes: 14 * GiB });
  });

  test("a daemon's memory is not credited to a job that is still loading", async () => {
    const { pool } = await host('24G', UNLISTED);
    await loading('8G');
    const daemon = worker('8G');
    const wrapper = run(['--vram', '8G'], ['sh', '-c', `${quoted(daemon.command)} >&- 2>&- & read line`]);
    await daemon.started();
    await daemon.load();
    wrapper.stdin.end('\n');
    await wrapper.ended;
    await expect(pool.acquire({ vram: '9G', timeoutMs: 5000 })).rejects.toThrow('has 8 GiB available');
  });

  test('a job granted while memory returns does not count twice for ever', async () => {
    const { pool } = await host('24G', { ...UNLISTED, returnLagMs: 2500 });
    await run(['--vram', '10G'], ALLOCATE_AND_END('10G')).ended;
    await (await loading('10G', ['--resident'])).load();
    await expect(pool.acquire({ vram: '14G' })).resolves.toMatchObject({ vramBytes: 14 * GiB });
  });
});

describe.for([
  ['listed', {}],
  ['unlisted', UNLISTED],
])('while %s memory returns', ([, faults]) => {
  test('a request with no size waits for it', async () => {
    const { pool } = await host('24G', { ...faults, returnLagMs: 1500 });
    const job = await pool.spawn({}, process.execPath, jobArgs('20G'));
    await once(job.stdout, 'data');
    const { granted, heard } = await waiting(pool, {});
    job.stdin.end();
    expect((await granted).device.memory.freeBytes).toBe(24 * GiB);
    expect(heard.at(-1).reason).toContain('still getting 20 GiB back');
  });

  test('a nested request waits for it', async () => {
    await host('24G', { ...faults, returnLagMs: 1500 });
    const inner = quoted([process.execPath, CLI, 'run', '--quiet', '--vram', '20G', '--', ...ALLOCATE_AND_END('20G')]);
    expect(await run(['--quiet', '--vram', '20G'], ['sh', '-c', `${inner} && ${inner}`]).ended).toMatchObject({
      status: 0,
      stderr: '',
    });
  });
});

test('memory that is freed between the two calls is not taken for room, though unlisted memory hides it', async () => {
  const probe = fakeProbe(24);
  const pool = await poolOf({ probe });
  const [hidden, fickle] = [await pool.acquire({ vram: '8G' }), await pool.acquire({ vram: '8G' })];
  const [stranger, job] = [start('cat', []), start('cat', [])];
  probe.setUsed(0, 8);
  await Promise.all([hidden.attach(stranger.pid), fickle.attach(job.pid), hidden.markAllocated()]);
  // The list still has the job's 8 GiB, and the total has only the unlisted job's.
  let torn = 3;
  const { snapshot } = probe;
  vi.spyOn(probe, 'snapshot').mockImplementation(() => {
    probe.setUsed(0, 8, torn-- > 0 ? { [job.pid]: 8 } : {});
    return snapshot();
  });
  expect([await admits(pool, { vram: '16G' }), await admits(pool, { vram: '8G' })]).toEqual([false, true]);
});

test('nor between two containers, with a job that frees and allocates all the time', async (context) => {
  const { pool, gpus } = await host();
  const other = start('unshare', [
    ...inPidNamespace(context),
    process.execPath,
    '-e',
    `require('vramkit').GpuPool.create().then(async (pool) => {
      const lease = await pool.acquire({ vram: '8G' });
      require('vramkit/testing').allocate('8G');
      await lease.markAllocated();
      console.log('allocated');
      process.stdin.resume();
    });`,
  ]);
  await other.says('allocated');
  const fickle =
    "let held; setInterval(() => { held = held ? void held.free() : require('vramkit/testing').allocate('8G'); }, 25)";
  await pool
    .spawn({ vram: '8G' }, process.execPath, ['-e', `${fickle}; process.stdin.on('end', process.exit).resume()`])
    .then((job) => context.onTestFinished(() => void job.stdin.end()));
  gpus.setFaults({ delayMs: 2 });
  for (let tries = 0; tries < 150; tries++) expect(await admits(pool, { vram: '16G' })).toBe(false);
});

describe('a process that is out of descriptors', () => {
  const limited = (source) =>
    start('sh', [
      '-c',
      'ulimit -n 128; exec "$@"',
      'sh',
      process.execPath,
      '-e',
      `
    const { GpuPool } = require('vramkit');
    const fs = require('node:fs');
    const useAll = () => { const fds = []; try { for (;;) fds.push(fs.openSync('/dev/null')); } catch {} return () => fds.forEach((fd) => fs.closeSync(fd)); };
    (async () => { ${source} })();`,
    ]);

  test.for(['auto', 'host'])('waits, with scope %s, and is served once it can read again', async (scope) => {
    const { pool } = await host();
    const blocker = await pool.acquire({ vram: '16G' });
    const service = limited(`
      let freeAll;
      const onWarning = ({ message }) => { if (/requests wait/.test(message)) setTimeout(() => { freeAll(); console.log('read failed'); }, 100); };
      const pool = await GpuPool.create({ scope: '${scope}', pollIntervalMs: 10, onWarning });
      await pool.acquire({ vram: '16G', onWait: () => { freeAll ??= useAll(); } });
      console.log('granted');`);
    await service.says(/read failed|granted/);
    expect(service.output.stdout).toBe('read failed\n');
    await blocker.release();
    expect(await service.ended).toMatchObject({ status: 0, stdout: 'read failed\ngranted\n' });
  });

  test('does not make a pool that is blind to the host', async () => {
    await host();
    const service = limited(`
      const pool = await GpuPool.create();
      const probe = { snapshot: async () => first }, first = await pool.status();
      useAll();
      await GpuPool.create({ probe, scope: 'host' }).catch(({ code }) => fs.writeSync(1, code));
      await GpuPool.create().catch(({ code }) => fs.writeSync(1, ' ' + code));`);
    expect((await service.ended).stdout).toBe('LEDGER_UNAVAILABLE LEDGER_UNAVAILABLE');
  });
});

test("a lease is not blamed for what its process's next lease took during a reading", async () => {
  const { gpus } = await host();
  let meanwhile;
  const probe = {
    async snapshot(options) {
      const once = meanwhile;
      meanwhile = undefined;
      await once?.();
      return gpus.probe.snapshot(options);
    },
  };
  const pool = await poolOf({ probe });
  const first = await pool.acquire({ vram: '3G' });
  gpus.allocate('3G');
  meanwhile = () => pool.acquire({ vram: '2G' }).then(() => gpus.allocate('2G'));
  expect((await first.usage()).usedBytes).toBeLessThanOrEqual(3 * GiB);
  expect(pool.warnings).toEqual([]);
});
