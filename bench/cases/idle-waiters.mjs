// What a long queue of detached jobs costs while nothing happens. Linux only, and it needs some 3 GB.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { GpuPool } from '../../dist/index.js';
import { JobControl } from '../../dist/jobs/index.js';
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

/** Its own memory, and its share of what it has in common with other processes. */
const memoryMiB = (pid) => /^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'latin1'))[1] / 1024;

export default () =>
  onSimulatedHost('24G', async () => {
    const pool = await GpuPool.create({ scope: 'host' });
    const blocker = await pool.acquire({ vram: '24G' });
    const control = new JobControl();
    try {
      const args = [CLI, 'run', '--detach', '--vram', '6G', '--', 'true'];
      for (let count = 0; count < WAITERS; count++) {
        execFileSync(process.execPath, args, { stdio: 'ignore' });
        await sleep(0); // The blocker must go on showing that it is awake.
      }
      const jobs = control.unfinished();
      const waiters = jobs.map(({ runner }) => runner);
      await sleep(SETTLE_MS);
      const total = () => waiters.reduce((sum, { pid }) => sum + cpuMs(pid), 0);
      const before = total();
      await sleep(MEASURE_MS);
      const percent = (100 * (total() - before)) / MEASURE_MS;
      const mebibytes = waiters.reduce((sum, { pid }) => sum + memoryMiB(pid), 0);

      const releasedAt = performance.now();
      await blocker.release();
      for (const job of jobs) if ((await control.ended(job)).status !== 0) throw new Error('a waiter failed');
      const seconds = (performance.now() - releasedAt) / 1000;
      return [
        row({
          work: `${WAITERS} detached jobs that wait, together`,
          beside: '% of one core',
          value: percent,
          atMost: 20,
        }),
        row({ work: 'their memory together', beside: 'MiB', value: mebibytes }),
        row({ work: 'then running them all, four at a time', beside: 'seconds', value: seconds }),
      ];
    } finally {
      await control.cancel(control.unfinished());
    }
  });
