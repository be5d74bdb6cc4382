import { QueueEvents } from 'bullmq';
import { expect, test } from 'vitest';
import { GpuQueue, GpuWorker } from '../../dist/bullmq/index.js';
import { fleet, GiB, heldJobs, NAME } from './support/fleet.mjs';

const MiB = 1024 ** 2;
const refusal = (code, words) => ({ code, message: expect.stringContaining(words) });

test('a job that no known worker could run is refused, though the worker is offline', async (context) => {
  const { queue, worker } = await fleet(context);
  await (await worker('desk', '8G', undefined, { mountRoots: ['/data'], aliases: ['small'] })).close();
  expect(await queue.workers()).toMatchObject([
    {
      host: 'desk',
      online: false,
      totalVramBytes: 8 * GiB,
      simulated: true,
      tags: expect.arrayContaining(['cuda-8gb']),
    },
  ]);
  for (const [options, words] of [
    [{ vram: '7.5G' }, 'The largest card has 8 GiB'],
    [{ ram: '64000G' }, 'of RAM and a margin of 1 GiB'],
    [{ vram: '1G', cpus: 5000 }, 'can ever give 5000 CPUs'],
    [{ host: 'dsek' }, 'Did you mean "desk"?'],
    [{ requires: { tags: ['fp8'] } }, 'has the tag "fp8"'],
    [{ requires: { gpu: false } }, 'is without a GPU'],
    [{ cwd: '/database' }, 'can reach the folder "/database"'],
    [{ cwd: '/mnt/c/x' }, '/mnt/c/x'],
  ]) {
    await expect(queue.add('job', {}, options)).rejects.toMatchObject(refusal('UNSCHEDULABLE', words));
  }
  expect(await queue.queues()).toEqual([]);
  const job = await queue.add('job', {}, { vram: '7G', host: 'small', cwd: '/data/x' });
  expect(job.warning.message).toContain('desk is offline');
});

test('with no worker known, an unpinned job waits for the first and a pinned one is refused', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  await expect(queue.add('job', {}, { host: 'desk' })).rejects.toMatchObject({ code: 'UNSCHEDULABLE' });
  const job = await queue.add('job', { n: 1 }, { vram: '22.7G' });
  expect(job.warning).toBeNull();
  expect(await queue.getJobCounts()).toEqual({ waiting: 1, active: 0, delayed: 0, completed: 0, failed: 0 });
  await worker('desk', '23.8G', ({ data }) => data);
  expect((await finished(job)).returnvalue).toEqual({ n: 1 });
});

test('a job that will wait carries the contention warning', async (context) => {
  const { queue, worker, warnings } = await fleet(context);
  await worker('desk', '24G', heldJobs().processor);
  expect((await queue.add('first', {}, { vram: '16G' })).warning).toBeNull();
  await expect.poll(() => queue.workers()).toMatchObject([{ freeVramBytes: 8 * GiB, activeJobs: 1, online: true }]);
  const { warning } = await queue.add('second', {}, { vram: '16G' });
  expect(warning).toEqual(refusal('busy', 'desk has 8 GiB free of the 17 GiB'));
  expect(warnings).toEqual([warning]);
});

test('a restart replaces a record, and only an offline host can be forgotten', async (context) => {
  const { queue, worker, client } = await fleet(context);
  await worker('desk', '8G');
  await (await worker('rack', '24G')).close();
  const rack = await worker('rack', '48G');
  expect(await client.hlen(`bull:${NAME}:vramkit:workers`)).toBe(2);
  await expect(queue.forgetWorker('rack')).rejects.toMatchObject(refusal('INVALID_OPTION', 'it is online'));
  await rack.close();
  await expect(queue.forgetWorker('rakc')).rejects.toMatchObject(refusal('INVALID_OPTION', 'Did you mean "rack"?'));
  await queue.add('job', {}, { vram: '40G' });
  await queue.forgetWorker('rack');
  expect(await queue.workers()).toMatchObject([{ host: 'desk' }]);
  await expect(queue.add('job', {}, { vram: '40G' })).rejects.toMatchObject({ code: 'UNSCHEDULABLE' });
  expect(await queue.getJobCounts('waiting')).toEqual({ waiting: 1 });
});

