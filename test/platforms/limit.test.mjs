// The prebuilt libraries, which another compiler has made.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ALLOCATE, GiB, limitedJob, MiB, OVERHEAD } from '../limit/support/job.mjs';
import { ordinaryProgram, overKernelDriver } from '../limit/support/programs.mjs';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { needPrebuilds, needVariable } from './support/prebuilt.mjs';

const libraryOf = (name) => join(ROOT, 'prebuilds', name, 'vramkit_limit.so');

async function expectToHold(command) {
  const job = limitedJob(GiB);
  const [a, b] = [await job.start(command), await job.start(command)];
  expect([await a.take(600 * MiB), await b.take(600 * MiB)]).toEqual([expect.any(Number), null]);
  expect(await b.sizes()).toEqual({ totalBytes: GiB, freeBytes: 424 * MiB - 2 * OVERHEAD });
  expect(await b.call(ALLOCATE, 'wild')).toMatchObject({ result: -1, reached: 1 });
  a.kill('SIGKILL');
  await a.ended;
  expect([await b.take(700 * MiB), job.used()]).toEqual([expect.any(Number), 700 * MiB]);
}

describe.runIf(process.platform === 'linux' && process.arch === 'x64')('the prebuilt library holds a job', () => {
  test('on x64', (context) => {
    needPrebuilds(context, 'linux-x64');
    return expectToHold(['env', `LD_PRELOAD=${libraryOf('linux-x64')}`, overKernelDriver('caller.c')]);
  });

  test('on arm64, under qemu', { timeout: 600_000 }, (context) => {
    needPrebuilds(context, 'linux-arm64');
    const qemu = needProgram(context, 'qemu-aarch64', "Debian's qemu-user");
    const zig = needProgram(context, 'zig', 'conda-forge: zig');
    const root = needVariable(context, 'VRAMKIT_TEST_ARM64_ROOT');
    const [driver, caller] = ['driver.so', 'caller'].map((name) => join(scratch(), name));
    const build = (output, source, ...flags) =>
      execFileSync(zig, [
        'cc',
        '-target',
        'aarch64-linux-gnu.2.17',
        '-O1',
        '-o',
        output,
        join(ROOT, 'test/limit/support', source),
        ...flags,
      ]);
    build(driver, 'kernel-driver.c', '-shared', '-fPIC');
    build(caller, 'caller.c', driver, '-ldl');
    return expectToHold([qemu, '-L', root, '-E', `LD_PRELOAD=${libraryOf('linux-arm64')}`, caller]);
  });
});

describe.runIf(process.platform === 'linux' && process.arch === 'x64')(
  'the prebuilt library lets a program run',
  () => {
    const WORKED = { status: 0, stdout: '3 bytes wait\n', stderr: '' };

    function preloaded(context, command, ...args) {
      needPrebuilds(context, 'linux-x64');
      const { ASAN_OPTIONS, ...env } = limitedJob(GiB).env; // The library must do without the variable, too.
      return start(command, args, { env: { ...env, LD_PRELOAD: libraryOf('linux-x64') } }).ended;
    }

    test('that uses musl', async (context) => {
      const program = ordinaryProgram(needProgram(context, 'musl-gcc', 'Debian: musl-tools'));
      expect(await preloaded(context, program)).toEqual({ ...WORKED, signal: null });
    });

    test('that uses AddressSanitizer', async (context) => {
      const setarch = needProgram(context, 'setarch', 'Debian: util-linux');
      expect(await preloaded(context, setarch, '-R', ordinaryProgram('cc', '-fsanitize=address'))).toMatchObject(
        WORKED,
      );
    });

    test("that has 32 bits, with the loader's one-line warning", { timeout: 600_000 }, async (context) => {
      need(context, existsSync('/lib/ld-linux.so.2'), 'needs the 32-bit loader (Debian: libc6-i386)');
      const program = ordinaryProgram(
        needProgram(context, 'zig', 'conda-forge: zig'),
        'cc',
        '-target',
        'x86-linux-gnu',
      );
      const stderr = expect.stringMatching(/^.*wrong ELF class.*ignored\.\n$/);
      expect(await preloaded(context, program)).toMatchObject({ ...WORKED, stderr });
    });
  },
);
