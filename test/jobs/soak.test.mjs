// Real jobs share one simulated card, while they and their holders are stopped, killed, suspended and closed at random.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { libraryPath } from '../../dist/limit/library.js';
import { processTable, trySignal } from '../../dist/process/index.js';
import { host } from '../leases/support/host.mjs';
import { quoted, run } from '../leases/support/jobs.mjs';
import { compile } from '../probe/support/compile.mjs';
import { node } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const AT_ONCE = 8;
const SEED = Number(process.env.VRAMKIT_TEST_SEED ?? 1);

/** How a script starts its GPU program. */
const SCRIPTS = [
  (program) => `exec ${program}`,
  (program) => `${program} &`,
  (program) => `setsid ${program} 19<&- &`,
  (program) => `trap '' TERM INT; ${program}; :`,
];

/** A service with one job. It does what each line of its input says, and exits when it has nothing left to do. */
const service = (request, script) =>
  node(
    `require('vramkit').GpuPool.create({ indices: true, onWarning() {} }).then(async (pool) => {
    const cancel = new AbortController();
    const child = await pool.spawn(${JSON.stringify(request)}, 'sh', ['-c', ${JSON.stringify(script)}], { stdio: 'inherit', signal: cancel.signal });
    child.on('error', () => {});
    const acts = { abort: () => cancel.abort(), kill: () => child.kill(), close: () => pool.close(), exit: () => process.exit(), release: () => child.lease.release() };
    process.stdin.on('data', (line) => acts[String(line).trim()]()).unref();
  });`,
    { detached: true },
  );

/** The processes that have this variable. Only a job's can, so no other is ever signalled. */
function marked(value) {
  const table = processTable();
  return table.pids().filter((pid) => table.variable(pid, 'SOAK_JOB')?.startsWith(value));
}
const signalJob = (mark, signal) => marked(mark).map((pid) => trySignal(pid, signal));
const tell = (holder, act) => holder.stdin.on('error', () => {}).write(`${act}\n`);

async function suspend(send, { pauseMs }) {
  send('SIGSTOP');
  await sleep(pauseMs);
  send('SIGCONT');
}

/** After these the job must still run to its end. */
const HARMLESS = {
  nothing: () => {},
  'kill the holder': (holder) => holder.kill('SIGKILL'),
  'suspend the holder': (holder, job) => suspend((signal) => holder.kill(signal), job),
  'suspend the job': (_, job) => suspend((signal) => signalJob(job.mark, signal), job),
  'close the pool': (holder) => tell(holder, 'close'),
  'exit the service': (holder) => tell(holder, 'exit'),
};
const EVENTS = {
  ...HARMLESS,
  'kill the job': (_, { mark }) => signalJob(mark, 'SIGKILL'),
  'end the holder': (holder) => holder.kill('SIGTERM'),
  'interrupt the group': (holder) => holder.exitCode ?? holder.signalCode ?? trySignal(-holder.pid, 'SIGINT'),
  abort: (holder) => tell(holder, 'abort'),
  'kill the child': (holder) => tell(holder, 'kill'),
  release: (holder) => tell(holder, 'release'),
};
const ONLY_IN_SERVICES = ['close the pool', 'exit the service', 'abort', 'kill the child', 'release'];

function draw(count, events) {
  const between = (min, max) => fc.noBias(fc.integer({ min, max }));
  const job = fc.record({
    mib: between(3000, 9000),
    loadMs: between(100, 900),
    holdMs: between(0, 400),
    pauseMs: between(0, 400),
    priority: between(0, 1),
    byRun: fc.noBias(fc.boolean()),
    script: fc.noBias(fc.constantFrom(...SCRIPTS)),
    event: fc.noBias(fc.constantFrom(...events)),
  });
  return fc.sample(job, { seed: SEED, numRuns: count });
}

async function soak(count, events) {
  const { leases, waiters } = await host('24G', { returnLagMs: 50 });
  const program = compile(new URL('../limit/support/soak-job.c', import.meta.url), ['-ldl']);
  const simulator = join(dirname(libraryPath()), 'vramkit_simulator.so');
  const folder = scratch();
  onTestFinished(() => void signalJob(folder, 'SIGKILL'));
  const jobs = draw(count, events).map((job, number) => ({ ...job, mark: join(folder, `${number}.log`) }));

  async function play(job) {
    const { mib, loadMs, holdMs, priority, event, mark } = job;
    const words = quoted([program, simulator, `${loadMs}:${mib}`, `${holdMs}:0`]);
    const script = `echo started; : >>${mark}; export SOAK_JOB=${mark}; ${job.script(`${words} >>${mark}`)}`;
    // Only a job that may be cut short in any case is offered for preemption.
    const preemptible = event in HARMLESS ? [] : ['--preemptible'];
    const flags = ['--vram', `${mib}M`, '--indices', '--grace', '100ms', '--priority', `${priority}`, ...preemptible];
    const holder =
      job.byRun && !ONLY_IN_SERVICES.includes(event)
        ? run(flags, ['sh', '-c', script], { detached: true })
        : service({ vram: `${mib}M`, graceMs: 100, priority }, script);
    await holder.says('started\n');
    await sleep(job.pauseMs);
    await EVENTS[event](holder, job);
    await holder.ended;
  }
  const queue = [...jobs];
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      while (queue.length > 0) await play(queue.shift());
    }),
  );

  await leases().toEqual([]);
  await waiters().toEqual([]);
  await expect.poll(() => marked(folder)).toEqual([]);
  return jobs.map(({ event, mark }) => ({ event, outcomes: readFileSync(mark, 'utf8') }));
}

// soak-job.c prints 0 for an allocation that it got, and another digit for one that failed.
const ranOut = ({ outcomes }) => /[^0]/.test(outcomes);

describe.runIf(process.platform === 'linux')('with stops, kills, suspensions and closes', { timeout: 600_000 }, () => {
  test('none of 300 jobs runs out or is lost, and no process or lease remains', async () => {
    const jobs = await soak(300, Object.keys(EVENTS).slice(0, -1));
    expect(jobs.filter(ranOut)).toEqual([]);
    expect(jobs.filter(({ event, outcomes }) => event in HARMLESS && outcomes !== '0')).toEqual([]);
    expect(jobs.filter(({ outcomes }) => outcomes === '').length).toBeGreaterThan(20);
  });

  test('jobs do run out when leases are released under them', async () => {
    expect((await soak(60, ['release'])).filter(ranOut)).not.toEqual([]);
  });
});
