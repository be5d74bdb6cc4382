import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DelayedError, UnrecoverableError } from 'bullmq';
import { expect, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { fleet, GiB, heldJobs } from './support/fleet.mjs';

test('a job runs under its lease, which ends with it however it ends', async (context) => {
  const { queue, worker, cards, finished } = await fleet(context);
  const gpus = cards('24G');
  const pool = await GpuPool.create({ probe: gpus.probe });
  const heard = [];
  const processor = async (job, lease) => {
    if (job.name === 'throws') throw undefined;
    if (job.name === 'gives up') throw new UnrecoverableError('no use');
    await job.updateProgress(50);
    return { env: lease.env, leases: (await pool.status()).leases };
  };
  const desk = await worker('desk', gpus, processor, { pool });
  for (const event of ['active', 'progress', 'completed', 'failed']) desk.on(event, () => heard.push(event));

  const { env, leases } = (await finished(await queue.add('job', {}, { vram: '5G' }))).returnvalue;
  expect(leases).toMatchObject([{ id: env.VRAMKIT_LEASE, vramBytes: 5 * GiB }]);
  expect(env.CUDA_VISIBLE_DEVICES).toBe(pool.devices[0].uuid);
  await expect.poll(() => heard).toEqual(['active', 'progress', 'completed']);
  const plain = await finished(await queue.add('job', {}));
  expect(plain.returnvalue).toMatchObject({ env: { CUDA_VISIBLE_DEVICES: '-1' }, leases: [] });

  const retried = { vram: '5G', attempts: 3, backoff: 30 };
  expect(await finished(await queue.add('throws', {}, retried))).toMatchObject({ attemptsMade: 3 });
  expect(await finished(await queue.add('gives up', {}, retried))).toMatchObject({ attemptsMade: 1 });
  await desk.close();
  expect(heard.filter((event) => event === 'failed')).toHaveLength(4);
  expect((await pool.status()).leases).toEqual([]);
});

test('a job whose folder is missing fails before its processor runs', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const root = scratch();
  await worker('desk', '8G', (job) => job.opts.cwd, { mountRoots: [root] });
  expect((await finished(await queue.add('job', {}, { cwd: root }))).returnvalue).toBe(root);
  const missing = await finished(await queue.add('job', {}, { cwd: join(root, 'absent') }));
  expect(missing).toMatchObject({ returnvalue: null, failedReason: expect.stringContaining('not there on desk') });
});

test('a timed-out job fails, and keeps its slot and its memory until it ends', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '24G', jobs.processor);
  const slow = await queue.add('slow', {}, { vram: '16G', timeoutMs: 50 });
  await queue.add('next', {});
  expect((await finished(slow)).failedReason).toBe('The job timed out after 50ms on desk.');
  expect(jobs.running.get('slow').signal.reason.name).toBe('TimeoutError');
  await expect.poll(() => queue.workers()).toMatchObject([{ activeJobs: 0, parkedJobs: 1, freeVramBytes: 8 * GiB }]);
  expect(jobs.started).toEqual(['slow']);
  jobs.end('slow');
  await jobs.haveStarted('slow', 'next');
  expect(await slow.getState()).toBe('failed');
});

test('a process that a timed-out job attached keeps its lease, also past zombieTtlMs', async (context) => {
  const { queue, worker, cards, finished } = await fleet(context);
  const gpus = cards('24G');
  const pool = await GpuPool.create({ probe: gpus.probe });
  const program = start('sleep', ['600']);
  const processor = async (_job, lease, signal) => {
    await lease.attach(program.pid);
    if (!signal.aborted) await once(signal, 'abort');
  };
  await worker('desk', gpus, processor, { pool, timeoutMs: 200, zombieTtlMs: 1 });
  await finished(await queue.add('slow', {}, { vram: '16G' }));
  await expect.poll(() => queue.workers()).toMatchObject([{ activeJobs: 0, parkedJobs: 0 }]);
  expect((await pool.status()).leases).toMatchObject([{ attachedPids: [program.pid] }]);
  program.kill();
  await expect.poll(async () => (await pool.status()).leases).toEqual([]);
});

test('a park ends after zombieTtlMs', async (context) => {
  const { queue, worker } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '24G', jobs.processor, { timeoutMs: 20, zombieTtlMs: 100 });
  for (const name of ['slow', 'next']) await queue.add(name, {}, { vram: '16G' });
  await jobs.haveStarted('slow', 'next');
});

