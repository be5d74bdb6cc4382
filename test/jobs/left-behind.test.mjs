// A lease lasts as long as its job's processes, whatever becomes of its command, its pool or its holder.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { awaitJobEnd } from '../../dist/leases/job/left-behind.js';
import { identify, Supervisor } from '../../dist/process/index.js';
import { admits, fakeProbe, GiB, poolOf } from '../leases/support/cards.mjs';
import { host } from '../leases/support/host.mjs';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { asUser, publicCopy } from '../leases/support/strangers.mjs';
import { CLI, node, start, vramkit } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { fastClock } from './support/clock.mjs';

const inBackground = (job) => ['sh', '-c', `${quoted(job.command)} >/dev/null 2>&1 &`];

describe('a server that its script puts in the background', () => {
  test('keeps the lease after run has returned, and both run and status name it', async () => {
    const { pool, leases } = await host();
    const job = worker('16G');
    const { status, stderr } = await run(['--quiet', '--vram', '16G'], inBackground(job)).ended;
    const pid = await job.started();
    expect([status, stderr]).toEqual([0, expect.stringContaining(`the lease goes on for pid ${pid},`)]);
    expect((await pool.status()).leases).toMatchObject([{ leftBehind: true, attachedPids: [pid] }]);
    expect((await vramkit(['status']).ended).stdout).toMatch(new RegExp(`goes on[^]*pid\\s+${pid}`));
    await expect(pool.acquire({ vram: '16G', timeoutMs: 1000 })).rejects.toThrow('timed out');
    expect(await job.load()).toBe('loaded');
    job.end();
    await leases().toEqual([]);
  });

  test('keeps both leases under a run within a run', async () => {
    const { leases } = await host();
    const job = worker('8G');
    const inner = [process.execPath, CLI, 'run', '--vram', '8G', '--label', 'inner', '--', ...inBackground(job)];
    await run(['--vram', '16G', '--label', 'outer'], inner).ended;
    await leases().toEqual(['outer', 'inner']);
    job.end();
    await leases().toEqual([]);
  });

  test('teaches no size once it is on the GPU, since its peak may be yet to come', async () => {
    await host();
    const [job, report] = [worker('2G'), join(scratch(), 'report.json')];
    const wrapper = run(['--vram', '16G', '--report', report], ['sh', '-c', `${inBackground(job)[2]} read line`]);
    await job.started();
    await job.load();
    wrapper.stdin.end('\n');
    await wrapper.ended;
    expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({ outcome: 'succeeded', peakBytes: null });
  });

  test('is measured to its end under pool.spawn, and child.kill() stops it', async () => {
    const { pool } = await host();
    const job = worker('6G');
    const [command, ...args] = inBackground(job);
    const child = await pool.spawn({ vram: '16G' }, command, args);
    await Promise.all([job.started(), once(child, 'exit')]);
    await expect.poll(async () => (await pool.status()).leases).toMatchObject([{ leftBehind: true }]);
    await job.load();
    expect(child.kill()).toBe(true);
    expect(await child.lease.ended).toMatchObject({ peakBytes: 6 * GiB });
    expect([job.isRunning(), job.events()]).toEqual([false, ['loaded', 'SIGTERM']]);
  });

  test.for([
    ['exits at once, and the keeper takes over', ''],
    ['stays if it waits for lease.ended', "child.lease.ended.then(() => console.log('ended'))"],
  ])('its holder %s', async ([, waits]) => {
    const { pool, leases } = await host();
    const job = worker('16G');
    const holder = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      const child = await pool.spawn({ vram: '16G' }, 'sh', ${JSON.stringify(inBackground(job).slice(1))});
      ${waits}
    });`);
    await expect.poll(async () => (await pool.status()).leases).toMatchObject([{ leftBehind: true }]);
    if (!waits) await holder.ended;
    expect(await admits(pool, { vram: '16G' })).toBe(false);
    job.end();
    expect(await holder.ended).toMatchObject({ status: 0, stdout: waits && 'ended\n' });
    await leases().toEqual([]);
  });

  test('loses it to an explicit release', async () => {
    const { pool } = await host();
    const job = worker('16G');
    const child = await pool.spawn({ vram: '16G' }, 'sh', inBackground(job).slice(1));
    await job.started();
    await child.lease.release();
    expect([(await pool.status()).leases, job.isRunning()]).toEqual([[], true]);
  });
});

test('a helper that outlives its command by a moment is not left behind', async () => {
  const { pool } = await host();
  expect((await run(['--quiet'], ['sh', '-c', 'sleep 0.05 &']).ended).stderr).toBe('');
  expect((await pool.status()).leases).toEqual([]);
});

test('pool.close() releases only the leases that have no process', async () => {
  const { leases } = await host();
  const pool = await poolOf({ scope: 'host' });
  const [spawned, attached] = [worker('4G'), worker('4G')];
  await pool.spawn({ vram: '4G', label: 'spawned' }, spawned.command[0], spawned.command.slice(1));
  start(attached.command[0], attached.command.slice(1));
  await (await pool.acquire({ vram: '4G', label: 'attached' })).attach(await attached.started());
  await pool.acquire({ vram: '4G', label: 'in this process' });
  await pool.close();
  await leases().toEqual(['spawned', 'attached']);
  attached.end();
  await leases().toEqual(['spawned']);
  spawned.end();
  await leases().toEqual([]);
});

describe('past a minute', () => {
  /** The process stands for one that a command left behind, or with `isRoot` for the command itself. */
  async function watched({ isRoot = false } = {}) {
    await host();
    const job = worker('1G');
    start(job.command[0], job.command.slice(1));
    const id = identify(await job.started());
    const clock = fastClock();
    const supervisor = new Supervisor({ clock });
    if (isRoot) supervisor.add(id);
    else supervisor.addMember(id);
    const end = async () => {
      job.end();
      await expect.poll(job.isRunning).toBe(false);
    };
    return { job, id, clock, end, ended: () => awaitJobEnd(supervisor, () => fakeProbe(24)) };
  }

  test('a process that has left the GPU alone is no longer the job', async () => {
    const { id, clock, ended } = await watched();
    expect(await ended()).toEqual([id]);
    expect(Math.round(clock.now() / 1000)).toBe(60);
  });

  test.for([
    ['one that reached the GPU in time still is', {}],
    ['the command itself still is, on the GPU or not', { isRoot: true }],
  ])('%s', async ([, options]) => {
    const { job, clock, end, ended } = await watched(options);
    if (!options.isRoot) clock.at(55_000, job.load);
    clock.at(150_000, end);
    expect([await ended(), clock.now() >= 150_000]).toEqual([[], true]);
  });

  // ssh-agent hides its open files even from its own user, so only the driver's list can clear it.
  test.for([
    ['is let go if the driver lists everyone else', {}, '60'],
    ['is kept if the driver lists nobody beside memory in use', { hideProcesses: true }, 'kept'],
  ])('an ssh-agent %s', async ([, faults, expected], context) => {
    const agent = needProgram(context, 'ssh-agent', "Debian's openssh-client");
    const user = asUser(context, 65534);
    const cwd = publicCopy();
    const watcher = node(
      `const { allocate, simulateGpus } = require('vramkit/testing');
      const gpus = simulateGpus('24G', ${JSON.stringify(faults)});
      Object.assign(process.env, gpus.env);
      allocate('4G');
      const { identify, Supervisor } = require('./dist/process');
      const started = require('node:child_process').execFileSync(${JSON.stringify(agent)}, ['-s', '-a', 'agent'], { encoding: 'utf8' });
      const pid = Number(/PID=(\\d+)/.exec(started)[1]);
      const finish = (result) => { console.log(String(result)); process.kill(pid); gpus.close(); process.exit(); };
      let nowMs = 0;
      const sleep = async (ms) => { if ((nowMs += ms) > 150000) finish('kept'); };
      const supervisor = new Supervisor({ clock: { now: () => nowMs, sleep } });
      supervisor.addMember(identify(pid));
      require('./dist/leases/job/left-behind').awaitJobEnd(supervisor, () => gpus.probe).then(() => finish(Math.round(nowMs / 1000)));`,
      { cwd, ...user, env: { TMPDIR: cwd } },
    );
    expect(await watcher.ended).toMatchObject({ stdout: `${expected}\n`, stderr: '' });
  });
});
