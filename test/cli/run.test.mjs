import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { catchesSignal } from '../../dist/process/index.js';
import { childrenOf } from '../../dist/process/table.js';
import { host, jobArgs } from '../leases/support/host.mjs';
import { CLI, start, vramkit } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const run = (flags, command, options) => vramkit(['run', ...flags, '--', ...command], options);
const job = (size) => [process.execPath, ...jobArgs(size)];

test('the command has standard input and output to itself, its arguments as they were, and its own status', async () => {
  const { pool } = await host('8G,24G');
  const wrapper = vramkit([
    'run',
    '--vram',
    '10G',
    'sh',
    '-c',
    'cat; echo "$CUDA_VISIBLE_DEVICES" "$@"; exit 7',
    'sh',
    '--vram',
    '$HOME;',
    '--',
  ]);
  wrapper.stdin.end('in ');
  const { status, stdout, stderr } = await wrapper.ended;
  expect({ status, stdout }).toEqual({ status: 7, stdout: `in ${pool.devices[1].uuid} --vram $HOME; --\n` });
  expect(stderr).toMatch(
    /^vramkit: starting on GPU 1 \(simulated\)\nvramkit: ended after .*, peak unknown of 10 GiB reserved.*\n$/,
  );
});

test('it waits, says why, and starts when there is room', async () => {
  const { pool, waiters } = await host();
  const blocker = await pool.acquire({ vram: '20G' });
  const wrapper = run(['--vram', '8G', '--label', 'mine'], ['echo', 'ran']);
  await wrapper.says('number 1 in the queue: needs 8 GiB: GPU 0 has 4 GiB available');
  await waiters().toEqual(['mine']);
  await blocker.release();
  expect(await wrapper.ended).toMatchObject({ status: 0, stdout: 'ran\n' });
});

test.for([
  [['--wait', '100ms', '--vram', '8G', 'true'], 124, '"blocker"'],
  [['--wait', '0', 'true'], 124, 'no room now'],
  [['--vram', '25G', 'true'], 125, 'NEVER_FITS'],
  [['--vram', '8', 'true'], 125, '--vram: expected a size with a unit'],
  [['--vran', '8G', 'true'], 125, 'Did you mean --vram?'],
  [['--devices', '3', 'true'], 125, 'no devices discovered'],
  [['--enforce', 'true'], 125, 'Add --vram'],
  [['--vram', '1G'], 125, 'missing required argument'],
  [['--vram', '1G', './package.json'], 126, 'permission denied'],
  [['--vram', '1G', 'no-such-program'], 127, 'not found'],
  [['--vram', '1G', 'sh', '-c', 'kill -KILL $$'], 137, 'ended'],
])('run %j exits %i', async ([args, status, words]) => {
  const { pool, leases } = await host();
  await pool.acquire({ vram: '20G', label: 'blocker' });
  expect(await vramkit(['run', ...args]).ended).toMatchObject({
    status,
    stdout: '',
    stderr: expect.stringContaining(words),
  });
  await leases().toEqual(['blocker']);
});

test('with no driver it starts nothing', async () => {
  const env = {
    VRAMKIT_SIMULATE: '',
    VRAMKIT_NVML_PATH: join(scratch(), 'none'),
    VRAMKIT_SMI_PATH: join(scratch(), 'none'),
  };
  expect(await run([], ['echo', 'ran'], { env }).ended).toMatchObject({
    status: 125,
    stdout: '',
    stderr: expect.stringContaining('vramkit doctor'),
  });
});

test('a run within a run draws on the outer lease', async () => {
  await host();
  const inner = (size) =>
    run(['--quiet', '--vram', '20G'], [process.execPath, CLI, 'run', '--quiet', '--vram', size, '--', 'echo', 'ran'])
      .ended;
  expect(await inner('20G')).toMatchObject({ status: 0, stdout: 'ran\n', stderr: '' });
  expect(await inner('21G')).toMatchObject({ status: 125, stderr: expect.stringContaining('NEVER_FITS') });
});

describe('against its reservation', () => {
  test('a job that outgrows it is reported once, and the peak closes the run', async () => {
    const { gpus } = await host();
    const wrapper = run(['--vram', '4G'], ['sh', '-c', '"$@"; :', 'sh', ...job('6G')]);
    await wrapper.says('it uses 6 GiB, and reserved 4 GiB');
    const { calls } = gpus.counters();
    await expect.poll(() => gpus.counters().calls).toBeGreaterThan(calls + 12);
    wrapper.stdin.end();
    const { status, stderr } = await wrapper.ended;
    expect([status, stderr.match(/outgrew/g).length]).toEqual([0, 1]);
    expect(stderr).toMatch(/peak 6 GiB of 4 GiB reserved \(exact\)\n$/);
  });

  test('--enforce ends its whole tree, even a part that ignores SIGTERM', async () => {
    const { gpus } = await host();
    const stubborn =
      "process.on('SIGTERM', () => {}); require('vramkit/testing').allocate('6G'); setInterval(() => {}, 1000)";
    const wrapper = run(['--vram', '4G', '--enforce'], ['sh', '-c', '"$@"; :', 'sh', process.execPath, '-e', stubborn]);
    expect(await wrapper.ended).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('uses 6 GiB, and reserved 4 GiB. Ending it'),
    });
    await expect.poll(async () => (await gpus.probe.snapshot()).devices[0].memory.usedBytes).toBe(0);
  });

  test('an estimate is called one, and ends no job', async () => {
    await host('24G', { hideProcesses: true });
    const wrapper = run(['--vram', '8G', '--no-limit', '--enforce'], job('6G'));
    await wrapper.says('--enforce cannot act');
    wrapper.stdin.end();
    expect(await wrapper.ended).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('peak 6 GiB of 8 GiB reserved (estimated'),
    });
  });
});

