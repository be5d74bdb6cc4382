// A job that takes far more than it reserved, beside an honest one that is still starting.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Lease } from '../../leases/index';
import { GpuPool } from '../../pool';
import { GiB } from '../../text/quantities';

export const GREEDY = { reservesBytes: 8 * GiB, takesBytes: 18 * GiB };
export const HONEST_BYTES = 12 * GiB;

const HOLD_MS = 20_000;

async function startJob({ env }: Lease, bytes: number) {
  const args = [join(__dirname, 'job.js'), ...[bytes, 0, HOLD_MS].map(String)];
  const job = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(job, 'exit');
  const gotMemory = await Promise.race([once(job.stdout, 'data').then(() => true), exited.then(() => false)]);
  return { gotMemory, end: () => Promise.all([job.kill(), exited]) };
}

/** Runs both on the first simulated card, and says which of them got its memory. */
export async function greedyBesideHonest(guarded: boolean): Promise<{ greedy: boolean; honest: boolean }> {
  const limit = guarded ? undefined : false;
  const pool = await GpuPool.create({ scope: 'host', devices: [0], onWarning() {} });
  try {
    const honestLease = await pool.acquire({ vram: HONEST_BYTES, limit });
    const greedy = await startJob(await pool.acquire({ vram: GREEDY.reservesBytes, limit }), GREEDY.takesBytes);
    const honest = await startJob(honestLease, HONEST_BYTES);
    await Promise.all([greedy.end(), honest.end()]);
    return { greedy: greedy.gotMemory, honest: honest.gotMemory };
  } finally {
    await pool.close();
  }
}
