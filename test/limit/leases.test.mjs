// Limits as users meet them: through `run`, a pool and the environment.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { libraryPath } from '../../dist/limit/library.js';
import { host, jobArgs } from '../leases/support/host.mjs';
import { driver } from '../native/support/driver.mjs';
import { machine, smiOver } from '../probe/support/machines.mjs';
import { packageAround } from '../probe/support/package-copy.mjs';
import { CLI, ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { CLIENT, GiB, gpuProcess, MiB, OVERHEAD } from './support/job.mjs';

const onLinux = describe.runIf(process.platform === 'linux');
const NODE = process.execPath;

/** Takes these sizes in turn, frees them, and exits with 3 if one is refused. */
const taking = (...sizes) => [
  NODE,
  '-e',
  `try { for (const block of ${JSON.stringify(sizes)}.map((size) => require('vramkit/testing').allocate(size))) block.free() }
   catch (error) { process.exit(error.code === 'OUT_OF_MEMORY' ? 3 : 1) }`,
];
const run = (flags, command, env) => vramkit(['run', ...flags, '--', ...command], { env }).ended;
const PRINT_ENV = [NODE, '-p', 'JSON.stringify(process.env)'];

/** A stand-in that passes for a real card of 8 GiB. */
const realCard = (...macros) => ({
  VRAMKIT_SIMULATE: '',
  VRAMKIT_NVML_PATH: driver(...macros),
  VRAMKIT_STATE_DIR: scratch(),
});

onLinux('run --limit', () => {
  test.for([{}, { hideProcesses: true }, { unknownSizes: true }])(
    'refuses what is past the size, and says so, with %j',
    async (faults) => {
      const { ledger } = await host('24G', faults);
      const { status, stderr } = await run(['--limit', '--enforce', '--vram', '4G'], taking('3G', '2G'));
      expect(status).toBe(3);
      expect(stderr.split('\n').slice(1)).toEqual([
        expect.stringContaining('peak 3 GiB of 4 GiB reserved (exact)'),
        expect.stringContaining('hit its limit of 4 GiB: it asked for 2 GiB while holding 3 GiB.'),
        '',
      ]);
      expect(readdirSync(join(ledger, 'counts'))).toEqual([]);
    },
  );

  test('does not call the peak unknown when it refused the first allocation', async () => {
    await host();
    const { stderr } = await run(['--limit', '--vram', '4G'], taking('5G'));
    expect(stderr).toContain('having allocated none of 4 GiB reserved\n');
  });

  test('leaves a job within its size alone, and misses no spike', async () => {
    await host();
    const { status, stderr } = await run(['--limit', '--scope', 'process', '--vram', '4G'], taking('4G'));
    expect([status, stderr]).toEqual([0, expect.stringMatching(/peak 4 GiB of 4 GiB reserved \(exact\)\n$/)]);
  });

  test.for([
    [[], {}, 0],
    [[], { VRAMKIT_LIMIT: '1' }, 3],
    [[], { VRAMKIT_LIMIT: '0' }, 0],
    [['--no-limit'], { VRAMKIT_LIMIT: '1' }, 0],
    [[], { VRAMKIT_LIMIT: 'yes please' }, 125],
  ])('with %j and %j, a greedy job exits with %i', async ([flags, env, status]) => {
    await host();
    expect(await run([...flags, '--vram', '4G'], taking('5G'), env)).toMatchObject({ status });
  });

  test('needs a size, while the default passes over a job without one', async () => {
    await host();
    expect(await run(['--limit'], taking('5G'))).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('Add --vram'),
    });
    expect(await run(['--quiet'], taking('5G'), { VRAMKIT_LIMIT: '1' })).toMatchObject({ status: 0, stderr: '' });
  });

  test.for([
    ['the inner', ['--limit'], '2G', 3],
    ['the outer', [], '5G', 3],
    ['neither', [], '2G', 0],
  ])('under another limited job, %s refuses', async ([, flags, size, status]) => {
    await host();
    const inner = [NODE, CLI, 'run', ...flags, '--vram', '1G', '--', ...taking(size)];
    expect(await run(['--limit', '--vram', '4G'], inner)).toMatchObject({ status });
  });

  test('says when the driver shows more than was counted, and --enforce then acts', async () => {
    await host();
    const uncounted = ['env', '-u', 'VRAMKIT_COUNT_1', NODE, ...jobArgs('6G')];
    const { status, stderr } = await run(['--limit', '--enforce', '--vram', '4G'], uncounted);
    expect(status).toBe(125);
    expect(stderr).toMatch(
      /holding 6 GiB, more than was counted \(0 MiB\).*Ending it.*peak 6 GiB of 4 GiB reserved\n/s,
    );
  });

  test('says so too, with less certainty, where the driver lists nobody', async () => {
    await host('24G', { hideProcesses: true });
    const job = vramkit([
      'run',
      '--limit',
      '--vram',
      '4G',
      '--',
      'env',
      '-u',
      'VRAMKIT_COUNT_1',
      NODE,
      ...jobArgs('6G'),
    ]);
    await job.says(/card has grown by .*more than was counted/);
    job.stdin.end();
    await job.ended;
  });

  test('on an old driver it is an error before the job starts, and the default a warning', async () => {
    const env = realCard('VERSION="525.85"');
    const echo = ['echo', 'started'];
    expect(await run(['--limit', '--vram', '1G'], echo, env)).toMatchObject({
      status: 125,
      stdout: '',
      stderr: expect.stringMatching(/cannot be limited.*535 or later/),
    });
    expect(await run(['--quiet', '--vram', '1G'], echo, { ...env, VRAMKIT_LIMIT: '1' })).toMatchObject({
      status: 0,
      stdout: 'started\n',
      stderr: expect.stringMatching(/warning: .*runs with no limit.*535 or later/),
    });
  });

  test('without the addon it is an error, too', async () => {
    const env = { VRAMKIT_SIMULATE: '', VRAMKIT_SMI_PATH: smiOver(machine('24G')) };
    const cli = join(packageAround(scratch()), 'dist/cli/main.js');
    const args = [cli, 'run', '--limit', '--scope', 'process', '--vram', '1G', '--', 'echo', 'started'];
    const { status, stdout, stderr } = await start(NODE, args, { env }).ended;
    expect([status, stdout, stderr]).toEqual([125, '', expect.stringMatching(/cannot be limited.*addon/)]);
  });

  test("a killed wrapper's job stays limited, and its count is cleared after it", async () => {
    const { ledger, leases } = await host();
    const source = `const parent = process.ppid; console.log('started');
      setInterval(() => { if (process.ppid === parent) return;
        try { require('vramkit/testing').allocate('5G') } catch (error) { console.log(error.code) } process.exit() }, 20)`;
    const job = vramkit(['run', '--limit', '--vram', '4G', '--', NODE, '-e', source]);
    await job.says(/started/);
    job.kill('SIGKILL');
    expect((await job.ended).stdout).toContain('OUT_OF_MEMORY');
    await leases().toEqual([]);
    await run(['--limit', '--vram', '4G'], ['true']);
    expect(readdirSync(join(ledger, 'counts'))).toEqual([]);
  });
});

