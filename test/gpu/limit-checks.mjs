// What only a real driver can show of a limit. It is run as checks.mjs is.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { GiB, MiB } from '../probe/support/machines.mjs';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { cudaJobPath, OUT_OF_MEMORY, performer } from './support/cuda-job.mjs';
import { FRAMEWORKS, isInstalled, PYTHON } from './support/frameworks.mjs';

const LIMIT = 3 * GiB;

/** Defines the tests. `card()` is the device, and `usedBy(process)` the driver's figure for a process on it. */
export function checkLimit({ card, usedBy, withFrameworks }) {
  const skipOnHostRam = (context) => context.skip(card().unifiedMemory, "the host's RAM cannot be limited");
  const limited = (...command) => [
    'run',
    '--limit',
    '--vram',
    `${LIMIT / MiB}M`,
    '--devices',
    card().uuid,
    '--',
    ...command,
  ];

  test('doctor finds that the guard and limits work', async (context) => {
    skipOnHostRam(context);
    const { stdout } = await vramkit(['doctor', '--json'], { env: { CUDA_VISIBLE_DEVICES: card().uuid } }).ended;
    expect(JSON.parse(stdout).findings.slice(-2)).toMatchObject([
      { part: 'guard', status: 'ok' },
      { part: 'limit', status: 'ok' },
    ]);
  });

  test("a limited job's count is the driver's figure, and it is refused at its limit", async (context) => {
    skipOnHostRam(context);
    const pool = await GpuPool.create({ devices: [card().uuid] });
    context.onTestFinished(() => pool.close());
    const job = await pool.spawn({ vram: LIMIT, limit: true }, cudaJobPath());
    context.onTestFinished(() => void job.kill('SIGKILL'));
    const perform = performer(job);
    await perform('take 512', 'take 3', 'take 256', 'drop');
    const [{ usedBytes, source }] = (await job.lease.usage()).devices;
    expect(source).toBe('exact');
    expect(Math.abs(usedBytes - ((await usedBy(job)) ?? usedBytes))).toBeLessThanOrEqual(MiB);
    await expect(perform(`take ${LIMIT / MiB}`)).rejects.toThrow();
    await expect.poll(() => job.exitCode).toBe(OUT_OF_MEMORY);
  });

  test('two processes of one job share its limit', async (context) => {
    skipOnHostRam(context);
    // The first holds its memory until the second has tried, and then its input ends.
    const both = `mkfifo "$1"; "$0" < "$1" | { exec 3> "$1"; echo take 1400 >&3; read done && echo take 1400 | "$0"; }`;
    const { status, stderr } = await vramkit(limited('sh', '-c', both, cudaJobPath(), join(scratch(), 'input'))).ended;
    expect([status, stderr]).toEqual([OUT_OF_MEMORY, expect.stringContaining('hit its limit')]);
  });

  test.for(withFrameworks ? Object.keys(FRAMEWORKS) : [])(
    '%s stays within a limit, and goes on working',
    async (name, context) => {
      skipOnHostRam(context);
      context.skip(!isInstalled(name), `${PYTHON} has no ${name} (VRAMKIT_TEST_PYTHON names another)`);
      const { status, stdout, stderr } = await vramkit(limited(PYTHON, '-c', FRAMEWORKS[name])).ended;
      await context.annotate(stderr);
      expect(status, stderr).toBe(0);
      expect(Number(stdout)).toBeGreaterThan(0);
      expect(Number(stdout)).toBeLessThanOrEqual(LIMIT);
      expect(stderr).not.toContain('than was counted');
    },
  );
}
