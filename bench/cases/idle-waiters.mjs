// What a long queue of `vramkit run` processes costs while nothing happens. Linux only, and it needs some 3 GB.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { GpuPool } from '../../dist/index.js';
import { row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const WAITERS = 200;
/** Node tidies its heap some seconds after it has started. */
const SETTLE_MS = 30_000;
/** The longest that a waiter goes between looks, so each of them looks once at least. */
const MEASURE_MS = 60_000;

/** User and system time of all its threads, which /proc gives in hundredths of a second. */
function cpuMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ')[1].split(' ');
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

export default () =>
  onSimulatedHost('24G', async () => {
    const pool = await GpuPool.create({ scope: 'host' });
    const blocker = await pool.acquire({ vram: '24G' });
    const waiters = [];
    try {
      while (waiters.length < WAITERS) {
        const waiter = spawn(process.execPath, [CLI, 'run', '--vram', '6G', '--', 'true'], {
          stdio: ['ignore', 'ignore', 'pipe'],
        });
        waiters.push(Object.assign(waiter, { ended: once(waiter, 'exit') }));
        await once(waiter.stderr, 'data');
      }
      await sleep(SETTLE_MS);
      const total = () => waiters.reduce((sum, { pid }) => sum + cpuMs(pid), 0);
      const before = total();
      await sleep(MEASURE_MS);
      const percent = (100 * (total() - before)) / MEASURE_MS;

      const releasedAt = performance.now();
      await blocker.release();
      const statuses = await Promise.all(waiters.map(({ ended }) => ended));
      if (statuses.some(([status]) => status !== 0)) throw new Error('a waiter failed');
      const seconds = (performance.now() - releasedAt) / 1000;
      return [
        row({
          work: `${WAITERS} waiting \`run\` processes together`,
          beside: '% of one core',
          value: percent,
          atMost: 20,
        }),
        row({ work: 'then running them all, four at a time', beside: 'seconds', value: seconds }),
      ];
    } finally {
      for (const waiter of waiters) waiter.kill('SIGKILL');
    }
  });
