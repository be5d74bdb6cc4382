// 32 processes of one job that allocate, free, fork and are killed at random.
import { execFileSync } from 'node:child_process';
import { isAbsolute, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { GiB, limitedJob, MiB } from './support/job.mjs';
import { overKernelDriver } from './support/programs.mjs';

const LIMIT = 2 * GiB;
const SECONDS = '3';

async function expectHeld(job, { ended }) {
  const { status, stdout, stderr } = await ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  const { mostLostBytes, ...events } = JSON.parse(stdout);
  expect(mostLostBytes).toBeLessThanOrEqual(LIMIT);
  expect(mostLostBytes).toBeGreaterThan(LIMIT * 0.75);
  for (const [event, times] of Object.entries(events)) expect(times, event).toBeGreaterThan(0);
  const [card] = job.count.read().cards;
  expect(card).toMatchObject({ usedBytes: 0, chargedBytes: 0 });
  expect(card.peakChargedBytes).toBeLessThanOrEqual(LIMIT);
}

describe.runIf(process.platform === 'linux')('a crowd', () => {
  test('never passes the limit together, and its count returns to 0', async () => {
    const job = limitedJob(LIMIT);
    await expectHeld(job, start(overKernelDriver('crowd.c'), [SECONDS], { env: job.env }));
  });

  test("a thread's free does not take with it the block to which another has just been given the same handle", async () => {
    const job = limitedJob(LIMIT);
    const caller = await job.start();
    const handle = await caller.take(100 * MiB);
    await caller.step('overtake');
    await caller.free(handle);
    expect(job.used()).toBe(64 * MiB);
  });

  test('does pass it with no limit', async () => {
    const { stdout } = await start(overKernelDriver('crowd.c'), ['1'], { env: limitedJob(null).env }).ended;
    expect(JSON.parse(stdout).mostLostBytes).toBeGreaterThan(LIMIT);
  });

  test.for([
    ['address', 'libasan.so'],
    ['thread', 'libtsan.so'],
  ])('is clean under the %s sanitizer', { timeout: 600_000 }, async ([sanitizer, runtime], context) => {
    const cmake = needProgram(context, 'cmake', 'Debian: cmake');
    const setarch = needProgram(context, 'setarch', 'Debian: util-linux');
    const library = execFileSync('c++', [`-print-file-name=${runtime}`], { encoding: 'utf8' }).trim();
    need(context, isAbsolute(library), `needs GCC's ${runtime}`);
    const build = join(ROOT, '.cache', `sanitize-limit-${sanitizer}`);
    execFileSync(cmake, ['-S', ROOT, '-B', build, `-DVRAMKIT_SANITIZE=${sanitizer}`]);
    execFileSync(cmake, ['--build', build, '--target', 'vramkit_limit']);

    const job = limitedJob(LIMIT);
    const preload = `LD_PRELOAD=${library}:${join(build, 'vramkit_limit.so')}`;
    const crowd = overKernelDriver('crowd.c', [`-fsanitize=${sanitizer}`]);
    // GCC's runtimes cannot start under the wider address randomization of recent kernels.
    await expectHeld(
      job,
      start(setarch, ['-R', 'env', preload, crowd, SECONDS], { env: { ...job.env, LD_PRELOAD: '' } }),
    );
  });
});