test('ids, custom ids and events span all classes', async (context) => {
  const { queue, worker, connection } = await fleet(context, { defaultJobOptions: { vram: '3G', attempts: 2 } });
  const events = new QueueEvents(NAME, { connection, lastEventId: '0' });
  context.onTestFinished(() => events.close());
  const jobs = [
    await queue.add('a', {}, { vram: '1G' }),
    await queue.add('b', {}, { vram: '2G' }),
    await queue.add('c', {}, { jobId: 'once' }),
    await queue.add('d', {}, { jobId: 'once', vram: '4G' }),
  ];
  expect(jobs.map(({ id, name }) => `${id} ${name}`)).toEqual(['1 a', '2 b', 'once c', 'once c']);
  expect(jobs[0].opts.attempts).toBe(2);
  const results = Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
  await worker('desk', '8G', (_job, lease) => lease.vramBytes / GiB);
  expect(await results).toEqual([1, 2, 3, 3]);
});

test('QueueEvents hears of each removed job, once', async (context) => {
  const { queue, connection } = await fleet(context);
  const events = new QueueEvents(NAME, { connection, lastEventId: '0' });
  context.onTestFinished(() => events.close());
  const heard = [];
  events.on('removed', ({ jobId, prev }) => heard.push(`${jobId} ${prev}`));
  const first = await queue.add('a', {}, { vram: '1G' });
  const second = await queue.add('b', {}, { vram: '1G', delay: 1e7 });
  await first.remove();
  await (await queue.queues())[0].remove(second.id);
  await expect.poll(() => heard).toEqual(['1 prioritized', '2 delayed']);
});

test('lifo is said to have no effect', async (context) => {
  const { queue, warnings } = await fleet(context);
  await queue.add('a', {}, { lifo: false });
  expect(warnings).toEqual([]);
  await queue.add('b', {}, { lifo: true });
  expect(warnings).toEqual([refusal('LIFO_IGNORED', 'Give the job a higher priority')]);
});

test('a size among the data, and not the options, is pointed out', async (context) => {
  const { queue, warnings } = await fleet(context);
  await queue.add('a', { vram: '8G' }, { vram: '8G' });
  await queue.add('b', null);
  expect(warnings).toEqual([]);
  await queue.add('c', { vram: '8G' });
  expect(warnings).toEqual([refusal('VRAM_IN_DATA', 'it runs with no GPU')]);
});

test('with no listener for errors, a warning says that it is Redis that cannot be reached', async (context) => {
  const { queue, redis, warnings, errors } = await fleet(context);
  await queue.waitUntilReady();
  queue.removeAllListeners('error');
  await redis.kill();
  await expect.poll(() => warnings).toContainEqual(refusal('ECONNREFUSED', 'cannot reach Redis'));
  await redis.start();
  errors.length = 0;
});

test('needs that are spelt differently share a class', async (context) => {
  const { queue } = await fleet(context);
  await queue.add('a', {}, { vram: '8G', requires: { tags: ['a', 'b'], arch: 'amd64' } });
  await queue.add(
    'b',
    {},
    { vram: 8 * GiB, host: 'any', priority: 3, requires: { arch: 'x64', tags: ['b', 'a', 'a'] } },
  );
  expect(await queue.queues()).toHaveLength(1);
});

test('a thousand sizes and folders make few classes, and rounding shuts out no card', async (context) => {
  const { queue, worker, finished } = await fleet(context);
  await (await worker('desk', '23.5G', undefined, { mountRoots: ['/data'] })).close();
  const add = (_, n) => queue.add('job', {}, { vram: (1024 + n * 21) * MiB, cwd: `/data/${n}`, delay: 1e7 });
  await Promise.all(Array.from({ length: 1000 }, add));
  expect((await queue.queues()).length).toBeLessThan(32 + 40);

  const jobs = [await queue.add('job', {}, { vram: '22.3G' }), await queue.add('job', {}, { vram: '9.1G' })];
  await worker('desk', '23.5G', (_job, lease) => lease.vramBytes / GiB);
  expect((await Promise.all(jobs.map(finished))).map(({ returnvalue }) => returnvalue)).toEqual([22.5, 10]);
});

