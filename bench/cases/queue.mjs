// What the host's ledger costs: one hand-over between processes, and a long queue.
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

async function handOverMs(pool) {
  const waiter = spawn(process.execPath, ['-e', WAITER], {
    cwd: new URL('../..', import.meta.url),
    stdio: ['ignore', 1, 2, 'ipc'],
  });
  await once(waiter, 'message');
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

export default () =>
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
