// A night's work, as its user has it: in real terminals, and with jobs cancelled and killed at random.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { isRunning, processTable, trySignal } from '../../dist/process/index.js';
import { CLI } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { cli, detached, hostWithJobs } from './support/queue.mjs';

/** A bash in a tmux server of its own, with `vramkit` on its PATH. */
function terminal(tmux, cwd) {
  const socket = join(scratch(), 'tmux');
  const env = { ...process.env, PATH: cwd + delimiter + process.env.PATH };
  const call = (...args) => execFileSync(tmux, ['-S', socket, ...args], { cwd, env, encoding: 'utf8', stdio: 'pipe' });
  call('-f', '/dev/null', 'new-session', '-d', '-x', '160', '-y', '200', 'bash', '--norc');
  let isOpen = true;
  const kill = () => {
    if (isOpen) call('kill-server');
    isOpen = false;
  };
  onTestFinished(kill);
  let lines = 0;
  /** Resolves with the screen, once the line has been carried out. */
  async function type(line) {
    call('send-keys', '-l', `clear; ${line}; echo done-$((${++lines}))\n`);
    await expect.poll(() => call('capture-pane', '-p'), { timeout: 240_000, interval: 200 }).toContain(`done-${lines}`);
    return call('capture-pane', '-p');
  }
  return { type, kill };
}

test('a sweep of 30 outlives its terminal, and is steered from another', { timeout: 600_000 }, async (context) => {
  const tmux = needProgram(context, 'tmux', "Debian's tmux");
  const { jobs } = await hostWithJobs();
  const cwd = scratch();
  const script = (name, text) => writeFileSync(join(cwd, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  script('vramkit', `exec '${process.execPath}' '${CLI}' "$@"`);
  script(
    'train',
    'echo "seed $1"; until [ -e go ]; do sleep 0.1; done; echo $1 >>order; echo "end of $1"; [ -e fixed ] || [ $(($1 % 10)) != 3 ]',
  );

  const first = terminal(tmux, cwd);
  await first.type('for seed in $(seq 30); do vramkit run --detach --vram 16G -- train $seed; done >ids');
  first.kill();
  const ids = ['none', ...readFileSync(join(cwd, 'ids'), 'utf8').trim().split('\n')];

  const { type } = terminal(tmux, cwd);
  expect(await type('vramkit jobs')).toMatch(/train 30.*\n\n30 jobs: 1 running, 29 waiting/);
  await type(`vramkit cancel ${ids.slice(5, 10).join(' ')}; vramkit priority ${ids[30]} 9; touch go`);
  expect(await type(`vramkit logs --follow ${ids[29]}`)).toContain('seed 29\nend of 29\n');
  const rest = Array.from({ length: 20 }, (_, at) => at + 10);
  expect(readFileSync(join(cwd, 'order'), 'utf8').trim().split('\n').map(Number)).toEqual([1, 30, 2, 3, 4, ...rest]);
  expect(await type('touch fixed; vramkit wait $(vramkit rerun --failed) && vramkit jobs')).toContain(
    '33 jobs: 25 succeeded, 3 failed, 5 cancelled',
  );
  expect((await jobs()).slice(30).map(({ rerunOf }) => rerunOf)).toEqual([ids[3], ids[13], ids[23]]);
});

test('random cancels and kills leave no job in a wrong state, and no process or lease', {
  timeout: 600_000,
}, async () => {
  const { jobs, stored, leases, waiters } = await hostWithJobs();
  const folder = scratch();
  const killRunner = (id, sign) => {
    const { runner } = stored(id);
    if (isRunning(runner)) trySignal(sign * runner.pid, 'SIGKILL');
  };
  const cancel = async (id) => expect((await cli('cancel', id)).status).toBe(0);
  /** Each with the outcomes that it allows a job which would have succeeded. */
  const EVENTS = [
    [() => {}, /succeeded/],
    [cancel, /succeeded|cancelled/],
    [(id) => cli('priority', id, '3'), /succeeded/],
    [(id) => killRunner(id, 1), /succeeded|lost/],
    [(id) => killRunner(id, -1), /succeeded|lost/],
    [(id) => cancel(id, killRunner(id, 1)), /succeeded|lost|cancelled/],
  ];
  const between = (min, max) => fc.noBias(fc.integer({ min, max }));
  const drawn = fc.record({
    event: between(0, EVENTS.length - 1),
    pauseMs: between(0, 900),
    runMs: between(200, 1500),
  });
  const plans = fc.sample(drawn, { seed: Number(process.env.VRAMKIT_TEST_SEED ?? 1), numRuns: 80 });

  const played = [];
  async function play({ event, pauseMs, runMs }) {
    const command = ['sh', '-c', `sleep ${runMs / 1000} && echo finished`];
    const id = await detached(['--vram', '8G', '--grace', '100ms'], command, { env: { SOAK_JOB: folder } });
    await sleep(pauseMs);
    await EVENTS[event][0](id);
    played.push({ id, allowed: EVENTS[event][1] });
  }
  await Promise.all(
    Array.from({ length: 4 }, async () => {
      while (plans.length > 0) await play(plans.shift());
    }),
  );
  await cli('wait', ...played.map(({ id }) => id));

  const all = new Map((await jobs()).map((job) => [job.id, job]));
  expect(all.size).toBe(80);
  for (const { id, allowed } of played) {
    const { state, outcome, log, startedAtMs } = all.get(id);
    expect([state, outcome]).toEqual(['ended', expect.stringMatching(allowed)]);
    if (outcome === 'succeeded' || startedAtMs === null)
      expect(readFileSync(log, 'utf8')).toBe(outcome === 'succeeded' ? 'finished\n' : '');
  }
  expect(new Set([...all.values()].map(({ outcome }) => outcome))).toEqual(new Set(['succeeded', 'cancelled', 'lost']));
  await leases().toEqual([]);
  await waiters().toEqual([]);
  const remaining = (table = processTable()) =>
    table.pids().filter((pid) => table.variable(pid, 'SOAK_JOB') === folder);
  await expect.poll(() => remaining()).toEqual([]);
});