describe('signals', () => {
  // SIGUSR2 is handed on like the rest, and so comes after any repeat of an earlier signal.
  const COUNTER = `
    for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => console.log(name));
    process.on('SIGUSR2', () => process.exit(0));
    console.log('ready');
    setInterval(() => {}, 1000);`;

  async function counting(before = []) {
    await host();
    const wrapper = run(['--quiet'], [...before, process.execPath, '-e', COUNTER], { detached: true });
    onTestFinished(() => void wrapper.kill('SIGUSR2'));
    await wrapper.says('ready');
    // Until the witness has set its last trap, `run` cannot tell who else got a signal, and the job may hear it twice.
    const isWitness = (pid) =>
      readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('vramkit-witness') && catchesSignal(pid, 'SIGUSR2');
    await expect.poll(() => childrenOf(wrapper.pid).some(isWitness)).toBe(true);
    return wrapper;
  }

  test.for([
    ['the wrapper', 1, []],
    ['the whole group', -1, []],
    ['a group that the job has left', -1, ['setsid']],
  ])('sent to %s, each reaches the job once', async ([, sign, before]) => {
    const wrapper = await counting(before);
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.kill(sign * wrapper.pid, signal);
      await wrapper.says(signal);
    }
    wrapper.kill('SIGUSR2');
    expect(await wrapper.ended).toMatchObject({ status: 0, stdout: 'ready\nSIGINT\nSIGTERM\nSIGHUP\n', stderr: '' });
  });

  test('on a terminal the job can read, and Ctrl-C reaches it once', async (context) => {
    await host();
    const file = join(scratch(), 'job.js');
    // As text: on a terminal that has colours, console.log would paint a boolean.
    writeFileSync(
      file,
      `${COUNTER} process.stdin.on('data', (line) => { console.log('read ' + process.stdin.isTTY); if (line.includes('bye')) process.kill(process.ppid, 'SIGUSR2'); });`,
    );
    const command = 'exec "$NODE" "$CLI" run --quiet -- "$NODE" "$JOB"';
    const terminal = start(needProgram(context, 'script', "Debian's bsdutils"), ['-qec', command, '/dev/null'], {
      env: { NODE: process.execPath, CLI, JOB: file, SHELL: '/bin/sh', FORCE_COLOR: '1' },
    });
    await terminal.says('ready');
    terminal.stdin.write('\x03');
    await terminal.says('SIGINT');
    terminal.stdin.write('bye\n');
    const { status, stdout } = await terminal.ended;
    expect([status, stdout.match(/SIGINT|read true/g)]).toEqual([0, ['SIGINT', 'read true']]);
  });

  test.runIf(process.platform === 'linux').for([
    ['is not passed to a command that would die of it', '', 'ready\nSIGUSR2\n'],
    [
      'reaches a command that catches it',
      "process.on('SIGHUP', (name) => console.log(name));",
      'ready\nSIGHUP\nSIGUSR2\n',
    ],
  ])('under nohup, a SIGHUP for run %s', async ([, handler, stdout]) => {
    await host();
    // Node undoes what nohup has set, so this command is as exposed as nohup itself is at its start.
    const job = `${handler} process.on('SIGUSR2', (name) => process.stdout.write(name + '\\n', () => process.exit()));
      console.log('ready'); setInterval(() => {}, 1000);`;
    const words = [process.execPath, CLI, 'run', '--', process.execPath, '-e', job];
    const wrapper = start('sh', ['-c', 'exec nohup "$@" 0>/dev/null', 'sh', ...words]);
    await wrapper.says('ready');
    wrapper.kill('SIGHUP');
    if (handler) await wrapper.says('SIGHUP');
    wrapper.kill('SIGUSR2');
    expect(await wrapper.ended).toMatchObject({ status: 0, stdout });
  });

  test('under nohup, neither the waiter nor its job ends with the terminal', async (context) => {
    const { pool } = await host();
    const blocker = await pool.acquire();
    const command = `echo "group $$"; trap '' HUP; nohup "$NODE" "$CLI" run -- sh -c 'echo running; kill -HUP 0; echo survived' 2>&1 | cat`;
    const terminal = start(needProgram(context, 'script', "Debian's bsdutils"), ['-qec', command, '/dev/null'], {
      env: { NODE: process.execPath, CLI, SHELL: '/bin/sh' },
    });
    await terminal.says('waiting');
    process.kill(-/group (\d+)/.exec(terminal.output.stdout)[1], 'SIGHUP');
    await blocker.release();
    expect((await terminal.ended).stdout).toMatch(/running\s+survived\s+vramkit: ended/);
  });

  test('a waiter that is interrupted leaves the queue and starts nothing', async () => {
    const { pool } = await host();
    await pool.acquire();
    const trace = join(scratch(), 'ran');
    const wrapper = run([], ['touch', trace]);
    await wrapper.says('waiting');
    wrapper.kill('SIGINT');
    expect([(await wrapper.ended).status, existsSync(trace), (await pool.status()).waiting]).toEqual([130, false, []]);
  });
});
