// What the host's ledger costs: a hand-over between processes, a long queue, many releases, and neighbours that have aged.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuPool } from '../../dist/index.js';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const POLL_MS = 1000;

// On Linux and Windows, hrtime is one clock for all processes.
const WAITER = `
  require('vramkit').GpuPool.create().then((pool) =>
    process.on('message', async () => {
      const heldAt = await pool.use({ onWait: () => process.send('waiting') }, () => process.hrtime.bigint());
      process.send(String(heldAt));
    }).send('ready'));`;

/** Resolves with the child once it has sent its first message. */
async function startNode(source) {
  const child = spawn(process.execPath, ['-e', source], {
    cwd: new URL('../..', import.meta.url),
    stdio: ['ignore', 1, 2, 'ipc'],
  });
  await once(child, 'message');
  return child;
}

async function handOverMs(pool) {
  const waiter = await startNode(WAITER);
  const times = [];
  while (times.length < 100) {
    const lease = await pool.acquire();
    waiter.send('ask');
    await once(waiter, 'message');
    await sleep(5 + (times.length % 20));
    const releasedAt = process.hrtime.bigint();
    await lease.release();
    times.push(Number(BigInt((await once(waiter, 'message'))[0]) - releasedAt) / 1e6);
  }
  waiter.disconnect();
  return median(times);
}

/** All wait for one card, and each holds it alone. */
async function drainMs(pool, count) {
  const blocker = await pool.acquire();
  const queue = Array.from({ length: count }, () => pool.use({}, () => {}));
  await sleep(20);
  const start = performance.now();
  await blocker.release();
  await Promise.all(queue);
  return performance.now() - start;
}

async function releaseMs(pool, count) {
  const leases = await Promise.all(Array.from({ length: count }, () => pool.acquire({ vram: '1G' })));
  const start = performance.now();
  await Promise.all(leases.map((lease) => lease.release()));
  return performance.now() - start;
}

const releasing = () =>
  onSimulatedHost('8x800G', async () => {
    const pool = await GpuPool.create({ scope: 'host' });
    const rounds = [];
    while (rounds.length < 6) rounds.push([await releaseMs(pool, 200), await releaseMs(pool, 2000)]);
    const [few, many] = [0, 1].map((column) => median(rounds.slice(1).map((round) => round[column])));
    return row({
      work: `releasing 2,000 leases: ${many.toFixed(0)} ms`,
      beside: `200: ${few.toFixed(0)} ms`,
      value: many / few,
      atMost: 15,
    });
  });

// Each call makes the model's lease busy and then idle again, which is two changes to the ledger.
const SERVICE = `
  require('vramkit').GpuPool.create().then((pool) => {
    const cache = new (require('vramkit/models').ModelCache)({ pool });
    const load = async ({ device }) => require('vramkit/testing').allocate('900M', { device: device.uuid });
    cache.define('model', { vram: '1G', load, unload: (memory) => memory.free() });
    process.on('disconnect', () => process.exit()).on('message', async (calls) => {
      for (; calls > 0; calls--) {
        await cache.use('model', () => {});
        await require('node:timers/promises').setTimeout(25);
      }
      process.send('served');
    }).send('ready');
  });`;

const besideAgedServices = () =>
  onSimulatedHost('2x24G', async () => {
    const pool = await GpuPool.create({ scope: 'host' });
    const services = await Promise.all([0, 1, 2].map(() => startNode(SERVICE)));
    const leaseMsAfter = async (calls) => {
      await Promise.all(services.map((service) => service.send(calls) && once(service, 'message')));
      await sleep(1000);
      const times = [];
      while (times.length < 400) {
        const start = performance.now();
        await pool.use({ vram: '1G' }, () => {});
        times.push(performance.now() - start);
        await sleep(5);
      }
      return median(times.slice(200)); // the first half warms up
    };
    const [fresh, aged] = [await leaseMsAfter(1), await leaseMsAfter(1000)];
    for (const service of services) service.disconnect();
    return row({
      work: `a lease beside three services that have served 1,000 calls each: ${aged.toFixed(2)} ms`,
      beside: `fresh ones: ${fresh.toFixed(2)} ms`,
      value: aged / fresh,
      atMost: 1.5,
    });
  });

const queueing = () =>
  onSimulatedHost('24G', async () => {
    const pool = await GpuPool.create({ scope: 'host' });
    const handOver = await handOverMs(pool);
    const rounds = [];
    while (rounds.length < 10) {
      // Ten short queues to one long one, so that both sides meet the garbage collector as often.
      let shortMs = 0;
      for (let count = 0; count < 10; count++) shortMs += await drainMs(pool, 100);
      rounds.push([shortMs / 10, await drainMs(pool, 1000)]);
    }
    const [short, long] = [0, 1].map((column) => median(rounds.slice(1).map((round) => round[column])));
    return [
      row({
        work: `one process releases, the next holds: ${handOver.toFixed(2)} ms`,
        beside: 'a poll of 1 s',
        value: handOver / POLL_MS,
        atMost: 0.01,
      }),
      row({
        work: `draining 1,000 queued leases: ${long.toFixed(0)} ms`,
        beside: `100: ${short.toFixed(0)} ms`,
        value: long / short,
        atMost: 12,
      }),
    ];
  });

export default async () => [...(await queueing()), await releasing(), await besideAgedServices()];
