import { expect, test } from 'vitest';
import { fleet } from './support/fleet.mjs';

const JOBS = 1000;
const SIZES_GIB = [1, 2, 2, 3, 4, 4, 6, 6, 10, 10, 20, 1, 2, 3, 40, 5, 20];
const CONCURRENCY = 8;

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

test('1,000 jobs of mixed size on unlike hosts all finish, in order, and none runs out of memory', async (context) => {
  const { queue, cards, workerProcess, client } = await fleet(context);
  const plans = Array.from({ length: JOBS }, (_, n) => ({ gib: SIZES_GIB[n % SIZES_GIB.length], priority: n % 3 }));
  await Promise.all(
    plans.map(({ gib, priority }, n) =>
      queue.add('job', { vram: `${gib}G`, ms: 50 + ((n * 37) % 150) }, { vram: `${gib}G`, priority }),
    ),
  );

  // The last two are on one machine, and have only its ledger to keep them apart.
  const shared = cards('24G');
  const hosts = { laptop: cards('8G'), desk: cards('24G,12G'), rack: cards('48G'), left: shared, right: shared };
  await Promise.all(
    Object.entries(hosts).map(([host, gpus]) => workerProcess(host, gpus, { concurrency: CONCURRENCY })),
  );
  await expect
    .poll(() => queue.getJobCounts('waiting', 'active'), { interval: 250, timeout: 110_000 })
    .toEqual({ waiting: 0, active: 0 });
  expect(await queue.getJobCounts('completed', 'failed')).toEqual({ completed: JOBS, failed: 0 });

  const done = (await Promise.all((await queue.queues()).map((each) => each.getCompleted()))).flat();
  const hostOf = new Map(done.map(({ id, returnvalue }) => [id, returnvalue]));
  expect(new Set(hostOf.values())).toEqual(new Set(Object.keys(hosts)));
  const events = (await client.xrange('bull:jobs:events', '-', '+')).map(([, fields]) => fields);
  const starts = events
    .filter(([, event]) => event === 'active')
    .map(([, , , id], place) => ({ ...plans[id - 1], id: Number(id), host: hostOf.get(id), place }));
  expect(starts).toHaveLength(JOBS); // none was fetched twice

  // Each priority has its third of the run, and each size is spread over the whole of it.
  const meanPlace = (field, value) => mean(starts.filter((job) => job[field] === value).map(({ place }) => place));
  expect([2, 1, 0].map((priority) => Math.round(meanPlace('priority', priority) / (JOBS / 6)))).toEqual([1, 3, 5]);
  for (const gib of SIZES_GIB) expect(meanPlace('gib', gib), `${gib} GiB`).toBeLessThan(JOBS * 0.6);

  // How many jobs that rank after it started before it, on the host that ran it.
  const passers = (job) =>
    starts.filter(
      ({ host, place, priority, id }) =>
        host === job.host && place < job.place && (priority - job.priority || job.id - id) < 0,
    ).length;
  expect(mean(starts.filter(({ gib }) => gib >= 20).map(passers))).toBeLessThan(CONCURRENCY);
});
