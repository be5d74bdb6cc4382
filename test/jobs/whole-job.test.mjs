// A job is all its processes, whichever of them is killed and however the others were started.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { admits, GiB, waiting } from '../leases/support/cards.mjs';
import { host } from '../leases/support/host.mjs';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { CLI, node } from '../support/children.mjs';

/** Starts a program with no descriptor but the first three, as Python's subprocess does, and leaves it an orphan. */
const launcher = (options) => [
  process.execPath,
  '-e',
  `require('node:child_process').spawn(process.argv[1], process.argv.slice(2), { stdio: 'ignore', detached: true, ${options} }).unref()`,
  '--',
];
const BARE_ENVIRONMENT = "env: { ...process.env, VRAMKIT_LEASE: '' }";

/** Shell scripts that start a worker, print their own pid, and go on. */
const STARTS = {
  'in the foreground': (command) => `echo $$; ${quoted(command)}; :`,
  'as an orphan without the lock': (command) => `${quoted([...launcher(''), ...command])}; echo $$; exec sleep 600`,
  'as an orphan with no trace of the lease': (command) =>
    `${quoted([...launcher(BARE_ENVIRONMENT), ...command])}; echo $$; exec sleep 600`,
};

async function started(how, job, { flags = [], before = [] } = {}) {
  const wrapper = run(['--quiet', '--vram', '16G', ...flags], [...before, 'sh', '-c', STARTS[how](job.command)], {
    detached: true,
  });
  await Promise.all([job.started(), wrapper.says(/\d\n/)]);
  return { wrapper, shell: Number(wrapper.output.stdout) };
}

describe.for(Object.keys(STARTS))('a worker started %s', (how) => {
  test('gets the signal that run was sent, once, and keeps the lease until it is gone', async () => {
    const { pool, leases } = await host();
    const job = worker('16G', { ignores: ['SIGTERM'] });
    const { wrapper } = await started(how, job);
    wrapper.kill('SIGTERM');
    await expect.poll(job.events).toEqual(['SIGTERM']);
    expect([await admits(pool, { vram: '16G' }), await job.load()]).toEqual([false, 'loaded']);
    job.end();
    expect(await wrapper.ended).toMatchObject({ status: 143 });
    expect(job.events()).toEqual(['SIGTERM', 'loaded']);
    await leases().toEqual([]);
  });

  test('is killed with its shell, before the lease ends', async () => {
    const { pool } = await host();
    const job = worker('16G');
    const { shell } = await started(how, job);
    const { granted } = await waiting(pool, { vram: '16G' });
    process.kill(shell, 'SIGKILL');
    await granted;
    expect([job.isRunning(), job.events()]).toEqual([false, []]);
  });

  test('keeps the lease when both the wrapper and the shell are killed', async () => {
    const { pool, leases } = await host();
    const job = worker('16G');
    const { wrapper, shell } = await started(how, job);
    await job.load();
    await expect
      .poll(async () => (await pool.status()).leases[0].devices[0])
      .toMatchObject({ usedBytes: 16 * GiB, estimated: false });
    wrapper.kill('SIGKILL');
    process.kill(shell, 'SIGKILL');
    await expect(pool.acquire({ timeoutMs: 1000 })).rejects.toThrow('not to be shared');
    job.end();
    await leases().toEqual([]);
  });
});

test('a worker that ignores the signal is killed after 10 s', async () => {
  await host();
  const job = worker('1G', { ignores: ['SIGTERM'] });
  const { wrapper } = await started('in the foreground', job);
  wrapper.kill('SIGTERM');
  await wrapper.ended;
  expect([job.isRunning(), job.events()]).toEqual([false, ['SIGTERM']]);
});

test('a signal to the whole group is not sent to its members again', async () => {
  await host();
  const job = worker('1G', { ignores: ['SIGHUP'] });
  const { wrapper } = await started('in the foreground', job);
  process.kill(-wrapper.pid, 'SIGHUP');
  await expect(
    Promise.race([wrapper.ended, new Promise((resolve) => setTimeout(resolve, 500, 'waits'))]),
  ).resolves.toBe('waits');
  job.end();
  await wrapper.ended;
  expect(job.events()).toEqual(['SIGHUP']);
});

test.for([
  [
    'a shell that traps the signal and exits',
    (job) => `trap 'exit 0' TERM; echo $$; ${job} & wait`,
    (wrapper) => wrapper.pid,
  ],
  [
    'a shell whose inner shell dies',
    (job) => `sh -c ${quoted([`echo $$; ${job}; :`])}; exit`,
    (wrapper) => Number(wrapper.output.stdout),
  ],
])('%s leaves no worker behind', async ([, script, target]) => {
  await host();
  const job = worker('1G');
  const wrapper = run(['--quiet'], ['sh', '-c', script(quoted(job.command))]);
  await Promise.all([job.started(), wrapper.says(/\d\n/)]);
  process.kill(target(wrapper), 'SIGTERM');
  await wrapper.ended;
  expect([job.isRunning(), job.events()]).toEqual([false, ['SIGTERM']]);
});

