// 32 processes of one job that allocate, free, fork and are killed at random.
import { execFileSync } from 'node:child_process';
import { isAbsolute, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { listenForQuestions } from '../../dist/limit/index.js';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { GiB, limitedJob, MiB } from './support/job.mjs';
import { overKernelDriver } from './support/programs.mjs';

const LIMIT = 2 * GiB;
const NEARLY_FULL = LIMIT * 0.75;
/** The crowd runs for 3 seconds, and then until it has nearly filled the limit. */
const UNTIL_FULL = ['3', String(NEARLY_FULL)];

/** A job that has no limit, and whose holder is the function `answer`. That can call `allow` to resize the lease. */
function guardedJob(answer) {
  const job = limitedJob(null);
  const { holder, close } = listenForQuestions(answer);
  onTestFinished(close);
  const allow = (bytes) => job.count.guard(holder, bytes);
  allow(0);
  return { ...job, allow };
}

/** Its holder lets it grow up to the limit, and keeps taking its lease back to half of that. */
function growingJob() {
  const job = guardedJob(async ({ wantedBytes }) => {
    if (wantedBytes > LIMIT) return 'refused';
    job.allow(wantedBytes);
    return 'grown';
  });
  const shrinking = setInterval(job.allow, 50, LIMIT / 2);
  onTestFinished(() => clearInterval(shrinking));
  return job;
}

async function expectHeld(job, { ended }) {
  const { status, stdout, stderr } = await ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  const { mostLostBytes, ...events } = JSON.parse(stdout);
  expect(mostLostBytes).toBeLessThanOrEqual(LIMIT);
  expect(mostLostBytes).toBeGreaterThan(NEARLY_FULL);
  for (const [event, times] of Object.entries(events)) expect(times, event).toBeGreaterThan(0);
  const [card] = job.count.read().cards;
  expect(card).toMatchObject({ usedBytes: 0, chargedBytes: 0 });
  expect(card.peakChargedBytes).toBeLessThanOrEqual(LIMIT);
}

describe.runIf(process.platform === 'linux')('a crowd', () => {
  test('never passes the limit together, and its count returns to 0', async () => {
    const job = limitedJob(LIMIT);
    await expectHeld(job, start(overKernelDriver('crowd.c'), UNTIL_FULL, { env: job.env }));
  });

  test('never passes what its holder allows together under the guard', async () => {
    const job = growingJob();
    await expectHeld(job, start(overKernelDriver('crowd.c'), UNTIL_FULL, { env: job.env }));
  });

  // Where the lease has grown and the process still has no room, another process of the crowd has taken it.
  test('does not take a holder for silent whose answers add up to more than a second', async () => {
    let questions = 0;
    const caller = await guardedJob(() => sleep(100, ++questions < 15 ? 'grown' : 'refused')).start();
    expect(await caller.take(GiB)).toBeNull();
  });

  test('does not ask for ever if it never finds room in the grown lease', async () => {
    const caller = await guardedJob(async () => 'grown').start();
    expect(await caller.take(GiB)).toEqual(expect.any(Number));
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

    const preload = `LD_PRELOAD=${library}:${join(build, 'vramkit_limit.so')}`;
    const crowd = overKernelDriver('crowd.c', [`-fsanitize=${sanitizer}`]);
    // GCC's runtimes cannot start under the wider address randomization of recent kernels.
    const args = ['-R', 'env', preload, crowd, ...UNTIL_FULL];
    for (const job of [limitedJob(LIMIT), growingJob()])
      await expectHeld(job, start(setarch, args, { env: { ...job.env, LD_PRELOAD: '' } }));
  });
});
