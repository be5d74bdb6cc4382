import { expect, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { fleet, GiB, heldJobs } from './support/fleet.mjs';

/** A job that needs nothing and ranks last. Once it has run, the worker has weighed every job before it. */
async function settle(queue, jobs, name = 'last') {
  await queue.add(name, {}, { priority: -1000 });
  await expect.poll(() => jobs.started).toContain(name);
  jobs.started.splice(jobs.started.indexOf(name), 1);
  jobs.end(name);
}

test('a job goes only to a host that meets its needs', async (context) => {
  const { queue, worker, finished, warnings } = await fleet(context);
  const say = (host) => (_job, lease) =>
    `${host} ${Number((lease.vramBytes / GiB).toFixed(1))} ${lease.devices.length}`;
  const none = { source: 'none', simulated: true, devices: [], warnings: [] };
  await worker('desk', '8G', say('desk'), { aliases: ['small'], tags: ['fp8'] });
  await worker('rack', '24G', say('rack'));
  await worker('nas', { probe: { snapshot: async () => none } }, say('nas'));
  expect(warnings).toMatchObject([
    { code: 'NO_DEVICES', message: expect.stringContaining('only jobs that need no GPU') },
  ]);
  for (const [options, result] of [
    [{ vram: '20G' }, 'rack 20 1'],
    [{ host: 'small', vram: '1G' }, 'desk 1 1'],
    [{ requires: { tags: ['fp8'], gpu: true } }, 'desk 2 1'],
    [{ requires: { tags: ['cuda-24gb'] } }, 'rack 20.6 1'],
    [{ requires: { gpu: false } }, 'nas 0 0'],
    [{ host: 'rack' }, 'rack 0 0'],
  ]) {
    expect((await finished(await queue.add('job', {}, options))).returnvalue).toBe(result);
  }
});

test('higher priorities go first, then the earlier, across classes', async (context) => {
  const { queue, worker } = await fleet(context);
  const priorities = [0, 5, -3, 0, 1e6, 5, undefined, -1e6, 0, 5];
  await Promise.all(priorities.map((priority, n) => queue.add(`${n}`, {}, { priority, vram: `${1 + (n % 4)}G` })));
  const order = [];
  await worker('desk', '8G', ({ name }) => order.push(Number(name)));
  await expect.poll(() => order).toEqual([4, 1, 5, 9, 0, 3, 6, 8, 2, 7]);
});

test('a job does not sit on a full worker, and starts once on the first that has room', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  const [onDesk, onRack] = [heldJobs(), heldJobs()];
  await worker('desk', '24G', onDesk.processor, { concurrency: 4 });
  await queue.add('first', {}, { vram: '16G' });
  const second = await queue.add('second', {}, { vram: '16G' });
  await settle(queue, onDesk);
  expect(await second.getState()).toBe('prioritized');

  await worker('rack', '24G', onRack.processor, { concurrency: 4 });
  await onRack.haveStarted('second');
  onRack.end('second');
  expect((await finished(second)).attemptsStarted).toBe(1);
  expect(onDesk.started).toEqual(['first']);
});

test.for([
  ['memory', { concurrency: 4 }],
  ['slots', { concurrency: 1 }],
])('workers that are out of %s keep no job from the one that has room', async ([, options], context) => {
  const { queue, worker, finished } = await fleet(context);
  const jobs = heldJobs();
  for (const host of ['a', 'b', 'c']) {
    await worker(host, '24G', jobs.processor, options);
    await queue.add(host, {}, { host, vram: '16G' });
  }
  // Each host starts its job in its own time.
  await expect.poll(() => jobs.started.toSorted()).toEqual(['a', 'b', 'c']);
  await worker('free', '24G');
  for (let n = 0; n < 8; n++) {
    const { returnvalue, attemptsStarted } = await finished(await queue.add('job', {}, { vram: '12G' }));
    expect([returnvalue, attemptsStarted]).toEqual(['free', 1]);
  }
});

test('small jobs pass a large one only until they are all that is in its way', async (context) => {
  const { queue, worker, cards } = await fleet(context);
  const jobs = heldJobs();
  const { probe } = cards('24G');
  await worker('desk', { probe }, jobs.processor, { concurrency: 8, pool: { probe, backfillMs: Infinity } });
  await queue.add('early', {}, { vram: '12G' });
  await queue.add('large', {}, { vram: '20G' });
  for (const name of ['s1', 's2', 's3', 's4']) await queue.add(name, {}, { vram: '5G' });
  await jobs.haveStarted('early', 's1', 's2');
  await settle(queue, jobs, 'weighed');
  jobs.end('early', 's1');
  await settle(queue, jobs);
  expect(jobs.started).toEqual(['early', 's1', 's2']);
  jobs.end('s2');
  await jobs.haveStarted('early', 's1', 's2', 'large');
});

