// What a job costs Redis, from its being added to its being recorded. Commands are Redis's own count, which includes
// those inside scripts, and the heartbeats meanwhile.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { GpuQueue, GpuWorker } from '../../dist/bullmq/index.js';
import { simulateGpus } from '../../dist/testing/index.js';
import { startRedis } from '../../test/bullmq/support/redis.mjs';
import { row } from '../row.mjs';

const SIZES = ['1G', '2G', '3G', '4G'];

async function spentBy(client) {
  const info = await client.info();
  const figure = (name) => Number(new RegExp(`^${name}:(\\S+)`, 'm').exec(info)[1]);
  return { commands: figure('total_commands_processed'), cpuS: figure('used_cpu_sys') + figure('used_cpu_user') };
}

const LOADS = {
  /** Every worker is busy. */
  backlog: { jobs: 1200, jobMs: 100, atOnce: 1200 },
  /** Every worker is idle, and could be woken by each job. */
  trickle: { jobs: 200, jobMs: 1, atOnce: 1 },
};

async function costPerJob(workerCount, { jobs, jobMs, atOnce }) {
  const redis = await startRedis();
  const { connection } = redis;
  const client = new Redis(connection);
  const queue = new GpuQueue('jobs', { connection, simulated: true, onWarning() {} });
  const machines = Array.from({ length: workerCount }, () => simulateGpus('80G'));
  const tally = new EventTarget();
  let left = 0;
  const workers = machines.map(({ probe }, n) =>
    new GpuWorker('jobs', () => sleep(jobMs), { connection, host: `host${n}`, pool: { probe }, concurrency: 8 }).on(
      'completed',
      () => --left === 0 && tally.dispatchEvent(new Event('done')),
    ),
  );
  const run = (first, count) => {
    left = count;
    const add = (_, n) => queue.add('job', {}, { vram: SIZES[(first + n) % SIZES.length] });
    return Promise.all([
      once(tally, 'done', { signal: AbortSignal.timeout(300_000) }),
      ...Array.from({ length: count }, add),
    ]);
  };

  try {
    await Promise.all(workers.map((worker) => worker.waitUntilReady()));
    await run(0, 40); // makes the classes, and loads the scripts
    const before = await spentBy(client);
    for (let first = 0; first < jobs; first += atOnce) await run(first, atOnce);
    const after = await spentBy(client);
    return { commands: (after.commands - before.commands) / jobs, cpuUs: ((after.cpuS - before.cpuS) * 1e6) / jobs };
  } finally {
    await Promise.all([queue, ...workers].map((one) => one.close()));
    client.disconnect();
    for (const machine of machines) machine.close();
    await redis.close();
  }
}

export default async function measure() {
  const rows = [];
  for (const [name, load] of Object.entries(LOADS)) {
    const [few, many] = [await costPerJob(2, load), await costPerJob(20, load)];
    const cost = ({ commands, cpuUs }) => `${commands.toFixed(1)} (${cpuUs.toFixed(0)} µs of Redis's CPU)`;
    rows.push(
      row({
        work: `Redis commands for each job of a ${name}, 20 workers: ${cost(many)}`,
        beside: `2 workers: ${cost(few)}`,
        value: many.commands / few.commands,
        atMost: 1.2,
      }),
    );
  }
  return rows;
}
