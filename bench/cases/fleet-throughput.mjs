import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { GpuQueue, GpuWorker } from '../../dist/bullmq/index.js';
import { startRedis } from '../../test/bullmq/support/redis.mjs';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const JOBS = 640;
const ROUNDS = 3;
const SIZES = ['1G', '2G', '3G', '4G'];

/** From the first job's start to the last one's being recorded. */
async function jobsPerSecond({ QueueClass, queueOptions, WorkerClass, needs }, name, connection) {
  const queue = new QueueClass(name, { connection, ...queueOptions });
  await Promise.all(Array.from({ length: JOBS }, (_, n) => queue.add('job', {}, needs(n))));
  let startedAt;
  const processor = () => {
    startedAt ??= performance.now();
    return sleep(100);
  };
  const worker = new WorkerClass(name, processor, { connection, concurrency: 16 });
  try {
    let completed = 0;
    await new Promise((resolve, reject) => {
      worker.on('completed', () => ++completed === JOBS && resolve());
      worker.on('failed', (_job, error) => reject(error)).on('error', reject);
    });
    return JOBS / ((performance.now() - startedAt) / 1000);
  } finally {
    await Promise.all([worker.close(true), queue.close()]);
  }
}

const PLAIN = { QueueClass: Queue, WorkerClass: Worker, needs: () => ({}) };
const FLEET = {
  QueueClass: GpuQueue,
  queueOptions: { simulated: true },
  WorkerClass: GpuWorker,
  needs: (n) => ({ vram: SIZES[n % SIZES.length] }),
};

export default () => onSimulatedHost('80G', measure);

async function measure() {
  const redis = await startRedis();
  try {
    const [plain, fleet] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      plain.push(await jobsPerSecond(PLAIN, `plain${round}`, redis.connection));
      fleet.push(await jobsPerSecond(FLEET, `fleet${round}`, redis.connection));
    }
    return [
      row({
        work: `GpuWorker, 100 ms jobs of 4 sizes, 16 at once: ${median(fleet).toFixed(0)} jobs/s`,
        beside: `plain BullMQ: ${median(plain).toFixed(0)} jobs/s`,
        value: median(fleet) / median(plain),
        atLeast: 0.9,
      }),
    ];
  } finally {
    await redis.close();
  }
}
