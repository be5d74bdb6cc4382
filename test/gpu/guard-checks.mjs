// What only a real driver can show of the guard. It is run as checks.mjs is.
import { expect, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { GiB, MiB } from '../probe/support/machines.mjs';
import { vramkit } from '../support/children.mjs';
import { cudaJobPath, OUT_OF_MEMORY, performer } from './support/cuda-job.mjs';
import { FRAMEWORKS, isInstalled, PYTHON } from './support/frameworks.mjs';

/** More than a CUDA context takes on any card. */
const CONTEXT_MIB = 1536;

/** Defines the tests. `card()` is the device. */
export function checkGuard({ card, withFrameworks }) {
  async function poolFor(context) {
    context.skip(card().unifiedMemory, "the host's RAM cannot be guarded");
    const warnings = [];
    const pool = await GpuPool.create({ devices: [card().uuid], onWarning: ({ code }) => warnings.push(code) });
    context.onTestFinished(() => pool.close());
    async function start(mib) {
      const job = await pool.spawn({ vram: mib * MiB }, cudaJobPath());
      context.onTestFinished(() => void job.kill('SIGKILL'));
      return Object.assign(job, { perform: performer(job) });
    }
    return { pool, start, warnings };
  }
  /** A size that leaves `mib` of the card unreserved. */
  const allBut = (mib) => Math.floor(card().memory.freeBytes / MiB) - mib;

  test("a guarded job's lease grows with it, and goes back to its size", async (context) => {
    const { pool, start } = await poolFor(context);
    const job = await start(CONTEXT_MIB);
    const grownTo = async () => (await pool.status()).leases.find(({ id }) => id === job.lease.id).grownToBytes;
    await job.perform('take 2048');
    expect(await grownTo()).toBeGreaterThanOrEqual(2 * GiB);
    await job.perform('drop');
    await expect.poll(grownTo).toBeNull();
  });

  test('a guarded job is refused what its neighbour has reserved, and the neighbour gets it', async (context) => {
    const { start, warnings } = await poolFor(context);
    const honest = await start(allBut(2 * CONTEXT_MIB));
    const greedy = await start(CONTEXT_MIB);
    await greedy.perform(`take ${CONTEXT_MIB}`);
    await expect(greedy.perform(`take ${CONTEXT_MIB + 256}`)).rejects.toThrow();
    expect((await greedy.lease.ended).refused).toMatchObject({ askedBytes: (CONTEXT_MIB + 256) * MiB });
    expect([greedy.exitCode, warnings]).toEqual([OUT_OF_MEMORY, expect.arrayContaining(['ALLOCATION_REFUSED'])]);
    await honest.perform(`take ${allBut(3 * CONTEXT_MIB)}`);
  });

  test.for(withFrameworks ? Object.keys(FRAMEWORKS) : [])(
    "%s is refused a neighbour's memory, is told the card's true size, and goes on working",
    async (name, context) => {
      const { pool } = await poolFor(context);
      context.skip(!isInstalled(name), `${PYTHON} has no ${name} (VRAMKIT_TEST_PYTHON names another)`);
      await pool.acquire({ vram: allBut(3072) * MiB });
      const flags = ['--vram', '1G', '--devices', card().uuid];
      const { status, stdout, stderr } = await vramkit(['run', ...flags, '--', PYTHON, '-c', FRAMEWORKS[name]]).ended;
      await context.annotate(stderr);
      expect([status, stderr]).toEqual([0, expect.stringContaining('was refused memory past its size')]);
      expect(Number(stdout)).toBeGreaterThan(card().memory.totalBytes / 2);
    },
  );
}
