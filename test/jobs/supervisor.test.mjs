// The supervisor by itself, with real processes and a clock that does not wait.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Supervisor } from '../../dist/process/index.js';
import { quoted, worker } from '../leases/support/jobs.mjs';
import { start } from '../support/children.mjs';
import { fastClock } from './support/clock.mjs';

/** A shell that ignores SIGTERM, with a worker. */
async function supervised(options, ignores = ['SIGTERM']) {
  const job = worker('1G', { ignores });
  const shell = start('sh', ['-c', `trap '' TERM; ${quoted(job.command)}; :`]);
  const supervisor = new Supervisor(options);
  supervisor.addCommand(shell);
  return { job, shell, supervisor, pid: await job.started() };
}

test.for([
  ['brings the kill forward', 3_600_000, 2000, 3000],
  ['never puts it off', 5000, 3_600_000, 5000],
])('a second stop %s, keeps the first reason, and tells nobody twice', async ([, firstMs, secondMs, killAtMs]) => {
  const clock = fastClock();
  const { job, shell, supervisor } = await supervised({ clock });
  clock.at(1000, async () => {
    await expect.poll(job.events).toEqual(['SIGTERM']);
    void supervisor.stop({ reason: 'cancelled', graceMs: secondMs, signal: 'SIGINT' });
  });
  const seen = {};
  clock.at(killAtMs - 100, () => Object.assign(seen, { before: job.isRunning() }));
  clock.at(killAtMs + 100, () => Promise.race([shell.ended, once(AbortSignal.timeout(30_000), 'abort')]));
  clock.at(killAtMs + 100, () => Object.assign(seen, { late: shell.signalCode === null }));
  await supervisor.stop({ reason: 'outgrown', graceMs: firstMs });
  expect([seen.before, seen.late ?? false, job.isRunning()]).toEqual([true, false, false]);
  expect([supervisor.reason, job.events(), (await shell.ended).signal]).toEqual(['outgrown', ['SIGTERM'], 'SIGKILL']);
});

test('a suspended process is continued, and ends of the polite signal', async () => {
  const { job, supervisor, pid } = await supervised({}, []);
  process.kill(pid, 'SIGSTOP');
  await expect.poll(() => readFileSync(`/proc/${pid}/stat`, 'latin1')).toContain(') T');
  await supervisor.stop({ reason: 'cancelled', graceMs: Infinity });
  expect(job.events()).toEqual(['SIGTERM']);
});

test('those that a first stop spared are told by the second', async () => {
  const { job, shell, supervisor } = await supervised({}, []);
  void supervisor.stop({ reason: 'preempted', graceMs: Infinity, tells: (pid) => pid === shell.pid });
  await supervisor.stop({ reason: 'command-ended', graceMs: Infinity, signal: 'SIGINT' });
  expect(job.events()).toEqual(['SIGINT']);
});
