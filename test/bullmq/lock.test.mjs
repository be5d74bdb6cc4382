import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { fleet, heldJobs } from './support/fleet.mjs';

const QUICK = { lockDuration: 1000, stalledInterval: 100 };
const lost = { name: 'AbortError', message: expect.stringContaining('Job 1 lost its lock on desk') };
const lockOf = (job) => `${job.toKey(job.id)}:lock`;

test.for(['returns', 'throws'])(
  'a run that blocks the event loop is aborted, and what it then %s is dropped',
  async (ending, context) => {
    const { queue, worker, finished, errors } = await fleet(context);
    let reason;
    const processor = async ({ attemptsStarted }, _lease, signal) => {
      if (attemptsStarted > 1) return 'whole';
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, QUICK.lockDuration + 100);
      await once(signal, 'abort');
      reason = signal.reason;
      if (ending === 'throws') throw reason;
      return 'cut short';
    };
    await worker('desk', '24G', processor, QUICK);
    expect((await finished(await queue.add('job', {}, { vram: '8G' }))).returnvalue).toBe('whole');
    expect(reason).toMatchObject(lost);
    expect(errors.splice(0)).toEqual([reason]);
  },
);

test('of two runs of a job on one worker, only the first is aborted, and it keeps its lease', async (context) => {
  const { queue, worker, client, finished, errors } = await fleet(context);
  const runs = [];
  const processor = (_job, lease, signal) => new Promise((end) => runs.push({ lease, signal, end }));
  // The job starts again well before the first run's lock is due for renewal.
  await worker('desk', '24G', processor, { concurrency: 2, lockDuration: 6000, stalledInterval: 50 });
  const job = await queue.add('job', {}, { vram: '8G' });
  await expect.poll(() => runs).toHaveLength(1);
  await client.del(lockOf(job));
  await expect.poll(() => runs.map(({ signal }) => signal.aborted)).toEqual([true, false]);
  expect(await Promise.race([runs[0].lease.ended, sleep(50, 'held')])).toBe('held');

  runs[0].end('first');
  await runs[0].lease.ended;
  runs[1].end('second');
  expect((await finished(job)).returnvalue).toBe('second');
  expect(errors.splice(0)).toMatchObject([lost]);
});

test('a run is aborted when its lock runs out while Redis is away', async (context) => {
  const { queue, worker, redis, errors } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '24G', jobs.processor, QUICK);
  await queue.add('job', {}, { vram: '8G' });
  await jobs.haveStarted('job');
  await redis.kill();
  await expect.poll(() => jobs.running.get('job').signal.reason).toMatchObject(lost);
  await redis.start();
  errors.length = 0;
});

test('under skipLockRenewal, a run goes on for as long as it extends its own lock', async (context) => {
  const { queue, worker, errors } = await fleet(context);
  let ranMs;
  const processor = async (job, _lease, signal) => {
    const startedAt = performance.now();
    await job.extendLock(job.token, 2500);
    await once(signal, 'abort');
    ranMs = performance.now() - startedAt;
  };
  await worker('desk', '24G', processor, { lockDuration: 1000, skipLockRenewal: true });
  await queue.add('job', {});
  await expect.poll(() => ranMs).toBeDefined();
  expect(ranMs).toBeGreaterThan(2400);
  expect(errors.splice(0)).toMatchObject([lost]);
});
