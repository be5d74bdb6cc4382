import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { simulateGpus } from '../../../dist/testing/index.js';
import { node } from '../../support/children.mjs';
import { poolOf } from './cards.mjs';

/** Simulated cards with a ledger of their own, in this process's environment until the test ends. */
export async function host(cards = '24G', faults = undefined, poolOptions = undefined) {
  const gpus = simulateGpus(cards, faults);
  for (const [name, value] of Object.entries({
    ...gpus.env,
    CUDA_VISIBLE_DEVICES: undefined,
    VRAMKIT_LEASE: undefined,
    VRAMKIT_OUTER_LEASES: undefined,
  }))
    vi.stubEnv(name, value);
  vi.stubEnv('NODE_EXTRA_CA_CERTS', undefined); // it can treble the time that each child takes to start
  onTestFinished(() => {
    vi.unstubAllEnvs();
    gpus.close();
  });
  const pool = await poolOf({ scope: 'host', ...poolOptions });
  const labels = (list) => expect.poll(async () => (await pool.status())[list].map(({ label }) => label));
  return {
    gpus,
    pool,
    ledger: join(gpus.env.VRAMKIT_STATE_DIR, 'simulated'),
    leases: () => labels('leases'),
    waiters: () => labels('waiting'),
  };
}

/** Another process, which prints `waiting` and `held`, and releases when its input ends. */
export function client(request, { before = '', pool = {}, ...options } = {}) {
  return node(
    `${before}
    require('vramkit').GpuPool.create({ scope: 'host', ...${JSON.stringify(pool)} }).then((pool) =>
      pool.use({ ...${JSON.stringify(request)}, onWait: () => console.log('waiting') }, () => {
        console.log('held');
        return new Promise((resolve) => process.stdin.on('end', resolve).resume());
      }));`,
    options,
  );
}

/** Node's arguments for a job that allocates `size`, prints `allocated PID`, and ends when its input does. */
export const jobArgs = (size) => [
  '-e',
  `require('vramkit/testing').allocate('${size}'); console.log('allocated', process.pid); process.stdin.resume();`,
];
