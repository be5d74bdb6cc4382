// What only a driver and CUDA can show. real-card.mjs runs it on a card; rehearsal.test.mjs on stand-ins.
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { GpuPool, snapshot } from '../../dist/index.js';
import { runLeakTest } from '../../dist/leak/index.js';
import { isHostNamespace, pidNamespace } from '../../dist/process/index.js';
import { GiB, MiB } from '../probe/support/machines.mjs';
import { vramkit } from '../support/children.mjs';
import { checkGuard } from './guard-checks.mjs';
import { checkLimit } from './limit-checks.mjs';
import { checkSnapshotCost } from './snapshot-cost.mjs';
import { cudaJob, cudaJobPath, OUT_OF_MEMORY } from './support/cuda-job.mjs';

const LEAST_FREE = 4 * GiB;
/** More than a CUDA context takes on any card. */
const CONTEXT_MIB = 1536;
/** What a desktop on the same card may take or give back meanwhile. */
const NOISE = 128 * MiB;

/** Defines the tests, on the freest device that CUDA_VISIBLE_DEVICES leaves. `soakMs` is the length of a leak test. */
export function checkCard({ soakMs, withFrameworks = false }) {
  let card;

  async function measure() {
    const { devices } = await snapshot({ fresh: true });
    return devices.flatMap((device) => [device, ...device.migDevices]).find(({ uuid }) => uuid === card.uuid);
  }
  const freeBytes = async () => (await measure()).memory.freeBytes;
  const usedBy = async ({ pid }) =>
    (await measure()).processes?.find((listed) => listed.pid === pid)?.usedBytes ?? null;
  /** Two of these do not fit side by side. */
  const overHalfMiB = () => Math.ceil((card.memory.freeBytes * 0.55) / MiB);

  beforeAll(async () => {
    const pool = await GpuPool.create({ scope: 'process' });
    [card] = pool.devices.filter(({ memory }) => memory).toSorted((a, b) => b.memory.freeBytes - a.memory.freeBytes);
    await pool.close();
    if (!(card?.memory.freeBytes >= LEAST_FREE)) throw new Error('These tests need an idle card with 4 GiB free.');
  });

  beforeEach(async () => {
    // The host's RAM seldom comes back to the same figure.
    const slack = card.unifiedMemory ? 2 * GiB : NOISE;
    const message = 'the card must be idle, and the last test’s memory back';
    await expect.poll(freeBytes, { message }).toBeGreaterThan(card.memory.freeBytes - slack);
  });

  checkSnapshotCost();
  checkGuard({ card: () => card, withFrameworks });
  checkLimit({ card: () => card, usedBy, withFrameworks });

  test('NVML and nvidia-smi agree while a job holds memory', async (context) => {
    await cudaJob(card).perform('take 1024');
    const { status, stdout, stderr } = await vramkit(['doctor', '--verify']).ended;
    await context.annotate(stdout);
    expect(status, stdout + stderr).toBe(0);
  });

  test('a CUDA allocation is missing from free memory until its process is killed', async () => {
    const job = cudaJob(card);
    await job.perform('take 2', 'drop');
    const before = await freeBytes();
    await job.perform('take 2048');
    const slack = card.unifiedMemory ? GiB : NOISE;
    await expect.poll(async () => Math.abs(before - (await freeBytes()) - 2 * GiB)).toBeLessThan(slack);
    job.kill('SIGKILL');
    await expect.poll(freeBytes).toBeGreaterThan(before - slack);
  });

  test('a CUDA allocation shows up under its pid', async (context) => {
    const job = cudaJob(card);
    await job.perform('take 1024');
    const first = await usedBy(job);
    context.skip(
      first === null && !isHostNamespace(pidNamespace()),
      'in this container the driver does not list our pids',
    );
    expect(first).toBeGreaterThanOrEqual(GiB);
    expect(first).toBeLessThan(GiB + CONTEXT_MIB * MiB);
    await job.perform('take 512');
    await expect.poll(async () => Math.abs((await usedBy(job)) - first - 512 * MiB)).toBeLessThan(16 * MiB);
    job.kill('SIGKILL');
    await expect.poll(() => usedBy(job)).toBeNull();
  });

  test('without leases, two jobs of over half the card collide', async (context) => {
    context.skip(card.unifiedMemory, "this would use up the host's RAM");
    await cudaJob(card).perform(`take ${overHalfMiB()}`);
    const second = cudaJob(card);
    second.stdin.end(`take ${overHalfMiB()}`);
    expect(await second.ended).toMatchObject({ status: OUT_OF_MEMORY });
  });

  test('under leases, three such jobs that start slowly all finish', async () => {
    const flags = ['--vram', `${overHalfMiB() + CONTEXT_MIB}M`, '--devices', card.uuid, '--wait', '100s'];
    const runs = Array.from({ length: 3 }, () => {
      const run = vramkit(['run', ...flags, '--', cudaJobPath()]);
      run.stdin.end(`sleep 2000 take ${overHalfMiB()} sleep 1500`);
      return run.ended;
    });
    const ended = await Promise.all(runs);
    for (const { status, stdout, stderr } of ended) expect([status, stdout], stderr).toEqual([0, 'done\n'.repeat(3)]);
    expect(ended.filter(({ stderr }) => stderr.includes('waiting')).length).toBeGreaterThan(0);
  });

  test.for([
    ['fails a job that never frees', ['take 8'], 'fail'],
    ['passes one that does', ['take 8', 'drop'], 'pass'],
  ])('the leak test %s', async ([, steps, verdict]) => {
    const job = cudaJob(card);
    await job.perform('take 256', 'take 8', 'drop');
    const report = await runLeakTest({
      load: () => job.perform(...steps),
      pid: job.pid,
      wholeCard: (await usedBy(job)) === null,
      device: card.uuid,
      rpm: 300,
      durationMs: soakMs,
      pollMs: soakMs / 80,
      warmupMs: soakMs / 10,
      cooldownMs: 500,
      maxSlopeMiBPerMin: 500,
    });
    const said = JSON.stringify(report, null, 2);
    expect(report.verdict, said).toBe(verdict);
    expect(report.gates.find(({ name }) => name === 'slope').status, said).toBe(verdict);
    // 8 MiB, 300 times a minute.
    if (verdict === 'fail') expect(Math.abs(report.slopeMiBPerMin - 2400), said).toBeLessThan(600);
  });
}
