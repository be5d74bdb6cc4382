// What `run` and `pool.spawn` say and do when a user slips, or interrupts them.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { host } from '../leases/support/host.mjs';
import { CLI, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const run = (flags, command, options) => vramkit(['run', ...flags, '--', ...command], options);

/** Hands SIGINT to its listeners only after a child has exited, which the kernel is free to do. */
const HEARS_LATE = `import { subscribe } from 'node:diagnostics_channel';
  const exited = new Promise((resolve) => subscribe('child_process', (child) => child.process.once('exit', resolve)));
  const emit = process.emit.bind(process);
  process.emit = (name, ...rest) =>
    name === 'SIGINT' ? exited.then(() => setTimeout(emit, 10, name, ...rest)) : emit(name, ...rest);`;

describe.runIf(process.platform === 'linux')('on Linux', () => {
  test.for([
    ['runs', 'ready'],
    ['runs, and dies before `run` has heard it,', 'ready', HEARS_LATE],
    ['waits', 'waiting'],
  ])("Ctrl-C while a job %s stops bash's loop", async ([state, sign, preload = '']) => {
    const { pool } = await host();
    if (state === 'waits') await pool.acquire();
    const job = `"$NODE" --import "data:text/javascript,$PRELOAD" "$CLI" run --wait 20s -- sh -c 'echo ready; exec sleep 20'`;
    const shell = start('bash', ['-c', `for i in 1; do ${job}; echo next; done`], {
      env: { NODE: process.execPath, CLI, PRELOAD: encodeURIComponent(preload) },
      detached: true,
    });
    await shell.says(sign);
    process.kill(-shell.pid, 'SIGINT');
    expect(await shell.ended).toMatchObject({ signal: 'SIGINT', stdout: expect.not.stringContaining('next') });
  });

  test('the closing line names the signal of a crash', async () => {
    await host();
    const { status, stderr } = await run([], ['sh', '-c', 'kill -KILL $$']).ended;
    expect([status, stderr]).toEqual([137, expect.stringContaining('The command died of SIGKILL')]);
  });

  test('status names the job of a holder that was killed', async () => {
    await host();
    const wrapper = run([], ['sh', '-c', 'echo "job $$"; exec sleep 60']);
    await wrapper.says(/job \d+\n/);
    const pid = Number(/job (\d+)/.exec(wrapper.output.stdout)[1]);
    onTestFinished(() => void process.kill(pid));
    await expect.poll(async () => (await vramkit(['status', '--json']).ended).stdout).toContain(`${pid}\n`);
    expect((await vramkit(['status']).ended).stdout).not.toContain('has died');
    wrapper.kill('SIGKILL');
    await once(wrapper, 'exit');
    expect((await vramkit(['status']).ended).stdout).toContain(`has died, and its job runs on as pid ${pid}`);
  });

  test('a missing program, interpreter and working folder are told apart', async () => {
    const { pool } = await host();
    const cwd = scratch();
    writeFileSync(join(cwd, 'saved-on-windows'), '#!/bin/sh\r\ntrue\r\n', { mode: 0o755 });
    await expect(pool.spawn({}, './nothing', [], { cwd })).rejects.toThrow('it was not found');
    await expect(pool.spawn({}, './saved-on-windows', [], { cwd })).rejects.toThrow('its interpreter was not found');
    await expect(pool.spawn({}, 'true', [], { cwd: join(cwd, 'no') })).rejects.toThrow('its working folder');
  });
});

test.for([
  ['./pyhton', true],
  [process.execPath, false],
])('a job that has to wait hears at once whether %s is missing, and that it has no size', async ([program, warned]) => {
  const { pool } = await host();
  await pool.acquire({ vram: '4G', resident: true });
  const { stderr } = await run(['--vram', 'auto', '--wait', '1s'], [program]).ended;
  expect(stderr).toContain('it waits for a card to itself; give it a size to share one');
  expect(stderr.includes('there is no program')).toBe(warned);
});

test('--gpus with a list points to --devices', async () => {
  expect(await run(['--gpus', '0,1'], ['true']).ended).toMatchObject({
    status: 125,
    stderr: expect.stringContaining('use --devices'),
  });
});

test('a spawned job whose output nobody reads is warned of, and one that is read is not', async () => {
  await host();
  const warnings = [];
  const pool = await GpuPool.create({ onWarning: (warning) => warnings.push(warning) });
  onTestFinished(() => pool.close());
  const args = ['-e', "process.stdout.write('x'.repeat(1e6)); process.stdin.resume()"];
  const slowlyRead = await pool.spawn({ vram: '1G' }, process.execPath, args);
  slowlyRead.stdout.on('readable', () => {});
  const unread = await pool.spawn({ vram: '1G' }, 'node', args);
  onTestFinished(() => void [slowlyRead, unread].map((child) => child.kill('SIGKILL')));
  await expect.poll(() => warnings).toEqual([{ code: 'OUTPUT_UNREAD', message: expect.stringContaining('"node"') }]);
});
