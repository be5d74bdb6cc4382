// What `pool.run` adds to a program's start, and whether a service that calls it for ever grows.
import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { GpuPool } from '../../dist/index.js';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const ROUNDS = 300;
const [WARM_CALLS, CALLS] = [1000, 10_000];

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** What this process keeps once its garbage is collected, and what ended leases leave for 4 s has gone. */
async function kept() {
  await sleep(5000);
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  const { heapUsed, external } = process.memoryUsage();
  return { mebibytes: (heapUsed + external) / 1024 ** 2, descriptors: readdirSync('/proc/self/fd').length };
}

export default () =>
  onSimulatedHost('2x24G', async () => {
    const pool = await GpuPool.create();
    // One signal for all calls, as a service's shutdown signal would be.
    const { signal } = new AbortController();
    const run = () => pool.run({ vram: '1G', label: 'true', signal }, 'true');
    const [plain, leased] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      plain.push(await timed(() => promisify(execFile)('true')));
      leased.push(await timed(run));
    }

    for (let call = 0; call < WARM_CALLS; call++) await run();
    const before = await kept();
    for (let call = 0; call < CALLS; call++) await run();
    const after = await kept();
    await pool.close();
    return [
      row({
        work: `\`pool.run\` of \`true\`: ${median(leased).toFixed(1)} ms`,
        beside: `ms more than \`execFile\`: ${median(plain).toFixed(1)} ms`,
        value: median(leased) - median(plain),
        atMost: 10,
      }),
      row({
        work: `memory after 10,000 more calls: ${after.mebibytes.toFixed(1)} MiB and ${after.descriptors} descriptors`,
        beside: `MiB more than before: ${before.mebibytes.toFixed(1)} MiB and ${before.descriptors}`,
        value: after.mebibytes - before.mebibytes,
        atMost: 1,
      }),
    ];
  });
