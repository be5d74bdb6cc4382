// What a command inherits through `run` is what it would inherit through `timeout`.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { CLI, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const RUN = quoted([process.execPath, CLI, 'run', '--quiet', '--vram', '1G', '--']);
const bash = (script, options) => start('bash', ['-c', script], options);

describe('descriptors', () => {
  test("the command has those that it would have under timeout, and the lease's lock", async () => {
    await host();
    const list = quoted(['sh', '-c', 'ls /proc/$$/fd; :']);
    const under = async (wrapper) => {
      const { stdout } = await bash(`${wrapper} ${list} 3>&1 4>&1 7</dev/zero 63< <(:) 200>/dev/null | sort -n`).ended;
      return stdout.trim().split('\n');
    };
    const expected = await under('timeout 60');
    expect(expected).toEqual(expect.arrayContaining(['3', '4', '7', '63', '200']));
    expect(await under(RUN)).toEqual([...expected, '19'].toSorted((a, b) => a - b));
  });

  test("make's job server reaches a make under run", async (context) => {
    await host();
    const cwd = scratch();
    writeFileSync(join(cwd, 'Makefile'), `all:\n\t+@${RUN} $(MAKE) -s inner\ninner:\n\t@echo "$(MAKEFLAGS)"\n`);
    const { stdout, stderr } = await start(needProgram(context, 'make', "Debian's make"), ['-j4'], { cwd }).ended;
    expect([stdout, stderr]).toEqual([expect.stringContaining('jobserver'), '']);
  });

  test("the keeper does not hold the caller's, so a reader sees their end while the lease goes on", async () => {
    const { leases } = await host();
    const job = worker('1G');
    const script = quoted(['bash', '-c', `${quoted(job.command)} >/dev/null 2>&1 40>&- &`]);
    await bash(`${RUN} ${script} 40>&1 | cat`).ended;
    await leases().toEqual(['bash']);
    job.end();
  });
});

describe('bytes that are not UTF-8', () => {
  test('an argument is refused before anything starts, and a real U+FFFD is not', async () => {
    await host();
    expect(await bash(`${RUN} echo a $'caf\\351'`).ended).toMatchObject({
      status: 125,
      stdout: '',
      stderr: expect.stringContaining("the command's argument 2 is not UTF-8"),
    });
    expect(await bash(`${RUN} echo '' 'caf\ufffd'`).ended).toMatchObject({ status: 0, stdout: ' caf\ufffd\n' });
  });

  test('a variable is named in a warning, without its value', async () => {
    await host();
    const { status, stderr } = await bash(`TITLE=$'secret\\351' ${RUN} true`).ended;
    expect([status, stderr]).toEqual([0, expect.stringContaining('the variable TITLE is not UTF-8')]);
    expect(stderr).not.toContain('secret');
  });

  test('a job still starts in a folder of such a name', async () => {
    await host();
    const script = `mkdir $'caf\\351' && cd $'caf\\351' && unset PWD OLDPWD && echo here >file && ${RUN} cat file; cd ..; rm -r caf*`;
    expect((await bash(script, { cwd: scratch() }).ended).stdout).toBe('here\n');
  });
});

describe('a folder that changes while the job waits', () => {
  async function queuedIn(change) {
    const { pool } = await host();
    const blocker = await pool.acquire();
    const cwd = join(scratch(), 'project');
    mkdirSync(cwd);
    const wrapper = run(['--report', 'report.json'], ['cat', 'version'], { cwd });
    await wrapper.says('waiting');
    rmSync(cwd, { recursive: true });
    change(cwd);
    await blocker.release();
    return { cwd, ...(await wrapper.ended) };
  }

  test('made anew: the job and its report are in the new one', async () => {
    const { cwd, status, stdout } = await queuedIn((folder) => {
      mkdirSync(folder);
      writeFileSync(join(folder, 'version'), 'new');
    });
    expect([status, stdout]).toEqual([0, 'new']);
    expect(JSON.parse(readFileSync(join(cwd, 'report.json'), 'utf8')).outcome).toBe('succeeded');
  });

  test('removed: run fails, and names it', async () => {
    const { cwd, status, stderr } = await queuedIn(() => {});
    expect([status, stderr]).toEqual([125, expect.stringContaining(`its working folder "${cwd}" was not found`)]);
  });
});

describe('a hang-up', () => {
  const job = quoted(['sh', '-c', 'kill -HUP 0; echo survived']);

  test.for([
    ['a script under nohup', `nohup sh -c ${quoted([`${RUN} ${job} & wait`])} & wait`, 'survived\n'],
    ['nohup in a bash script', `nohup ${RUN} ${job} & wait`, 'survived\n'],
    ['no nohup', `${RUN} ${job} & wait`, ''],
  ])('with %s', async ([, script, stdout]) => {
    await host();
    expect((await bash(script, { detached: true }).ended).stdout).toBe(stdout);
  });

  test('with nohup in a plain sh script on a terminal', async (context) => {
    await host();
    const log = join(scratch(), 'log');
    const command = `trap : HUP; nohup ${RUN} ${job} >${log} 2>&1 & wait; wait`;
    const terminal = needProgram(context, 'script', "Debian's bsdutils");
    await start(terminal, ['-qec', command, '/dev/null'], { env: { SHELL: '/bin/sh' } }).ended;
    expect(readFileSync(log, 'utf8')).toBe('survived\n');
  });
});

test.for([
  ['pipes cannot be let go of, as under Bun', 'if (child.stdin) child.stdin.unref = child.stdin.ref = undefined'],
  ['no helper can be started', "if (program === '/bin/sh') { child.kill(); throw new Error('EAGAIN'); }"],
  ['helpers are suspended', "if (program === '/bin/sh') child.kill('SIGSTOP')"],
  ['a helper keeps this process alive', "if (program === '/bin/sh') setInterval(() => {}, 1000)"],
])('run hands on a signal and exits with its job, though %s', async ([, fault]) => {
  await host();
  const preload = join(scratch(), 'fault.cjs');
  writeFileSync(
    preload,
    `const cp = require('node:child_process'), { spawn } = cp;
    cp.spawn = (program, ...rest) => { const child = spawn(program, ...rest); ${fault}; return child; };`,
  );
  const job = ['sh', '-c', "trap 'exit 7' TERM; sleep 0.3; echo up; while :; do sleep 0.05; done"];
  const wrapper = start(process.execPath, ['-r', preload, CLI, 'run', '--', ...job]);
  await wrapper.says('up\n');
  wrapper.kill('SIGTERM');
  expect((await wrapper.ended).status).toBe(7);
});
