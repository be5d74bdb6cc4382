// 300 real processes share two simulated cards. A third of them take several times their size at random moments.
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { libraryPath } from '../../dist/limit/library.js';
import { host } from '../leases/support/host.mjs';
import { compile } from '../probe/support/compile.mjs';
import { node } from '../support/children.mjs';

const HOLDERS = 4;
/** With more, the cards are always full and no lease can grow. With fewer, no job is ever in another's way. */
const JOBS_AT_ONCE_PER_HOLDER = 3;
/** What soak-job.c prints for an allocation. */
const [GIVEN, CARD_FULL, REFUSED] = ['0', '1', '6'];

/** Runs the jobs on its input, a few at a time, and prints each with what became of its allocations. */
const HOLDER = `
  const { json, text } = require('node:stream/consumers');
  Promise.all([require('vramkit').GpuPool.create({ indices: true, onWarning() {} }), json(process.stdin)]).then(([pool, jobs]) =>
    Array.from({ length: ${JOBS_AT_ONCE_PER_HOLDER} }, async () => {
      for (let job; (job = jobs.pop()); ) {
        const child = await pool.spawn(job.request, job.program, job.args);
        const [outcomes, silences] = await Promise.all([text(child.stdout), text(child.stderr)]);
        console.log(JSON.stringify({ ...job, outcomes, silences }));
        await child.lease.ended;
      }
    }));`;

/** Every job takes its size in two halves. A greedy one then takes 1 to 4 times as much again and frees it, twice. */
function script(count, seed) {
  const between = (min, max) => fc.noBias(fc.integer({ min, max }));
  const pausesMs = fc.array(between(0, 400), { minLength: 7, maxLength: 7 });
  const drawn = fc.record({ halfMiB: between(500, 2500), times: between(1, 4), pausesMs });
  return fc.sample(drawn, { seed, numRuns: count }).map(({ halfMiB, times, pausesMs }, number) => {
    const isGreedy = number % 3 === 0;
    const burst = isGreedy ? [2 * halfMiB * times, 0] : [];
    const steps = [halfMiB, halfMiB, ...burst, ...burst, 0].map((mib, at) => `${pausesMs[at]}:${mib}`);
    return { isGreedy, vram: `${2 * halfMiB}M`, steps };
  });
}

async function soak({ count, seed, faults, limit }) {
  const { leases } = await host('2x24G', faults);
  const program = compile(new URL('support/soak-job.c', import.meta.url), ['-ldl']);
  const simulator = join(dirname(libraryPath()), 'vramkit_simulator.so');
  const jobs = script(count, seed).map(({ isGreedy, vram, steps }) => ({
    isGreedy,
    request: { vram, limit },
    program,
    args: [simulator, ...steps],
  }));

  const holders = Array.from({ length: HOLDERS }, async (_, holder) => {
    const child = node(HOLDER);
    child.stdin.end(JSON.stringify(jobs.filter((_, number) => number % HOLDERS === holder)));
    const { status, stdout, stderr } = await child.ended;
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    return stdout.trim().split('\n').map(JSON.parse);
  });
  const ended = (await Promise.all(holders)).flat();
  await leases().toEqual([]);
  expect(ended.filter(({ isGreedy, outcomes }) => outcomes.length === (isGreedy ? 4 : 2))).toHaveLength(count);

  const withinSize = ended.flatMap(({ outcomes }) => [...outcomes.slice(0, 2)]);
  const pastSize = ended.flatMap(({ outcomes }) => [...outcomes.slice(2)]);
  const times = (outcomes, wanted) => outcomes.filter((outcome) => outcome === wanted).length;
  return {
    failedWithinSize: withinSize.length - times(withinSize, GIVEN),
    honestOutOfMemory: ended.filter(({ isGreedy, outcomes }) => !isGreedy && outcomes.includes(CARD_FULL)).length,
    growths: times(pastSize, GIVEN),
    refusals: times(pastSize, REFUSED),
    silences: ended.flatMap(({ silences }) => [...silences]).length,
  };
}

describe.runIf(process.platform === 'linux')('among greedy jobs', { timeout: 600_000 }, () => {
  test('no job that keeps to its size runs out', async () => {
    const { failedWithinSize, growths, refusals, silences } = await soak({ count: 300, seed: 1 });
    // A holder that gets no processor for a second cannot guard. docs/limits.md has that exception.
    expect(failedWithinSize, `${silences} allocations waited a second for their holder`).toBe(0);
    expect(growths).toBeGreaterThan(10);
    expect(refusals).toBeGreaterThan(10);
  });

  test('some do run out without the guard', async () => {
    const { honestOutOfMemory, refusals } = await soak({ count: 300, seed: 1, limit: false });
    expect(honestOutOfMemory).toBeGreaterThan(0);
    expect(refusals).toBe(0);
  });
});
