// The addon and the simulator, built through CMakeLists.txt with a sanitizer and put through workout.cjs.
import { execFileSync } from 'node:child_process';
import { isAbsolute, join } from 'node:path';
import { expect, test } from 'vitest';
import { packageAround } from '../probe/support/package-copy.mjs';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { driver } from './support/driver.mjs';

const SUPPORT = join(ROOT, 'test/native/support');
const ODD_DRIVERS = [
  ['EARLY_535', 'PROCESSES=128'],
  ['OLD'],
  ['BARE'],
  ['GROWS=3'],
  ['THREE_LISTS'],
  ['MIG=0b100101'],
  [`NAME="${'x'.repeat(200)}"`],
];

async function succeed(command, args) {
  const { status, stdout, stderr } = await start(command, args).ended;
  expect(status, stdout + stderr).toBe(0);
}

/** A copy of the package around a sanitized build. */
async function sanitizedPackage(cmake, sanitizer) {
  const build = join(ROOT, '.cache', `sanitize-${sanitizer}`);
  const headers = ['node-api-headers/include', 'node-addon-api'].map((folder) => join(ROOT, 'node_modules', folder));
  await succeed(cmake, [
    '-S',
    ROOT,
    '-B',
    build,
    `-DVRAMKIT_SANITIZE=${sanitizer}`,
    `-DCMAKE_JS_INC=${headers.join(';')}`,
  ]);
  // test/limit/crowd.test.mjs builds and tests the third library.
  await succeed(cmake, ['--build', build, '--parallel', '2', '--target', 'vramkit', 'vramkit_simulator']);
  return packageAround(build);
}

// Node is not instrumented, so its atomics go unseen and its own threads seem to race. Nor is the lock seen under
// which glibc frees an ended thread's storage. Any other report with a frame of ours, in any of its stacks, is kept.
const isOurs = (report) => /\(vramkit[\w.]+\+0x/.test(report) && !report.includes('_dl_deallocate_tls');

function withoutNodesOwnRaces(text) {
  return text
    .replace(/^=+\nWARNING: ThreadSanitizer.*?^=+\n/gms, (found) => (isOurs(found) ? found : ''))
    .replace(/^ThreadSanitizer: reported \d+ warnings\n/m, '');
}

test.for([
  { sanitizer: 'address', runtime: 'libasan.so', fault: 'OVERRUNS', report: 'heap-buffer-overflow' },
  { sanitizer: 'thread', runtime: 'libtsan.so', fault: 'RACES', report: 'data race' },
])(
  'clean under the $sanitizer sanitizer',
  { timeout: 900_000 },
  async ({ sanitizer, runtime, fault, report }, context) => {
    const cmake = needProgram(context, 'cmake', 'Debian: cmake');
    const setarch = needProgram(context, 'setarch', 'Debian: util-linux');
    const library = execFileSync('c++', [`-print-file-name=${runtime}`], { encoding: 'utf8' }).trim();
    need(context, isAbsolute(library), `needs GCC's ${runtime}`);
    const root = await sanitizedPackage(cmake, sanitizer);

    // GCC's runtimes cannot start under the wider address randomization of recent kernels.
    const run = async (...args) => {
      const words = ['-R', 'env', `LD_PRELOAD=${library}`, process.execPath, ...args];
      const { stderr, ...rest } = await start(setarch, words, { env: { TSAN_OPTIONS: 'exitcode=0' } }).ended;
      return { ...rest, stderr: withoutNodesOwnRaces(stderr) };
    };

    const clean = await run(join(SUPPORT, 'workout.cjs'), root, ...ODD_DRIVERS.map((macros) => driver(...macros)));
    expect(clean.stderr).toBe('');
    expect(clean).toMatchObject({ status: 0, stdout: 'survived\n' });

    const read = `require(process.argv[1]).createProbe({ nvmlPath: process.argv[2] }).snapshotSync()`;
    expect((await run('-e', read, root, driver(fault))).stderr, 'the sanitizer is at work').toContain(report);
  },
);
