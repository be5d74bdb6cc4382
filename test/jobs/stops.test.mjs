// Every way to stop a job ends all its processes, with the grace that the request gives.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cancellingSignal } from '../../dist/jobs/cancellation.js';
import { Job } from '../../dist/jobs/index.js';
import { openPool } from '../../dist/leases/index.js';
import { host } from '../leases/support/host.mjs';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { node } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

/** No test outlasts this, so a job that ends under it has ended politely. */
const HOUR = 3_600_000;
const behindShell = (job) => ['-c', `${quoted(job.command)}; :`];
const isSuspended = (pid) => readFileSync(`/proc/${pid}/stat`, 'latin1').includes(') T');

describe('spawnOptions.signal', () => {
  test('takes a waiting job out of the queue, and its program never starts', async () => {
    const { pool, waiters } = await host();
    const blocker = await pool.acquire();
    const [cancel, trace] = [new AbortController(), join(scratch(), 'ran')];
    const request = { label: 'job', signal: new AbortController().signal };
    const asked = pool.spawn(request, 'touch', [trace], { signal: cancel.signal });
    await waiters().toEqual(['job']);
    cancel.abort(new Error('not wanted'));
    await expect(asked).rejects.toThrow('not wanted');
    await blocker.release();
    expect([await pool.status(), existsSync(trace)]).toMatchObject([{ leases: [], waiting: [] }, false]);
  });

  test('stops a running job whose processes ignore SIGTERM, and is reported as Node reports it', async () => {
    const { pool } = await host();
    const [job, cancel] = [worker('1G', { ignores: ['SIGTERM'] }), new AbortController()];
    const script = ['-c', `trap '' TERM; ${quoted(job.command)}; :`];
    const child = await pool.spawn({ vram: '1G', graceMs: 100 }, 'sh', script, { signal: cancel.signal });
    await job.started();
    const errors = [];
    child.on('error', (error) => errors.push(error));
    cancel.abort('why');
    await child.lease.ended;
    expect(errors).toMatchObject([{ name: 'AbortError', code: 'ABORT_ERR', cause: 'why' }]);
    expect([job.isRunning(), child.killed, child.signalCode]).toEqual([false, true, 'SIGKILL']);
  });

  test('a stop that its holder does not live to finish is finished by the keeper', async () => {
    const { leases } = await host();
    const job = worker('1G', { ignores: ['SIGTERM'] });
    const holder = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      const cancel = new AbortController();
      const [command, ...args] = ${JSON.stringify(job.command)};
      const child = await pool.spawn({ vram: '1G', graceMs: 1000 }, command, args, { stdio: 'ignore', signal: cancel.signal });
      child.on('error', () => process.exit());
      process.stdin.on('end', () => cancel.abort()).resume();
    });`);
    await job.started();
    holder.stdin.end();
    await leases().toEqual([]);
    expect(job.isRunning()).toBe(false);
  });
});

test('spawnOptions.timeout stops the whole job, with killSignal', async () => {
  const { pool } = await host();
  const script = ['-c', "(trap '' HUP TERM; sleep 600); :"];
  const child = await pool.spawn({ graceMs: 500 }, 'sh', script, { timeout: 300, killSignal: 'SIGHUP' });
  await child.lease.ended;
  expect((await pool.status()).leases).toEqual([]);
  expect(child.signalCode).toBe('SIGHUP');
});

test.for([
  [{ graceMs: -1 }, {}, 'request.graceMs'],
  [{}, { signal: 'stop' }, 'spawnOptions.signal'],
  [{}, { timeout: -5 }, 'spawnOptions.timeout'],
  [{}, { killSignal: 'SIGNOPE' }, 'spawnOptions.killSignal'],
])('%j with %j is refused before the wait', async ([request, options, field]) => {
  const { pool } = await host();
  await pool.acquire();
  await expect(pool.spawn(request, 'true', [], options)).rejects.toThrow(field);
});

describe('--grace', () => {
  test.for([
    ['a signal that ends the command', [], (_job, wrapper) => wrapper.kill('SIGTERM'), 143],
    ['--enforce', ['--enforce'], (job) => job.load(), 125],
  ])('is the time that the job gets after %s', async ([, flags, cause, status]) => {
    await host();
    const ends = async (grace) => {
      const job = worker('2G', { ignores: ['SIGTERM'] });
      const wrapper = run(['--vram', '1G', '--grace', grace, ...flags], ['sh', ...behindShell(job)]);
      await job.started();
      await cause(job, wrapper);
      return { job, wrapper };
    };
    const [patient, brief] = await Promise.all([ends('1h'), ends('100ms')]);
    expect([(await brief.wrapper.ended).status, brief.job.isRunning()]).toEqual([status, false]);
    await expect.poll(patient.job.events).toContain('SIGTERM');
    expect(patient.job.isRunning()).toBe(true);
    patient.job.end();
    expect((await patient.wrapper.ended).status).toBe(status);
  });

  test('does not start for a signal that run hands on, while the command lives', async () => {
    await host();
    const job = worker('1G', { ignores: ['SIGTERM'] });
    const wrapper = run(['--vram', '1G', '--grace', '0'], job.command);
    await job.started();
    wrapper.kill('SIGTERM');
    await expect.poll(job.events).toEqual(['SIGTERM']);
    expect(await job.load()).toBe('loaded');
    job.end();
    expect((await wrapper.ended).status).toBe(0);
  });
});

test.for(['run', 'child.kill()'])('a suspended job hears the signal from %s', async (how) => {
  const { pool } = await host();
  const job = worker('1G');
  const [command, ...args] = job.command;
  const child = how === 'run' ? run([], job.command) : await pool.spawn({}, command, args);
  const pid = await job.started();
  process.kill(pid, 'SIGSTOP');
  await expect.poll(() => isSuspended(pid)).toBe(true);
  child.kill('SIGTERM');
  await once(child, 'exit');
  expect(job.events()).toEqual(['SIGTERM']);
});

test('after Ctrl-C, a background worker that ignores it gets SIGTERM', async () => {
  await host();
  const worker = "trap 'echo saved; exit' TERM; echo up; while :; do sleep 0.05; done";
  const wrapper = run(['--grace', '1h'], ['sh', '-c', `sh -c ${quoted([worker])} & wait`], { detached: true });
  await wrapper.says('up\n');
  process.kill(-wrapper.pid, 'SIGINT');
  expect((await wrapper.ended).stdout).toBe('up\nsaved\n');
});

test.for([
  ['SIGINT', 'to queue it again', 1],
  ['SIGTERM', 'for good', 0],
])('a job that caught %s and is then preempted is ended %s', async ([signal, words, waiting]) => {
  const { pool, waiters } = await host();
  const job = worker('1G', { ignores: ['SIGINT', 'SIGTERM'] });
  const wrapper = run(['--preemptible', '--grace', '0'], job.command);
  await job.started();
  wrapper.kill(signal);
  await expect.poll(job.events).toEqual([signal]);
  await pool.acquire({ priority: 1 });
  await wrapper.says(words);
  if (waiting === 0) await wrapper.ended;
  await waiters().toHaveLength(waiting);
});

test('a job that is retried does not wait for the workers of its failed try', async () => {
  await host();
  const first = join(scratch(), 'first');
  const greedy = [process.execPath, '-e', "require('vramkit/testing').allocate('20G')"];
  const script = `if mkdir ${first} 2>/dev/null; then sleep 600 & fi; ${quoted(greedy)} 2>/dev/null`;
  const { status, stderr } = await run(['--vram', '14G', '--limit', '--retries', '1'], ['sh', '-c', script]).ended;
  expect([status, stderr]).toEqual([0, expect.not.stringContaining('lease goes on')]);
});

test.for([
  ['SIGINT', 9000, { exitCode: 0 }, true],
  ['SIGINT', 11_000, { exitCode: 0 }, false],
  ['SIGINT', 11_000, { signalCode: 'SIGTERM' }, false],
  ['SIGINT', HOUR, { exitCode: 130 }, true],
  ['SIGHUP', 3000, { exitCode: 1 }, false],
  ['SIGTERM', HOUR, { exitCode: 0 }, true],
])('%s, and %i ms later the end %j: cancelled is %s', ([signal, laterMs, exit, cancelled]) => {
  const found = cancellingSignal([{ signal, atMs: 0 }], { exitCode: null, signalCode: null, ...exit }, laterMs);
  expect(found !== undefined).toBe(cancelled);
});

describe('Job.stop', () => {
  const queued = async (job) =>
    new Job(await openPool(), { request: { graceMs: HOUR }, command: 'sh', args: behindShell(job), options: {} });

  test('takes a waiting job out of the queue', async () => {
    const { pool, waiters } = await host();
    await pool.acquire();
    const job = await queued(worker('1G'));
    await waiters().toHaveLength(1);
    job.stop();
    await expect(job.result).rejects.toThrow('stopped by SIGTERM before it started');
    await waiters().toEqual([]);
  });

  test('ends a running job as interrupted, once its processes are gone', async () => {
    await host();
    const program = worker('1G');
    const job = await queued(program);
    await program.started();
    job.stop();
    expect(await job.result).toMatchObject({ status: 143, cancelled: true, record: { outcome: 'interrupted' } });
    expect([program.isRunning(), program.events()]).toEqual([false, ['SIGTERM']]);
  });
});