test('close finishes the jobs that run, and takes no more', async (context) => {
  const { queue, worker } = await fleet(context);
  const jobs = heldJobs();
  const desk = await worker('desk', '24G', jobs.processor, { concurrency: 4 });
  for (const name of ['running', 'waiting']) await queue.add(name, {}, { vram: '16G' });
  await jobs.haveStarted('running');
  const closing = desk.close();
  await queue.add('late', {}, { vram: '1G' });
  expect(await queue.workers()).toMatchObject([{ online: true }]);
  jobs.end('running');
  await closing;
  expect(await queue.getJobCounts()).toMatchObject({ completed: 1, waiting: 2, active: 0 });
  expect(await queue.workers()).toMatchObject([{ online: false }]);
});

test('a job that is cut off by a forced close keeps its lease, and runs again elsewhere', async (context) => {
  const { queue, worker, cards, finished } = await fleet(context);
  const jobs = heldJobs();
  const gpus = cards('24G');
  const onlooker = await GpuPool.create({ probe: gpus.probe });
  const quick = { lockDuration: 500, stalledInterval: 100 };
  const desk = await worker('desk', gpus, jobs.processor, quick);
  const job = await queue.add('job', {}, { vram: '16G' });
  await jobs.haveStarted('job');
  const graceful = desk.close();
  await Promise.all([graceful, desk.close(true)]);
  expect(jobs.running.get('job').signal.aborted).toBe(true);
  expect((await onlooker.status()).leases).toHaveLength(1);

  await worker('rack', '24G', undefined, quick);
  expect((await finished(job)).returnvalue).toBe('rack');
  jobs.end('job');
  await expect.poll(async () => (await onlooker.status()).leases).toEqual([]);
});

test("a long job's lock is renewed, also while the worker closes", async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const desk = await worker('desk', '8G', () => sleep(3000, 'desk'), { lockDuration: 2000, stalledInterval: 100 });
  const active = once(desk, 'active');
  const job = await queue.add('job', {}, { vram: '1G' });
  await active;
  await desk.close();
  expect(await finished(job)).toMatchObject({ returnvalue: 'desk', attemptsStarted: 1 });
});

test('a delayed job starts when it is due, on a worker that has room then', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '24G', jobs.processor);
  const job = await queue.add('job', {}, { vram: '1G', delay: 1500 });
  await queue.add('filler', {}, { host: 'desk' });
  await jobs.haveStarted('filler');
  const postponeOnce = async (running) => {
    if (running.attemptsStarted > 1) return 'rack';
    await running.moveToDelayed(Date.now() + 50, running.token);
    throw new DelayedError();
  };
  await worker('rack', '24G', postponeOnce);
  const done = await finished(job);
  expect(done).toMatchObject({ returnvalue: 'rack', attemptsStarted: 2 });
  expect(done.processedOn - job.timestamp).toBeGreaterThanOrEqual(1550);
});

test('a rate limit holds across classes, without a busy loop', async (context) => {
  const { queue, worker, cards, finished, client } = await fleet(context);
  const jobs = await Promise.all([1, 2, 3].map((size) => queue.add('job', {}, { vram: `${size}G` })));
  await worker('desk', cards('24G'), undefined, { concurrency: 4, limiter: { max: 1, duration: 500 } });
  const starts = (await Promise.all(jobs.map(finished))).map(({ processedOn }) => processedOn);
  expect(Math.max(...starts) - Math.min(...starts)).toBeGreaterThan(900);
  // Every fetch asks for the delayed jobs.
  const [, fetches] = /cmdstat_zrangebyscore:calls=(\d+)/.exec(await client.info('commandstats'));
  expect(Number(fetches)).toBeLessThan(30);
});

test('a paused class is passed over until it is resumed', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const paused = await queue.add('paused', {}, { vram: '2G' });
  const [itsQueue] = await queue.queues();
  await itsQueue.pause();
  await worker('desk', '8G');
  await finished(await queue.add('other', {}, { vram: '3G' }));
  expect(await paused.isCompleted()).toBe(false);
  await itsQueue.resume();
  expect((await finished(paused)).returnvalue).toBe('desk');
});

test("a worker takes the caller's Redis client, and leaves it open", async (context) => {
  const { queue, worker, finished, client } = await fleet(context);
  const desk = await worker('desk', '8G', undefined, { connection: client });
  expect((await finished(await queue.add('job', {}, { vram: '1G' }))).returnvalue).toBe('desk');
  await desk.close();
  expect(await client.ping()).toBe('PONG');
});

test('a worker that cannot start says why, and is not announced', async (context) => {
  const { queue, worker, cards, errors } = await fleet(context);
  const gpus = cards('8G');
  const starting = worker('desk', gpus, undefined, { pool: { probe: gpus.probe, devices: [3] } });
  await expect(starting).rejects.toMatchObject({ code: 'NO_DEVICES' });
  expect(errors.splice(0)).toMatchObject([{ code: 'NO_DEVICES' }]);
  expect(await queue.workers()).toEqual([]);
});
