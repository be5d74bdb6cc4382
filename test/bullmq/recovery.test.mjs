import { expect, test } from 'vitest';
import { node } from '../support/children.mjs';
import { fleet } from './support/fleet.mjs';

const QUICK = { concurrency: 4, lockDuration: 3000, stalledInterval: 250, heartbeatMs: 250, runRetryDelay: 100 };

const addJobs = (queue, count, ms) =>
  Promise.all(
    Array.from({ length: count }, (_, n) => `${2 + (n % 3)}G`).map((vram) => queue.add('job', { vram, ms }, { vram })),
  );

test("a killed worker's jobs run again, and it goes offline", async (context) => {
  const { queue, cards, workerProcess, finished } = await fleet(context);
  const jobs = await addJobs(queue, 20, 10);
  const doomed = await workerProcess('desk', cards('24G'), { ...QUICK, hang: true });
  await doomed.says(/(holding \d+\s+){4}/);
  doomed.kill('SIGKILL');
  await workerProcess('rack', cards('24G'), QUICK);

  const done = await Promise.all(jobs.map(finished));
  expect(done.map(({ returnvalue }) => returnvalue)).toEqual(jobs.map(() => 'rack'));
  expect(done.filter(({ attemptsStarted }) => attemptsStarted === 2).map(({ id }) => id)).toEqual(['1', '2', '3', '4']);
  await expect.poll(() => queue.workers()).toMatchObject([{ online: false }, { host: 'rack', online: true }]);
});

test('killing and restarting a Redis that persists loses no job', async (context) => {
  const { queue, redis, cards, workerProcess, errors } = await fleet(context, { persist: true });
  await addJobs(queue, 100, 100);
  const workers = await Promise.all(['desk', 'rack'].map((host) => workerProcess(host, cards('24G'), QUICK)));
  await expect.poll(async () => (await queue.getJobCounts()).completed).toBeGreaterThan(0);
  expect((await queue.getJobCounts()).waiting).toBeGreaterThan(0);
  await redis.kill();
  for (const worker of workers) await worker.says('ECONNREFUSED');
  const addedMeanwhile = queue.add('job', { vram: '9G', ms: 1 }, { vram: '9G' });
  await redis.start();

  await addedMeanwhile;
  await expect
    .poll(() => queue.getJobCounts())
    .toEqual({ waiting: 0, active: 0, delayed: 0, completed: 101, failed: 0 });
  await expect.poll(() => queue.workers()).toMatchObject([{ online: true }, { online: true }]);
  errors.length = 0;
});

test('after a Redis that kept nothing, the fleet finds itself again', async (context) => {
  const { queue, redis, worker, finished, errors } = await fleet(context);
  await worker('desk', '8G', undefined, { heartbeatMs: 100 });
  await finished(await queue.add('job', {}, { vram: '1G' }));
  await redis.kill();
  await redis.start();
  await expect.poll(() => queue.workers()).toMatchObject([{ online: true }]);
  for (const vram of ['1G', '2G'])
    expect((await finished(await queue.add('job', {}, { vram }))).returnvalue).toBe('desk');
  errors.length = 0;
});

test.for(['there', 'away'])('a closed worker lets its process end while Redis is %s', async (state, context) => {
  const { queue, redis, cards, workerProcess, finished, errors } = await fleet(context);
  const worker = await workerProcess('desk', cards('8G'));
  await finished((await addJobs(queue, 1, 1))[0]);
  if (state === 'away') {
    await redis.kill();
    await worker.says('ECONNREFUSED');
  }
  worker.stdin.end();
  expect(await worker.ended).toMatchObject(state === 'away' ? { status: 0 } : { status: 0, stderr: '' });
  errors.length = 0;
});

test('a queue and a worker that never reached Redis can be closed', async (context) => {
  const { redis, cards, errors } = await fleet(context);
  await redis.kill();
  const source = `const { GpuQueue, GpuWorker } = require('vramkit/bullmq');
    const options = { connection: ${JSON.stringify(redis.connection)} };
    const both = [new GpuQueue('jobs', options), new GpuWorker('jobs', () => {}, options)];
    both[1].waitUntilReady().catch((error) => console.log(error.code));
    for (const one of both) one.on('error', () => one.close());`;
  const { status, stdout, stderr } = await node(source, { env: cards('8G').env }).ended;
  expect([status, stdout], stderr).toEqual([0, 'POOL_CLOSED\n']);
  errors.length = 0;
});

// Vitest fails the run on an unhandled rejection, which would end a user's process.
test('a worker closes quietly at any moment of opening a new class', async (context) => {
  const { queue, worker } = await fleet(context);
  for (let turns = 0; turns < 40; turns++) {
    const desk = await worker(`desk${turns}`, '8G');
    await queue.add('job', {}, { host: `desk${turns}` });
    for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
    await desk.close(true);
  }
  expect((await queue.workers()).filter(({ online }) => online)).toEqual([]);
});
