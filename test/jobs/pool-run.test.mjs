// `pool.run` and `lease.spawn`.
import { getEventListeners, once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { simulateGpus } from '../../dist/testing/index.js';
import { GiB, poolOf } from '../leases/support/cards.mjs';
import { host } from '../leases/support/host.mjs';
import { quoted, worker } from '../leases/support/jobs.mjs';
import { scratch } from '../support/scratch.mjs';

const taking = (size, more = '') => ['-e', `require('vramkit/testing').allocate('${size}'); ${more}`];
const behindShell = (job) => ['-c', `${quoted(job.command)}; :`];
const failure = (call) => call.then(expect.unreachable, (error) => error);

describe('pool.run', () => {
  test("gives the program's output and figures, on the cards of a pool that has only a probe", async () => {
    const gpus = simulateGpus('24G');
    onTestFinished(gpus.close);
    const pool = await poolOf({ probe: gpus.probe });
    const args = taking('3G', "process.stdin.pipe(process.stdout); console.error('naïve')");
    expect(await pool.run({ vram: '4G' }, process.execPath, args, { input: 'héllo' })).toEqual({
      status: 0,
      stdout: 'héllo',
      stderr: 'naïve\n',
      peakBytes: 3 * GiB,
      waitedMs: expect.any(Number),
      ranMs: expect.any(Number),
      attempts: 1,
    });
    expect((await pool.status()).leases).toEqual([]);
  });

  test('loses no byte of a large output, and a program need not read its input', async () => {
    const { pool } = await host();
    const input = Buffer.from(Array.from({ length: 3_000_000 }, (_, at) => at % 251));
    expect((await pool.run({}, 'cat', [], { input, encoding: 'buffer' })).stdout.equals(input)).toBe(true);
    expect((await pool.run({}, 'true', [], { input })).status).toBe(0);
    expect((await pool.run({}, 'cat')).stdout).toBe('');
  });

  test.for([
    ['exit 3', {}, 3, '"sh" exited with status 3'],
    ['kill -SEGV $$', {}, 139, '"sh" died of SIGSEGV'],
    ['sleep 600', { timeout: 1000 }, 124, '"sh" was stopped when its timeout had passed'],
    ['yes', { maxBuffer: 100_000 }, 143, '"sh" wrote more than maxBuffer allows (100000 bytes)'],
  ])(
    '"%s" rejects with JOB_FAILED, the end of standard error, and no argument',
    async ([end, options, status, words]) => {
      const { pool } = await host();
      const script = `seq 5000 >&2; printf '\\033[2Jlast' >&2; echo out; ${end}`;
      const error = await failure(pool.run({}, '/bin/sh', ['-c', script, 'hunter2'], options));
      expect(error).toMatchObject({ code: 'JOB_FAILED', result: { status, attempts: 1 } });
      expect(error.result.stdout).toMatch(/^out\n/);
      expect(error.result.stdout.length).toBeLessThanOrEqual(100_000);
      expect([error.message.startsWith(words), error.message.endsWith('5000\n\ufffd[2Jlast')]).toEqual([true, true]);
      expect([error.message.length < 2200, error.stack.includes('hunter2')]).toEqual([true, false]);
    },
  );

  test("a shell's command line stays out of the message", async () => {
    const { pool } = await host();
    const { message } = await failure(pool.run({}, 'TOKEN=hunter2 false', [], { shell: true }));
    expect(message).toBe("the shell's command exited with status 1.");
  });

  test('a job that runs out of its size is retried with its input, or fails and says so', async () => {
    const { pool } = await host();
    const args = taking('6G', 'process.stdin.pipe(process.stdout)');
    const run = (retries) => pool.run({ vram: '4G', limit: true, retries }, process.execPath, args, { input: 'again' });
    expect(await run(1)).toMatchObject({ stdout: 'again', stderr: '', attempts: 2 });
    await expect(run(0)).rejects.toThrow('ran out of its reservation');
  });

  test('settles when the command ends, and leaves a server that has its pipes its lease', async () => {
    const { pool, leases } = await host();
    const [job, cancel] = [worker('1G'), new AbortController()];
    const request = { label: 'script', signal: cancel.signal };
    expect((await pool.run(request, 'sh', ['-c', `${quoted(job.command)} & echo started`])).stdout).toBe('started\n');
    await job.started();
    expect(getEventListeners(cancel.signal, 'abort')).toEqual([]);
    await leases().toEqual(['script']);
    job.end();
    await leases().toEqual([]);
  });

  describe.for(['request', 'options'])('the signal of its %s', (place) => {
    const runWith = (pool, signal, request, ...line) =>
      pool.run({ ...request, ...(place === 'request' && { signal }) }, ...line, place === 'options' ? { signal } : {});

    test.for(['before the call', 'while it waits', 'at the grant'])(
      'cancels it %s, and nothing starts',
      async (when) => {
        const { pool } = await host();
        const [cancel, trace] = [new AbortController(), join(scratch(), 'ran')];
        const abort = () => cancel.abort('gone');
        if (when === 'before the call') abort();
        if (when === 'while it waits') await pool.acquire({ label: 'blocker' });
        pool.once(when === 'at the grant' ? 'grant' : 'wait', abort);
        await expect(runWith(pool, cancel.signal, {}, 'touch', [trace])).rejects.toBe('gone');
        const { leases, waiting } = await pool.status();
        expect([existsSync(trace), leases.filter(({ label }) => !label), waiting]).toEqual([false, [], []]);
      },
    );

    test('stops it while it runs, and the call settles only when its processes are gone', async () => {
      const { pool } = await host();
      const [job, cancel] = [worker('1G', { ignores: ['SIGTERM'] }), new AbortController()];
      const call = runWith(pool, cancel.signal, { graceMs: 200 }, 'sh', behindShell(job));
      await job.started();
      cancel.abort('gone');
      await expect(call).rejects.toBe('gone');
      expect([job.isRunning(), (await pool.status()).leases]).toEqual([false, []]);
    });
  });

  test('onOutput hears whole characters as they come, and if it rejects, the job is stopped and the call fails', async () => {
    const { pool } = await host();
    let heard = '';
    const onOutput = async (text, stream) => {
      if (stream === 'stderr') heard += text;
      if (heard.endsWith('!')) throw new Error('no log');
    };
    const script = String.raw`printf '\303' >&2; sleep 0.1; printf '\251!' >&2; sleep 600`;
    await expect(pool.run({}, 'sh', ['-c', script], { onOutput })).rejects.toThrow('no log');
    expect([heard, (await pool.status()).leases]).toEqual(['é!', []]);
  });

  test('a NUL in an argument or a variable is refused before the wait, and the value is not shown', async () => {
    const { pool } = await host();
    await pool.acquire();
    const calls = [pool.run({}, 'echo', ['a', 'hunter2\0']), pool.run({}, 'echo', [], { env: { KEY: 'hunter2\0' } })];
    const messages = (await Promise.all(calls.map(failure))).map(({ message }) => message.split(' holds a NUL')[0]);
    expect(messages).toEqual(['args[1]', 'the variable KEY']);
  });

  test.for([
    [{ retries: 1 }, {}, 'request.retries needs a size'],
    [{ vram: '1G', retries: -1 }, {}, 'request.retries'],
    [{ retry: 1 }, {}, 'unknown option "retry"'],
    [{}, { timeoutMs: 5 }, 'Did you mean "timeout"'],
    [{}, { input: 5 }, 'options.input'],
    [{}, { input: 'x', stdio: 'inherit' }, 'options.input needs a pipe'],
    [{}, { encoding: 'utf9' }, 'options.encoding'],
    [{}, { maxBuffer: -1 }, 'options.maxBuffer'],
  ])('%j with %j is refused', async ([request, options, words]) => {
    const { pool } = await host();
    await expect(pool.run(request, 'true', [], options)).rejects.toThrow(words);
  });
});

describe('lease.spawn', () => {
  test('runs a pipeline under one lease, whose usage is that of all its programs', async () => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '8G' });
    const first = await lease.spawn(process.execPath, taking('2G', "console.log('a'); process.stdin.resume()"));
    const relay = "process.stdin.on('data', (line) => console.log(line + process.env.VRAMKIT_LEASE))";
    const second = await lease.spawn(process.execPath, taking('3G', relay), {
      stdio: [first.stdout, 'pipe', 'inherit'],
    });
    await expect.poll(() => lease.usage()).toMatchObject({ usedBytes: 5 * GiB });
    first.stdin.end();
    expect(await text(second.stdout)).toBe(`a\n${lease.id}\n`);
    expect((await pool.status()).leases).toHaveLength(1);
    await lease.release();
    await expect(lease.spawn('true')).rejects.toMatchObject({ code: 'LEASE_RELEASED' });
  });

  test.for(['signal', 'kill'])("a program's %s stops its own processes, and no other program", async (how) => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '8G', graceMs: 100 });
    const [stopped, spared, cancel] = [worker('1G', { ignores: ['SIGTERM'] }), worker('1G'), new AbortController()];
    const child = await lease.spawn('sh', behindShell(stopped), { signal: cancel.signal });
    await lease.spawn('sh', behindShell(spared));
    await Promise.all([stopped.started(), spared.started()]);
    child.on('error', () => {});
    if (how === 'kill') child.kill();
    else cancel.abort();
    await expect.poll(stopped.isRunning).toBe(false);
    expect(await spared.load()).toBe('loaded');
  });

  test('a program that outlives its pool.use keeps the lease, and is stopped if that throws', async () => {
    const { pool, leases } = await host();
    const [kept, stopped] = [worker('1G'), worker('1G')];
    await pool.use({ vram: '1G', label: 'kept' }, (lease) => lease.spawn('sh', behindShell(kept)));
    const failing = pool.use({ vram: '1G' }, async (lease) => {
      await Promise.all([lease.spawn('sh', behindShell(stopped)), kept.started(), stopped.started()]);
      await lease.spawn('no-such-program');
    });
    await expect(failing).rejects.toMatchObject({ code: 'SPAWN_FAILED' });
    expect([kept.isRunning(), stopped.isRunning()]).toEqual([true, false]);
    await leases().toEqual(['kept']);
    kept.end();
    await leases().toEqual([]);
  });

  test('enforce stops all its programs, and then no other starts', async () => {
    const { pool } = await host();
    const lease = await pool.acquire({ vram: '4G', enforce: true });
    const both = [1, 2].map(async () =>
      once(await lease.spawn(process.execPath, taking('3G', 'process.stdin.resume()')), 'exit'),
    );
    expect(await Promise.all(both)).toEqual(Array(2).fill([null, 'SIGTERM']));
    await expect(lease.spawn('true')).rejects.toThrow('has been stopped');
  });
});