test('rounding shuts out no host that has the RAM and the CPUs for a job', async (context) => {
  const margins = { cpus: 0.5 };
  const { queue, client, worker } = await fleet(context, { margins });
  await (await worker('desk', '8G')).close();
  const [{ totalRamBytes, totalCpus }] = await queue.workers();
  await Promise.all(Array.from({ length: 32 }, (_, n) => queue.add('filler', {}, { vram: GiB + n })));
  const { queueName } = await queue.add('job', {}, { ram: totalRamBytes - GiB - 1, cpus: totalCpus + 0.45 });
  const { needs } = JSON.parse(await client.hget(`bull:${NAME}:vramkit:classes`, queueName.split('.')[1]));
  expect(needs).toMatchObject({ ram: totalRamBytes - GiB, cpus: totalCpus + 0.5 });
});

test('past 256 classes a job is refused, until an empty class has lapsed', async (context) => {
  const { queue, client } = await fleet(context);
  const add = (n) => queue.add('job', {}, { requires: { tags: [`t${n}`] } });
  const jobs = await Promise.all(Array.from({ length: 256 }, (_, n) => add(n)));
  await jobs[0].remove();
  await expect(add(256)).rejects.toMatchObject(refusal('QUEUE_FULL', '256 classes'));
  const used = `bull:${NAME}:vramkit:used`;
  await client.zunionstore(used, 1, used, 'WEIGHTS', 0); // as if last used in 1970
  await add(256);
  await expect(add(257)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  expect(await queue.getJobCounts('waiting')).toEqual({ waiting: 256 });
});

test('records and jobs of another format version are left alone, with a word', async (context) => {
  const { queue, worker, client, warnings, finished } = await fleet(context);
  const key = (part) => `bull:${NAME}:vramkit:${part}`;
  const job = await queue.add('job', {}, { vram: '1G' });
  await client.hset(job.toKey(job.id), 'opts', JSON.stringify({ ...job.opts, vramkitVersion: 2 }));
  await client.hset(key('workers'), 'newer', '{"version":2}', 'torn', '{"version":1,');
  await client.hset(key('classes'), 'newer', '{"version":2}');
  await worker('desk', '8G');
  expect((await finished(job)).failedReason).toContain('version 2, and this vramkit reads 1');
  expect(await queue.workers()).toMatchObject([{ host: 'desk' }]);
  const said = warnings.map(({ message }) => message).join('\n');
  for (const what of ['worker newer', 'worker torn', 'job class newer']) expect(said).toContain(what);
  expect(await client.hlen(key('workers'))).toBe(3);
  expect(JSON.parse(await client.hget(key('classes'), job.queueName.split('.')[1])).version).toBe(1);
});

test('wrong options are refused by name, and add nothing', async (context) => {
  const { queue, connection } = await fleet(context);
  for (const [options, words] of [
    [{ vram: 8 }, 'options.vram: expected a size with a unit'],
    [{ varm: '8G' }, 'Did you mean "vram"?'],
    [{ gpus: 2 }, 'runs on one card'],
    [{ tags: ['a'] }, 'it goes under requires'],
    [{ repeat: { every: 1000 } }, 'no job schedulers'],
    [{ timeout: 5 }, 'Did you mean "timeoutMs"?'],
    [{ priority: 1.5 }, 'options.priority: expected a whole number'],
    [{ priority: 2e6 }, 'to 1000000'],
    [{ requires: { tag: 'a' } }, 'Did you mean "tags"?'],
  ]) {
    await expect(queue.add('job', {}, options)).rejects.toMatchObject(refusal('INVALID_OPTION', words));
  }
  expect(await queue.queues()).toEqual([]);
  expect(() => new GpuQueue('a:b', { connection })).toThrow('has no ":"');
  expect(() => new GpuQueue(NAME)).toThrow('options.connection: expected an object');
  expect(() => new GpuWorker(NAME, 'file.js', { connection })).toThrow('processor: expected a function');
  expect(() => new GpuWorker(NAME, () => {}, { connection, concurency: 2 })).toThrow('Did you mean "concurrency"?');
  expect(() => new GpuWorker(NAME, () => {}, { connection, pool: { margn: 0 } })).toThrow('Did you mean "margin"?');
});

test("close lets an add through, refuses the next, and leaves the caller's client open", async (context) => {
  const { queue, client } = await fleet(context);
  const other = new GpuQueue(NAME, { connection: client });
  const adding = other.add('job', {});
  await other.close();
  expect(await queue.getJob((await adding).id)).toMatchObject({ name: 'job' });
  await expect(other.add('job', {})).rejects.toMatchObject(refusal('POOL_CLOSED', 'the queue has been closed'));
  expect(await client.ping()).toBe('PONG');
});
