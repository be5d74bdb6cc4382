// The TypeScript side of a limit: where it works, its count as a file, and a job's variables.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { frameworkEnvironment, JobCount, limitObstacle, readCount } from '../../dist/limit/index.js';
import { scratch } from '../support/scratch.mjs';
import { GiB, limitedJob, MiB } from './support/job.mjs';

const onLinux = describe.runIf(process.platform === 'linux');

onLinux('what stands in the way of a limit', () => {
  const HOST = { platform: 'linux', arch: 'x64', kernel: '6.8.0-generic' };
  const card = { uuid: 'GPU-a', pciBusId: '1' };
  const slice = (uuid, pciBusId) => ({ uuid, pciBusId });
  const obstacle = ({ driverVersion = '535.54.03', devices = [card], simulated = false, ...host }) =>
    limitObstacle({ simulated, driverVersion }, devices, { ...HOST, ...host });

  test.for([
    [{ platform: 'win32' }, /this is Windows/],
    [{ arch: 'ppc64' }, /x64 or arm64/],
    [{ kernel: '5.15.167.4-microsoft-standard-WSL2' }, /WSL2/],
    [{ driverVersion: '530.41.03' }, /535 or later, and this is 530.41.03/],
    [{ driverVersion: null }, /unknown/],
    [{ devices: [{ ...card, unifiedMemory: true }] }, /host's RAM/],
    [{ devices: [slice('MIG-a', '1'), slice('MIG-b', '1')] }, /two MIG slices/],
  ])('%j', ([host, words]) => expect(obstacle(host)).toMatch(words));

  test.for([
    {},
    { arch: 'arm64', driverVersion: '1000.1' },
    { devices: [slice('MIG-a', '1'), slice('MIG-b', '2')] },
    { simulated: true, kernel: 'microsoft' },
  ])('nothing with %j', (host) => expect(obstacle(host)).toBeNull());
});

onLinux('a count', () => {
  test('can be read by others while it is there, and by its holder afterwards', async () => {
    const job = limitedJob(GiB);
    await (await job.start()).take(100 * MiB);
    const seen = readCount(job.count.path, process.getuid());
    expect(seen).toMatchObject({ limitBytes: GiB, cards: [{ usedBytes: 100 * MiB }] });
    expect(readCount(job.count.path, process.getuid() + 1)).toBeNull();
    job.count.remove();
    expect([existsSync(job.count.path), readCount(job.count.path), job.count.resize(2 * GiB)]).toEqual([
      false,
      null,
      seen,
    ]);
  });

  test('of version 2 is read from its bytes', () => {
    const words = new BigInt64Array(43096 / 8);
    words.set([0x74696d696c6b76n, 2n, 1000n, 0n, 0n, 0n, 0n, 0n, 2n, 300n, 900n, 0n, 0n, 900n, 908n]);
    const path = join(scratch(), 'count');
    writeFileSync(path, words);
    expect(readCount(path)).toEqual({
      limitBytes: 1000,
      guard: null,
      cards: [{ instance: 1, usedBytes: 0, chargedBytes: 0, peakBytes: 900, peakChargedBytes: 908 }],
      refused: { times: 2, askedBytes: 300, usedBytes: 900 },
    });
  });

  test.for([
    ['a later version', (path, good) => writeFileSync(path, readFileSync(good).fill(3, 8, 9))],
    ['a short file', (path, good) => writeFileSync(path, readFileSync(good).subarray(0, 100))],
    ['a link', (path, good) => symlinkSync(good, path)],
    ['a pipe', (path) => execFileSync('mkfifo', [path])],
  ])('is not read from %s', ([, make]) => {
    const path = join(scratch(), 'count');
    make(path, limitedJob(GiB).count.path);
    expect(readCount(path)).toBeNull();
  });

  test('is never made over a file that is there', () => {
    const { path } = limitedJob(GiB).count;
    expect(() => new JobCount(path, MiB)).toThrow(expect.objectContaining({ code: 'LIMIT_UNAVAILABLE' }));
    expect(readCount(path).limitBytes).toBe(GiB);
  });

  test('holds eight jobs deep, and a ninth is refused', async () => {
    let job = { env: {} };
    for (let depth = 8; depth > 0; depth--) job = limitedJob(depth * GiB, job.env);
    expect((await (await job.start()).sizes()).totalBytes).toBe(GiB);
    expect(() => limitedJob(GiB, job.env)).toThrow(/nested 8 deep/);
  });
});

describe("a sized job's variables", () => {
  test('calm JAX and TensorFlow, and give a fraction that fits the largest of its cards', () => {
    expect(frameworkEnvironment(16 * GiB, [16 * GiB, 24 * GiB], {})).toEqual({
      XLA_PYTHON_CLIENT_PREALLOCATE: 'false',
      TF_FORCE_GPU_ALLOW_GROWTH: 'true',
      VRAMKIT_VRAM_BYTES: '17179869184',
      VRAMKIT_VRAM_FRACTION: '0.6666',
    });
  });

  test.for([
    [8, 8, '0.875'],
    [1, 1, '0.5'],
    [2, 8, '0.25'],
    [6, -1, '0.25'],
  ])('give %i GiB under a limit of %i GiB as %s of the card that the job sees', ([size, limit, fraction]) => {
    const env = { VRAMKIT_COUNT_1: `${Math.max(limit * GiB, -1)}:real:/count` };
    expect(frameworkEnvironment(size * GiB, [24 * GiB], env).VRAMKIT_VRAM_FRACTION).toBe(fraction);
  });

  test.for([
    ['XLA_PYTHON_CLIENT_PREALLOCATE', 'XLA_PYTHON_CLIENT_PREALLOCATE'],
    ['XLA_PYTHON_CLIENT_MEM_FRACTION', 'XLA_PYTHON_CLIENT_PREALLOCATE'],
    ['XLA_CLIENT_MEM_FRACTION', 'XLA_PYTHON_CLIENT_PREALLOCATE'],
    ['XLA_PYTHON_CLIENT_ALLOCATOR', 'XLA_PYTHON_CLIENT_PREALLOCATE'],
    ['TF_FORCE_GPU_ALLOW_GROWTH', 'TF_FORCE_GPU_ALLOW_GROWTH'],
    ['TF_GPU_ALLOCATOR', 'TF_FORCE_GPU_ALLOW_GROWTH'],
  ])('where the user has set %s, leave %s alone', ([theirs, ours]) => {
    const env = frameworkEnvironment(GiB, [8 * GiB], { [theirs]: 'x' });
    expect([ours in env, Object.keys(env).length]).toEqual([false, 3]);
  });

  const LIMITED = { VRAMKIT_COUNT_1: `${GiB}:real:/count` };
  test.for([
    ['a learnt limit', LIMITED, true, ['1', '256']],
    ['a limit that the user chose', LIMITED, false, [undefined, undefined]],
    ['the guard', { VRAMKIT_COUNT_1: '-1:real:/count' }, true, [undefined, undefined]],
    ["JAX's newer variable", { ...LIMITED, XLA_CLIENT_MEM_FRACTION: '.5' }, true, [undefined, '256']],
    ["TensorFlow's own variable", { ...LIMITED, TF_DEVICE_MIN_SYS_MEMORY_IN_MB: '9' }, true, ['1', undefined]],
  ])('under %s, what lets JAX and TensorFlow use the whole lease', ([, inherited, isLearnt, expected]) => {
    const env = frameworkEnvironment(GiB, [8 * GiB], inherited, isLearnt);
    expect([env.XLA_PYTHON_CLIENT_MEM_FRACTION, env.TF_DEVICE_MIN_SYS_MEMORY_IN_MB]).toEqual(expected);
  });
});
