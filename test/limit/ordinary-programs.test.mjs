// The library is loaded into every process of a job, most of which never touch a GPU.
import { execFileSync } from 'node:child_process';
import { cpSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { libraryPath } from '../../dist/limit/library.js';
import { host } from '../leases/support/host.mjs';
import { run } from '../leases/support/jobs.mjs';
import { packageAround } from '../probe/support/package-copy.mjs';
import { node, ROOT, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { GiB, limitedJob } from './support/job.mjs';
import { kernelDriver, ordinaryProgram } from './support/programs.mjs';

const PYTHON = `
import array, fcntl, multiprocessing, os, pty, termios
r, w = os.pipe(); os.write(w, b'abc'); n = array.array('i', [0]); fcntl.ioctl(r, termios.FIONREAD, n); print(n)
master, slave = pty.openpty(); fcntl.ioctl(master, termios.TIOCSWINSZ, array.array('h', [11, 22, 0, 0])); print(os.get_terminal_size(slave))
for request in termios.TIOCGWINSZ, 0xc030462b:
    try: fcntl.ioctl(r, request, bytearray(48))
    except OSError as error: print(error)
for method in 'fork', 'spawn':
    with multiprocessing.get_context(method).Pool(2) as pool: print(pool.map(abs, [-1, -2]))
`;
const NODE = `
const { Worker } = require('node:worker_threads');
console.log(process.stdout.isTTY, String(require('node:child_process').execSync('echo child')));
new Worker('console.log("worker")', { eval: true }).on('exit', () => process.exit(3));
`;
// With the C library, or the loader would have no part in it.
const GO = `package main
// #include <sys/ioctl.h>
// static int waiting(int fd) { int n = -1; ioctl(fd, FIONREAD, &n); return n; }
import "C"
import ("fmt"; "os"; "os/exec")
func main() {
  r, w, _ := os.Pipe(); w.WriteString("abcd")
  done := make(chan C.int); go func() { done <- C.waiting(C.int(r.Fd())) }()
  out, _ := exec.Command("echo", "child").Output(); fmt.Println(<-done, string(out))
}`;

const WORKED = /^3 bytes wait/;

/** Runs a command under `vramkit run`, first with no library and then with the default guard. */
async function bothWays(command, args, says) {
  await host();
  const runWith = (...flags) => run(['--quiet', '--vram', '1G', ...flags], [command, ...args]).ended;
  const plain = await runWith('--no-limit');
  expect(plain.stdout).toMatch(says);
  return [plain, await runWith()];
}

async function expectSame(command, args, says) {
  const [plain, guarded] = await bothWays(command, args, says);
  expect(guarded).toEqual(plain);
}

/** The sanitizers' runtimes cannot start under the wider address randomization of recent kernels. */
const unrandomized = (context, ...command) => [
  needProgram(context, 'setarch', 'Debian: util-linux'),
  ['-R', ...command],
];

describe.runIf(process.platform === 'linux')('the library', () => {
  test("needs only the C library, and exports only ioctl and the sanitizer's defaults", (context) => {
    const readelf = needProgram(context, 'readelf', 'binutils');
    const said = execFileSync(readelf, ['-dW', '--dyn-syms', libraryPath()], { encoding: 'utf8' });
    expect(said.match(/Shared library: .*/g).filter((line) => !/\[(lib(c|dl|pthread)\.|ld-linux)/.test(line))).toEqual(
      [],
    );
    const exported = [...said.matchAll(/(?:GLOBAL|WEAK) +DEFAULT +\d+ (\S+)/g)].map(([, name]) => name);
    expect(exported.sort()).toEqual(['__asan_default_options', 'ioctl']);
  });

  test('needs nothing that a program with glibc 2.17 would lack', (context) => {
    const said = execFileSync(needProgram(context, 'readelf', 'binutils'), ['-VW', libraryPath()], {
      encoding: 'utf8',
    });
    const versions = [...said.matchAll(/Name: GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
    expect(Math.max(...versions)).toBe(17);
  });

  test('is in the jobs of these tests', async () => {
    const [plain, guarded] = await bothWays('cat', ['/proc/self/maps'], /libc/);
    expect([plain, guarded].map(({ stdout }) => stdout.includes(libraryPath()))).toEqual([false, true]);
  });

  test('changes nothing for bash', () =>
    expectSame(
      'bash',
      ['-c', 'echo $(seq 3 | wc -l); stty size; (exit 4); echo $?; ls /proc/self/fd; exit 7'],
      /^3\n4\n/,
    ));

  test('changes nothing for Python', (context) =>
    expectSame(
      needProgram(context, 'python3', 'Debian: python3'),
      ['-c', PYTHON],
      /\[3\].*columns=22.*Inappropriate.*\[1, 2\]/s,
    ));

  test('changes nothing for Node', () => expectSame(process.execPath, ['-e', NODE], /child.*worker/s));

  test('changes nothing for git', (context) => {
    needProgram(context, 'git', 'Debian: git');
    const steps =
      'cd $(mktemp -d -p "$0") && git init -q && echo a > a && git add a && git write-tree && git status --short';
    return expectSame('sh', ['-c', steps, scratch()], /^[\da-f]{40}\nA {2}a/);
  });

  test('changes nothing for a Go program', { timeout: 300_000 }, async (context) => {
    const go = needProgram(context, 'go', 'Debian: golang-go');
    const cwd = scratch();
    writeFileSync(join(cwd, 'main.go'), GO);
    const env = { CGO_ENABLED: '1', CC: 'cc', GOCACHE: join(ROOT, '.cache/go'), GOTOOLCHAIN: 'local', GOPROXY: 'off' };
    expect(await start(go, ['build', '-o', 'main', 'main.go'], { cwd, env }).ended).toMatchObject({ status: 0 });
    await expectSame(join(cwd, 'main'), [], /^4 child/);
  });

  test('changes nothing for a musl program', (context) =>
    expectSame(ordinaryProgram(needProgram(context, 'musl-gcc', 'Debian: musl-tools')), [], WORKED));

  test('changes nothing for a static program', () => expectSame(ordinaryProgram('cc', '-static'), [], WORKED));

  test.for(['address', 'thread', 'leak', 'undefined'])('changes nothing under the %s sanitizer', (name, context) =>
    expectSame(...unrandomized(context, ordinaryProgram('cc', `-fsanitize=${name}`)), WORKED),
  );

  test.for([
    ['the job sets its options', [], ['ASAN_OPTIONS=exitcode=42']],
    ['the program has its own defaults', ['-DSANITIZER_DEFAULTS="exitcode=42"'], []],
  ])('lets AddressSanitizer find a fault where %s', async ([, flags, variables], context) => {
    const program = ordinaryProgram('cc', '-fsanitize=address', ...flags);
    for (const ended of await bothWays(...unrandomized(context, 'env', ...variables, program, 'fault'), WORKED))
      expect(ended).toMatchObject({ status: 42, stderr: expect.stringContaining('heap-use-after-free') });
  });

  test("keeps the user's own ASAN_OPTIONS, however deep the job is nested", () => {
    const outer = limitedJob(GiB, { ASAN_OPTIONS: 'detect_leaks=0' });
    expect(limitedJob(GiB, outer.env).env.ASAN_OPTIONS).toBe('verify_asan_link_order=0:detect_leaks=0');
  });

  test('changes nothing for `make -j`', (context) => {
    const makefile = join(scratch(), 'Makefile');
    writeFileSync(makefile, `all: a b c\na b c:\n\t@${ordinaryProgram('cc')}\n`);
    return expectSame(needProgram(context, 'make', 'Debian: make'), ['-s', '-j3', '-f', makefile], WORKED);
  });

  test('changes nothing for ssh', (context) =>
    expectSame(needProgram(context, 'ssh', 'Debian: openssh-client'), ['-F', 'none', '-G', 'localhost'], /port 22/));

  test('lets gdb stop a program and run it to its end', async (context) => {
    const steps = ['break main', 'run', 'continue'].flatMap((step) => ['-ex', step]);
    const says = /Breakpoint 1, .*3 bytes wait.*exited normally/s;
    const gdb = needProgram(context, 'gdb', 'Debian: gdb');
    const [plain, guarded] = await bothWays(gdb, ['-nx', '-batch', ...steps, ordinaryProgram('cc')], says);
    expect(guarded).toMatchObject({ status: 0, stdout: expect.stringMatching(says), stderr: plain.stderr });
  });

  test("joins the user's own LD_PRELOAD, once however deep the job is nested", () => {
    const outer = limitedJob(GiB, { LD_PRELOAD: `${kernelDriver()} libm.so.6` });
    expect(limitedJob(GiB, outer.env).env.LD_PRELOAD).toBe(`${libraryPath()}:${kernelDriver()}:libm.so.6`);
    expect(limitedJob(GiB, { LD_PRELOAD: 'libasan.so.8' }).env.LD_PRELOAD).toBe(`libasan.so.8:${libraryPath()}`);
  });

  test.for(['with spaces', 'a:colon', 'a$sign'])('is loaded from a folder named "%s"', async (name) => {
    const root = join(scratch(), name);
    renameSync(packageAround(dirname(libraryPath())), root);
    rmSync(join(root, 'build/Release'));
    cpSync(dirname(libraryPath()), join(root, 'build/Release'), {
      recursive: true,
      filter: (path) => !/obj\.target|\.deps/.test(path),
    });
    const { stdout } = await node(
      `console.log(require(${JSON.stringify(join(root, 'dist/limit/library.js'))}).preloadablePath())`,
    ).ended;
    onTestFinished(() => rmSync(stdout.trim()));
    const maps = await start('cat', ['/proc/self/maps'], { env: { LD_PRELOAD: stdout.trim() } }).ended;
    expect(maps).toMatchObject({
      stderr: '',
      stdout: expect.stringContaining(join(root, 'build/Release/vramkit_limit.so')),
    });
  });
});