onLinux('limit: true', () => {
  test("gives each device's exact usage, to the holder and in status, though the driver lists nobody", async () => {
    const { pool } = await host('3x24G', { hideProcesses: true });
    const source = `const { allocate } = require('vramkit/testing'); allocate('1G'); allocate('3G', { device: 1 }); process.stdin.resume()`;
    const job = await pool.spawn({ vram: '3G', gpus: 2, devices: [1, 2], limit: true }, NODE, ['-e', source], {
      cwd: ROOT,
    });
    const exact = (size) => ({ usedBytes: size * GiB, source: 'exact' });
    await expect.poll(() => job.lease.usage()).toEqual({ ...exact(3), devices: [exact(1), exact(3)] });
    expect((await pool.status()).leases[0].devices).toMatchObject(
      [1, 3].map((size) => ({ usedBytes: size * GiB, estimated: false })),
    );
    job.stdin.end();
    expect(await job.lease.ended).toMatchObject({
      peakBytes: 3 * GiB,
      peakSource: 'exact',
      limitBytes: 3 * GiB,
      refused: null,
    });
  });

  test("holds what is started with lease.env, through the driver's own calls", async () => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '1G', limit: true });
    const job = await gpuProcess(lease.env);
    expect([await job.take(600 * MiB), await job.take(600 * MiB)]).toEqual([expect.any(Number), null]);
    expect(await job.sizes()).toEqual({ totalBytes: GiB, freeBytes: 424 * MiB - OVERHEAD });
    await job.free(CLIENT);
    await lease.release();
    expect(await lease.ended).toMatchObject({
      peakBytes: 600 * MiB,
      refused: { times: 1, askedBytes: 600 * MiB, usedBytes: 600 * MiB },
    });
  });

  test("'count' gives an exact peak and refuses nothing, with or without a size", async () => {
    const { pool } = await host('24G', undefined, { onWarning() {} });
    for (const vram of ['1G', undefined]) {
      const job = await pool.spawn({ vram, limit: 'count' }, NODE, taking('9G').slice(1), { cwd: ROOT });
      expect(await job.lease.ended).toMatchObject({
        peakBytes: 9 * GiB,
        peakSource: 'exact',
        limitBytes: null,
        refused: null,
      });
    }
  });

  test('a limit that cannot be set up fails the request, and leaves no lease', async () => {
    const { pool, leases } = await host();
    for (let depth = 1; depth <= 8; depth++) vi.stubEnv(`VRAMKIT_COUNT_${depth}`, `-1:real:/count-${depth}`);
    await expect(pool.acquire({ vram: '1G', limit: true })).rejects.toMatchObject({ code: 'LIMIT_UNAVAILABLE' });
    await leases().toEqual([]);
    await expect(pool.acquire({ limit: true })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  });

  test("goes by the child's own environment, not by ours", async () => {
    const { pool } = await host();
    const env = { LD_PRELOAD: 'libm.so.6', XLA_CLIENT_MEM_FRACTION: '.5' };
    const job = await pool.spawn({ vram: '4G', limit: true }, NODE, PRINT_ENV.slice(1), { env });
    const seen = JSON.parse(Buffer.concat(await job.stdout.toArray()));
    expect(seen).toMatchObject({ LD_PRELOAD: `${libraryPath()}:libm.so.6`, VRAMKIT_VRAM_FRACTION: '0.75' });
    expect(seen).not.toHaveProperty('XLA_PYTHON_CLIENT_PREALLOCATE');
  });
});

describe('with no limit', () => {
  test('a job with a size has its frameworks calmed, and one without does not', async () => {
    const { pool } = await host('2x24G');
    expect(
      JSON.parse((await run(['--vram', '6G'], PRINT_ENV, { TF_FORCE_GPU_ALLOW_GROWTH: 'false' })).stdout),
    ).toMatchObject({
      XLA_PYTHON_CLIENT_PREALLOCATE: 'false',
      TF_FORCE_GPU_ALLOW_GROWTH: 'false',
      VRAMKIT_VRAM_BYTES: String(6 * GiB),
      VRAMKIT_VRAM_FRACTION: '0.25',
    });
    expect(Object.keys((await pool.acquire()).env)).toEqual(['CUDA_VISIBLE_DEVICES', 'VRAMKIT_LEASE']);
  });

  test('--enforce waits out the moment in which memory shows and its process does not', async () => {
    await host('24G', { listLagMs: 300 });
    const { status, stderr } = await run(['--enforce', '--vram', '4G'], [NODE, ...jobArgs('6G')]);
    expect([status, stderr]).toEqual([125, expect.not.stringContaining('cannot act')]);
  });
});
