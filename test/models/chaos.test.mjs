// Two services and a stream of `run` jobs share two cards, while services, wrappers and jobs are killed.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { start, vramkit } from '../support/children.mjs';
import { IS_NIGHTLY } from '../support/nightly.mjs';
import { scratch } from '../support/scratch.mjs';
import { isRunning } from './support/cache.mjs';

const JOBS = IS_NIGHTLY ? 120 : 24;
const JOBS_PER_SERVICE_KILL = 4;

const jobSource = ({ sizeGiB, dies }) => `setTimeout(() => {
  require('vramkit/testing').allocate('${sizeGiB}G');
  setTimeout(() => ${dies === 0 ? "process.kill(process.pid, 'SIGKILL')" : "console.log('finished')"}, 40);
}, 30);`;

async function chaos({ seed, faults }) {
  const { pool, leases } = await host('2x24G', faults);
  const log = join(scratch(), 'log');
  writeFileSync(log, '');
  const lines = (start) =>
    readFileSync(log, 'utf8')
      .split('\n')
      .filter((line) => line.startsWith(start));

  let starts = 0;
  const startService = () =>
    start(process.execPath, ['test/models/support/chaos-service.cjs', log, `${1000 * seed + ++starts}`]);
  const services = [startService(), startService()];
  await expect.poll(() => lines('started')).toHaveLength(2);

  const between = (min, max) => fc.noBias(fc.integer({ min, max }));
  const job = fc.record({
    sizeGiB: between(2, 20),
    dies: between(0, 7),
    afterMs: between(0, 600),
    victim: between(0, 1),
  });
  const script = fc.sample(job, { seed, numRuns: JOBS }).entries();
  const outputs = [];
  async function runJobs() {
    for (const [number, step] of script) {
      const flags = ['--vram', `${step.sizeGiB}G`, '--backfill', '300ms', '--quiet'];
      const wrapper = vramkit(['run', ...flags, '--', process.execPath, '-e', jobSource(step)]);
      await sleep(step.afterMs);
      if (step.dies === 1) wrapper.kill('SIGKILL');
      if (number % JOBS_PER_SERVICE_KILL === JOBS_PER_SERVICE_KILL - 1) {
        services[step.victim].kill('SIGKILL');
        services[step.victim] = startService();
      }
      outputs.push({ ...(await wrapper.ended), isSpared: step.dies > 1 });
    }
  }
  await Promise.all([runJobs(), runJobs()]);

  // Nothing is stuck: each job has ended, the services finish every call that they have begun, and nothing is left.
  for (const service of services) service.stdin.end();
  for (const service of services) expect((await service.ended).status).toBe(0);
  await leases().toEqual([]);
  expect((await pool.status()).waiting).toEqual([]);
  const servers = [...new Set(lines('server '))].map((line) => line.split(' ')[1]);
  await expect.poll(() => servers.filter(isRunning)).toEqual([]);

  const failed = outputs.filter(
    ({ isSpared, stdout, stderr }) => stderr.includes('OUT_OF_MEMORY') || (isSpared && stdout !== 'finished\n'),
  );
  return {
    wrong: [...lines('wrong'), ...failed.map(({ stderr }) => stderr)],
    served: lines('served').length,
    unloads: lines('unloaded').length,
    servers: servers.length,
  };
}

const TIMEOUT = { timeout: 600_000 };

test.for([
  ['memory is tied to processes', { seed: 1, faults: { returnLagMs: 20 } }],
  ['the process list is empty', { seed: 2, faults: { hideProcesses: true, returnLagMs: 20 } }],
])('none runs out, none is stuck and no model in use is unloaded where %s', TIMEOUT, async ([, setUp]) => {
  const outcome = await chaos(setUp);
  expect(outcome.wrong).toEqual([]);
  expect(outcome.served).toBeGreaterThan(JOBS);
  expect(outcome.unloads).toBeGreaterThan(JOBS / 2);
  expect(outcome.servers).toBeGreaterThan(1);
});