test('under a run within a run, both leases last as long as the worker', async () => {
  const { leases } = await host();
  const job = worker('8G', { ignores: ['SIGTERM'] });
  const before = [process.execPath, CLI, 'run', '--quiet', '--vram', '8G', '--label', 'inner', '--'];
  const { wrapper } = await started('in the foreground', job, { flags: ['--label', 'outer'], before });
  wrapper.kill('SIGTERM');
  await expect.poll(job.events).toEqual(['SIGTERM']);
  await leases().toEqual(['outer', 'inner']);
  job.end();
  await wrapper.ended;
  await leases().toEqual([]);
});

test('run collects the orphans that end while its job goes on', async () => {
  await host();
  const wrapper = run(['--quiet'], ['sh', '-c', '(sleep 0.1 & echo $!); read line']);
  await wrapper.says(/\d\n/);
  await expect.poll(() => existsSync(`/proc/${Number(wrapper.output.stdout)}`)).toBe(false);
  wrapper.stdin.end('\n');
  expect((await wrapper.ended).status).toBe(0);
});

describe('pool.spawn', () => {
  test.for(['in the foreground', 'as an orphan without the lock'])(
    'ends a worker started %s with its command',
    async (how) => {
      const { pool } = await host();
      const job = worker('6G', { ignores: ['SIGTERM'] });
      const child = await pool.spawn({ vram: '16G' }, 'sh', ['-c', STARTS[how](job.command)]);
      await Promise.all([job.started(), once(child.stdout, 'data')]);
      child.kill();
      await expect.poll(job.events).toEqual(['SIGTERM']);
      await job.load();
      expect(await child.lease.usage()).toMatchObject({ usedBytes: 6 * GiB, source: 'process' });
      job.end();
      expect(await child.lease.ended).toMatchObject({ peakBytes: 6 * GiB, peakSource: 'exact', outgrown: false });
      expect(job.isRunning()).toBe(false);
    },
  );

  test('with enforce, a job that outgrows its lease is ended', async () => {
    const { pool } = await host();
    const job = worker('6G');
    const child = await pool.spawn({ vram: '4G', enforce: true }, job.command[0], job.command.slice(1));
    await job.started();
    await job.load();
    expect(await child.lease.ended).toMatchObject({ outgrown: true, enforced: true });
    expect([job.events(), pool.warnings]).toMatchObject([['loaded', 'SIGTERM'], [{ code: 'LEASE_OUTGROWN' }]]);
  });
});

test('a lease with an attached process outlives its killed holder', async () => {
  const { pool, leases } = await host();
  const job = worker('16G');
  const holder =
    node(`require('vramkit').GpuPool.create().then((pool) => pool.use({ vram: '16G', label: 'held' }, async (lease) => {
    const [program, ...args] = ${JSON.stringify(job.command)};
    await lease.attach(require('node:child_process').spawn(program, args, { stdio: 'ignore' }).pid);
    console.log('attached');
    await new Promise(() => {});
  }));`);
  await Promise.all([job.started(), holder.says('attached')]);
  holder.kill('SIGKILL');
  await holder.ended;
  await expect(pool.acquire({ vram: '16G', timeoutMs: 1000 })).rejects.toThrow('"held"');
  expect(await job.load()).toBe('loaded');
  job.end();
  await leases().toEqual([]);
});

test.for([
  ['the driver', {}, 'process'],
  ['growth', { hideProcesses: true }, 'estimate'],
])('a nested lease has its own usage, by %s', async ([, faults, source]) => {
  const { pool } = await host('24G', faults);
  vi.stubEnv('VRAMKIT_LIMIT', '0'); // or the guard's count would stand in for an estimate
  const job = worker('3G');
  const wrapper = run(
    ['--quiet', '--vram', '16G'],
    [process.execPath, CLI, 'run', '--vram', '8G', '--', ...job.command],
  );
  await job.started();
  await job.load();
  const used = { usedBytes: 3 * GiB, estimated: source === 'estimate' };
  expect((await pool.status()).leases.map(({ devices }) => devices[0])).toMatchObject([
    used,
    { ...used, heldBackBytes: null },
  ]);
  job.end();
  await wrapper.ended;
});

test('a job that ends with its holder does so even if the holder is killed as it starts', async () => {
  const { leases } = await host();
  const holder = node(`
    const cp = require('node:child_process'), { spawn } = cp;
    cp.spawn = (program, ...rest) => {
      const child = spawn(program, ...rest);
      if (program === 'sleep') process.kill(process.pid, 'SIGKILL');
      return child;
    };
    require('vramkit').GpuPool.create({ scope: 'host' }).then((pool) =>
      pool.spawnWith({ request: { vram: '1G' }, command: 'sleep', args: ['100'], options: { stdio: 'ignore' } }, { stopGraceMs: 1000 }));`);
  expect((await holder.ended).signal).toBe('SIGKILL');
  await leases().toEqual([]);
});
