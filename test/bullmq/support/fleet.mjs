import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { GpuQueue, GpuWorker } from '../../../dist/bullmq/index.js';
import { simulateGpus } from '../../../dist/testing/index.js';
import { start } from '../../support/children.mjs';
import { needProgram } from '../../support/programs.mjs';
import { startRedis } from './redis.mjs';

export const GiB = 1024 ** 3;
export const NAME = 'jobs';

/** Long enough that a job which starts was not found by polling. */
export const NO_POLL = { drainDelay: 3600 };

/** A Redis and a queue on it, with what it takes to add simulated hosts. An error that no test takes fails the test. */
export async function fleet(context, { persist, cluster, ...queueOptions } = {}) {
  needProgram(context, 'redis-server', "Debian's redis-server package");
  const redis = await startRedis({ persist, cluster });
  const connection = { ...redis.connection, retryStrategy: () => 50, maxRetriesPerRequest: null };
  const errors = [];
  const warnings = [];
  const closers = [redis.close];
  context.onTestFinished(async () => {
    const unexpected = [...errors];
    for (const close of closers.reverse()) await close();
    expect(unexpected).toEqual([]);
  });
  const common = { connection, onWarning: (warning) => warnings.push(warning) };
  const watched = (emitter) => emitter.on('error', (error) => errors.push(error));
  const client = watched(new Redis(connection));
  closers.push(() => client.disconnect());
  const queue = openQueue({ simulated: true, ...queueOptions });

  function cards(plan, faults) {
    const gpus = simulateGpus(plan, faults);
    closers.push(() => gpus.close());
    return gpus;
  }

  /** Simulated cards behind a probe that says they are real. */
  function realCards(plan) {
    const { probe } = cards(plan);
    return { probe: { snapshot: async (options) => ({ ...(await probe.snapshot(options)), simulated: false }) } };
  }

  function openQueue(options) {
    const made = watched(new GpuQueue(NAME, { ...common, ...options }));
    closers.push(() => made.close());
    return made;
  }

  /** `gpus` is a description of cards, or what `cards` or `realCards` returned. */
  async function worker(host, gpus, processor = () => host, options = {}) {
    const { probe } = typeof gpus === 'string' ? cards(gpus) : gpus;
    const made = watched(new GpuWorker(NAME, processor, { ...common, ...NO_POLL, host, pool: { probe }, ...options }));
    closers.push(() => made.close(true));
    await made.waitUntilReady();
    return made;
  }

  /** A worker in a process of its own, on the host's ledger. It closes when its standard input ends. */
  async function workerProcess(host, gpus, options) {
    const settings = JSON.stringify({ connection: redis.connection, host, ...options });
    const env = { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined };
    const child = start(process.execPath, ['test/bullmq/support/worker-process.mjs', settings], { env });
    await child.says('ready');
    return child;
  }

  /** Waits for the job to complete or fail, and gives it as Redis has it. */
  async function finished({ id }) {
    await expect.poll(async () => (await queue.getJob(id)).finishedOn).toBeTruthy();
    return queue.getJob(id);
  }

  return {
    redis,
    connection,
    client,
    queue,
    errors,
    warnings,
    cards,
    realCards,
    openQueue,
    worker,
    workerProcess,
    finished,
  };
}

/** A processor whose jobs run until they are ended by name. */
export function heldJobs() {
  const started = [];
  const running = new Map();
  return {
    started,
    running,
    processor: (job, lease, signal) =>
      new Promise((end) => {
        started.push(job.name);
        running.set(job.name, { end, lease, signal });
      }),
    end(...names) {
      for (const name of names) running.get(name).end(name);
    },
    haveStarted: (...names) => expect.poll(() => started).toEqual(names),
  };
}