test('only one card is kept for a large job', async (context) => {
  const { queue, worker } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '2x24G', jobs.processor, { concurrency: 8 });
  await queue.add('a', {}, { vram: '14G' });
  await queue.add('b', {}, { vram: '12G' });
  await jobs.haveStarted('a', 'b');
  await queue.add('large', {}, { vram: '20G', priority: 1 });
  for (const name of ['s1', 's2']) await queue.add(name, {}, { vram: '8G' });
  await settle(queue, jobs);
  expect(jobs.started).toEqual(['a', 'b', 's1']);
  expect(jobs.running.get('s1').lease.device.uuid).toBe(jobs.running.get('a').lease.device.uuid);
  jobs.end('b');
  await jobs.haveStarted('a', 'b', 's1', 'large');
});

test('a card is not kept for a job that other programs leave no room for', async (context) => {
  const { queue, worker, cards } = await fleet(context);
  const jobs = heldJobs();
  const gpus = cards('24G');
  const foreign = gpus.allocate('10G');
  await worker('desk', gpus, jobs.processor, { concurrency: 8 });
  await queue.add('large', {}, { vram: '20G' });
  for (const name of ['s1', 's2', 's3']) await queue.add(name, {}, { vram: '4G' });
  await jobs.haveStarted('s1', 's2', 's3');
  jobs.end('s1', 's2', 's3');
  foreign.free();
  await jobs.haveStarted('s1', 's2', 's3', 'large');
});

test("a worker shares its pool's ledger, waits in its queue, and withdraws when the job is gone", async (context) => {
  const { queue, worker, cards, finished } = await fleet(context);
  const gpus = cards('80G,24G');
  const pool = await GpuPool.create({ probe: gpus.probe, devices: [1] });
  const held = await pool.acquire({ vram: '20G' });
  const desk = await worker('desk', gpus, undefined, { pool });
  expect(await queue.workers()).toMatchObject([{ totalVramBytes: 24 * GiB, freeVramBytes: 4 * GiB }]);
  const waiting = async () => (await pool.status()).waiting;

  const removed = await queue.add('job', {}, { vram: '8G', priority: 7 });
  await expect.poll(waiting).toMatchObject([{ label: 'queue jobs', priority: 7, vramBytes: 8 * GiB }]);
  await removed.remove();
  await expect.poll(waiting).toEqual([]);

  const job = await queue.add('job', {}, { vram: '8G' });
  await expect.poll(waiting).toHaveLength(1);
  await held.release();
  expect((await finished(job)).returnvalue).toBe('desk');
  await desk.close();
  expect((await pool.status()).leases).toEqual([]);
  await (await pool.acquire({ vram: '24G', timeoutMs: 0 })).release();
});

test('jobs that ask for CPUs are counted before they show in any measurement', async (context) => {
  const margins = { cpus: 10_000 };
  const { queue, worker } = await fleet(context, { margins });
  const jobs = heldJobs();
  await worker('desk', '8G', jobs.processor, { concurrency: 8, margins });
  for (const name of ['a', 'b']) await queue.add(name, {}, { cpus: 8000 });
  await settle(queue, jobs);
  expect(jobs.started).toEqual(['a']);
  jobs.end('a');
  await jobs.haveStarted('a', 'b');
});

test('a job that the pool can never hold is left to another worker', async (context) => {
  const { queue, worker, cards, finished, errors } = await fleet(context);
  await worker('desk', cards([{ memory: '24G', reserved: '2G' }]));
  const large = await queue.add('large', {}, { vram: '22G' });
  expect((await finished(await queue.add('small', {}, { vram: '1G' }))).returnvalue).toBe('desk');
  expect(errors.splice(0)).toMatchObject([{ code: 'NEVER_FITS' }]);
  await worker('rack', '48G');
  expect(await finished(large)).toMatchObject({ returnvalue: 'rack', attemptsStarted: 1 });
});

test('a host whose card is lost keeps its size, runs other jobs, and goes on when it is back', async (context) => {
  const { queue, worker, cards, finished } = await fleet(context);
  const gpus = cards('24G');
  await worker('desk', gpus, undefined, { heartbeatMs: 100 });
  gpus.setFaults({ lostCards: [0] });
  await expect.poll(() => queue.workers()).toMatchObject([{ freeVramBytes: 0, totalVramBytes: 24 * GiB, gpu: true }]);
  const job = await queue.add('job', {}, { requires: { tags: ['cuda-16gb'] } });
  await finished(await queue.add('plain', {}));
  expect(await job.getState()).toBe('prioritized');
  gpus.setFaults({ lostCards: [] });
  expect((await finished(job)).returnvalue).toBe('desk');
});

test('jobs that start together share a reading of the driver', async (context) => {
  const { queue, worker, cards } = await fleet(context);
  const jobs = heldJobs();
  const gpus = cards('24G');
  const names = Array.from({ length: 16 }, (_, n) => `${n}`);
  await Promise.all(names.map((name, n) => queue.add(name, {}, { vram: n % 2 ? '1G' : '512M' })));
  let readings = 0;
  const snapshot = (options) => {
    // Only an admission's reading can be abandoned; a heartbeat's cannot.
    if (options.fresh && options.signal) readings++;
    return gpus.probe.snapshot(options);
  };
  await worker('desk', { probe: { snapshot } }, jobs.processor, { concurrency: 16 });
  await jobs.haveStarted(...names);
  expect(readings).toBe(4);
});
