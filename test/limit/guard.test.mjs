// The guard as users meet it: through `run`, a pool and `lease.env`, on simulated cards.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { ModelCache } from '../../dist/models/index.js';
import { host } from '../leases/support/host.mjs';
import { run } from '../leases/support/jobs.mjs';
import { driver } from '../native/support/driver.mjs';
import { holder } from '../probe/support/machines.mjs';
import { CLI, node, ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { GiB, gpuProcess, MiB } from './support/job.mjs';

const onLinux = describe.runIf(process.platform === 'linux');
const NODE = process.execPath;
const OUT = 'OUT_OF_MEMORY';

/** For each line, takes that size (on the device after a space) or frees the latest block, and says how it went. */
const OBEYING = `const blocks = [];
  require('node:readline').createInterface(process.stdin).on('line', (line) => {
    const [size, device = 0] = line.split(' ');
    try {
      if (size === 'free') blocks.pop().free();
      else blocks.push(require('vramkit/testing').allocate(size, { device: Number(device) }));
      console.log('ok');
    } catch (error) { console.log(error.code); }
  });`;

function obeying(child) {
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  onTestFinished(() => void child.stdin.destroy());
  const step = async (line) => {
    child.stdin.write(`${line}\n`);
    return (await answers.next()).value;
  };
  return Object.assign(child, { step });
}

const taking = (size) => [NODE, '-e', `require('vramkit/testing').allocate('${size}')`];

async function guardedHost(cards, faults, options) {
  const warnings = [];
  const made = await host(cards, faults, { onWarning: (warning) => warnings.push(warning), ...options });
  const { pool } = made;
  return {
    ...made,
    warnings,
    job: async (request) => obeying(await pool.spawn(request, NODE, ['-e', OBEYING], { cwd: ROOT })),
    /** The size of each lease in the ledger, in GiB, smallest first. */
    reserved: async () =>
      (await pool.status()).leases
        .map(({ vramBytes, grownToBytes }) => (grownToBytes ?? vramBytes) / GiB)
        .sort((a, b) => a - b),
  };
}

onLinux.each([{}, { hideProcesses: true }, { unknownSizes: true }])('a guarded job, with %j,', (faults) => {
  test('gets what nobody has reserved, and its neighbour still gets all of its own', async () => {
    const { job, reserved } = await guardedHost('24G', faults);
    const [honest, greedy] = [await job({ vram: '12G' }), await job({ vram: '8G' })];
    expect([await greedy.step('8G'), await greedy.step('4G'), await greedy.step('2M')]).toEqual(['ok', 'ok', OUT]);
    expect([await reserved(), greedy.lease.vramBytes]).toEqual([[12, 12], 8 * GiB]);
    expect(await honest.step('12G')).toBe('ok');
  });

  test('gives the memory back to the queue when it has freed it', async () => {
    const { pool, job, reserved } = await guardedHost('24G', faults);
    const greedy = await job({ vram: '4G' });
    await greedy.step('20G');
    await expect(pool.acquire({ vram: '5G', timeoutMs: 0 })).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
    const next = pool.acquire({ vram: '20G' });
    await greedy.step('free');
    await next;
    expect([await reserved(), await greedy.step('5G'), await greedy.step('4G')]).toEqual([[4, 20], OUT, 'ok']);
  });

  test('grows at once into the memory of a neighbour that has ended, and no further', async () => {
    const { pool, job } = await guardedHost('24G', faults);
    await pool.acquire({ vram: '2G' });
    const [greedy, ended] = [await job({ vram: '8G' }), await job({ vram: '12G' })];
    expect([await greedy.step('8G'), await ended.step('12G')]).toEqual(['ok', 'ok']);
    ended.stdin.end();
    await ended.lease.ended;
    expect([await greedy.step('15G'), await greedy.step('13G')]).toEqual([OUT, 'ok']);
  });

  test('is still marked as allocated once it is back at its size', async () => {
    const { pool, job, reserved } = await guardedHost('24G', faults);
    const greedy = await job({ vram: '8G' });
    await greedy.step('2G');
    await greedy.lease.markAllocated();
    expect([await greedy.step('10G'), await greedy.step('free')]).toEqual(['ok', 'ok']);
    await expect.poll(reserved).toEqual([8]);
    expect((await pool.status()).leases[0].devices[0].heldBackBytes).toBe(0);
  });

  test('goes back to its size beside a neighbour that has loaded', async () => {
    const { job, reserved } = await guardedHost('24G', faults);
    const [greedy, honest] = [await job({ vram: '2G' }), await job({ vram: '8G' })];
    expect([await honest.step('8G'), await greedy.step('12G'), await greedy.step('free')]).toEqual(['ok', 'ok', 'ok']);
    await expect.poll(reserved).toEqual([2, 8]);
  });
});

onLinux('a guarded job', () => {
  test('is told what it held and asked for, who had the rest, and what size to give', async () => {
    const { pool, job, warnings } = await guardedHost();
    await pool.acquire({ vram: '12G', label: 'honest' });
    const greedy = await job({ vram: '8G' });
    await greedy.step('6G');
    await greedy.step('10G');
    greedy.stdin.end();
    expect(await greedy.lease.ended).toMatchObject({
      limitBytes: null,
      refused: { times: 1, askedBytes: 10 * GiB, usedBytes: 6 * GiB },
    });
    const words =
      /size of 8 GiB: it asked for 10 GiB while holding 6 GiB.*"honest" .* with 12 GiB.*size of 16G or more/;
    await expect.poll(() => warnings).toEqual([{ code: 'ALLOCATION_REFUSED', message: expect.stringMatching(words) }]);
  });

  test('is refused nothing by the guard when it is alone, whatever the margin or the card has', async () => {
    const { gpus, job } = await guardedHost('24G', undefined, { margin: '4G' });
    gpus.allocate('2G');
    const alone = await job({ vram: '1G' });
    expect([await alone.step('22G'), await alone.step('1G'), await alone.step('90G')]).toEqual(['ok', OUT, OUT]);
    alone.stdin.end();
    expect(await alone.lease.ended).toMatchObject({ refused: null, peakBytes: 22 * GiB });
  });

  test.for([
    [
      'a program without a lease',
      { outsider: '16G' },
      '10G',
      /with 1 GiB, 16 GiB in use under no lease\. .*size of 10G/,
    ],
    ['the margin', { margin: '4G' }, '20G', /with 1 GiB, a margin of 4 GiB\./],
    ['the size of the card', {}, '30G', /would not fit on an empty card of 24 GiB either\.$/],
  ])('is told when %s is in its way', async ([, { outsider, ...options }, size, words]) => {
    const { gpus, pool, job, warnings } = await guardedHost('24G', undefined, options);
    if (outsider) await holder(gpus.env, outsider);
    await pool.acquire({ vram: '1G' });
    await (await job({ vram: '2G' })).step(size);
    await expect.poll(() => warnings.at(-1)?.message).toMatch(words);
  });

  test('with a size of 0 gets only what nobody has reserved, and then reserves nothing again', async () => {
    const { pool, job, reserved } = await guardedHost();
    await pool.acquire({ vram: '16G' });
    const sharing = await job({ vram: 0 });
    expect([await sharing.step('9G'), await sharing.step('8G'), await sharing.step('free')]).toEqual([OUT, 'ok', 'ok']);
    await expect.poll(reserved).toEqual([0, 16]);
  });

  test('has outgrown its size even if no sample saw that', async () => {
    const { pool } = await guardedHost();
    const source = "require('vramkit/testing').allocate('5G').free()";
    const { lease } = await pool.spawn({ vram: '4G' }, NODE, ['-e', source], { cwd: ROOT });
    expect(await lease.ended).toMatchObject({ outgrown: true, peakBytes: 5 * GiB });
  });

  test('does not pass for being within its size while the driver has yet to list one of its processes', async () => {
    const { pool } = await guardedHost('24G', { listLagMs: 1000 });
    await pool.acquire({ vram: '20G' });
    const lease = await pool.acquire({ vram: '4G' });
    const [a, b] = [0, 1].map(() => obeying(node(OBEYING, { env: lease.env })));
    for (const { pid } of [a, b]) await lease.attach(pid);
    await a.step('1G');
    await expect.poll(async () => (await lease.usage()).source).toBe('process');
    expect([await b.step('3G'), await a.step('3G')]).toEqual(['ok', OUT]);
  });

  test('leaves the margin beside a neighbour', async () => {
    const { pool, job } = await guardedHost('24G', undefined, { margin: '4G' });
    await pool.acquire({ vram: '10G' });
    const greedy = await job({ vram: '1G' });
    expect([await greedy.step('11G'), await greedy.step('10G')]).toEqual([OUT, 'ok']);
  });

  test('does not wait behind the queue, even for a card that is being drained', async () => {
    const { pool, job, waiters } = await guardedHost('24G', undefined, { backfillMs: 0 });
    await pool.acquire({ vram: '2G' });
    const greedy = await job({ vram: '4G' });
    pool.acquire({ vram: '24G', priority: 9, label: 'large' }).catch(() => {});
    await waiters().toEqual(['large']);
    expect(await greedy.step('22G')).toBe('ok');
  });

  test('on two cards grows on both or on neither', async () => {
    const { pool, job } = await guardedHost('2x24G');
    await pool.acquire({ vram: '16G', devices: [1] });
    const both = await job({ vram: '4G', gpus: 2 });
    expect([await both.step('8G 0'), await both.step('8G 1'), await both.step('1G 1')]).toEqual(['ok', 'ok', OUT]);
  });

  test('is still outgrown, and ended by `enforce`, by the size that it asked for', async () => {
    const { job } = await guardedHost();
    const greedy = await job({ vram: '4G', enforce: true });
    await greedy.step('6G');
    expect(await greedy.lease.ended).toMatchObject({ outgrown: true, enforced: true, refused: null });
  });

  test('shows in `status` and the metrics with its own size, and with what it has grown to', async () => {
    const { pool, job } = await guardedHost();
    await (await job({ vram: '4G' })).step('10G');
    expect((await pool.status()).leases).toMatchObject([{ vramBytes: 4 * GiB, grownToBytes: 10 * GiB }]);
    expect((await vramkit(['status']).ended).stdout).toMatch(/4 GiB +10 GiB\s+is past its size, and reserves 10 GiB/);
    const page = (await vramkit(['metrics']).ended).stdout;
    const gibOf = (name) => new RegExp(`^vramkit_${name}_bytes{.*} (\\d+)$`, 'm').exec(page)[1] / GiB;
    expect(['lease_reservation', 'lease_used', 'gpu_reservation'].map(gibOf)).toEqual([4, 10, 10]);
  });

  test('can be resized while it is past its size', async () => {
    const { job, reserved } = await guardedHost();
    const greedy = await job({ vram: '4G' });
    await greedy.step('10G');
    for (const [asked, size] of [
      ['6G', 6],
      ['2G', 6],
      ['10G', 10],
      ['7G', 10],
    ]) {
      await greedy.lease.resize(asked);
      expect([greedy.lease.vramBytes / GiB, await reserved()]).toEqual([size, [10]]);
    }
    await greedy.step('free');
    await greedy.lease.resize('3G');
    await greedy.step('5G');
    await greedy.step('free');
    await expect.poll(reserved).toEqual([3]);
  });

  test('keeps its size when its count is too high, since the driver has the last word', async () => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    const lease = await pool.acquire({ vram: '4G' });
    // This one's memory is counted, and is on no simulated card.
    await (await gpuProcess(lease.env)).take(2 * GiB);
    const job = obeying(node(OBEYING, { env: lease.env }));
    await lease.attach(job.pid);
    expect([await job.step('1G'), await job.step('3G'), await job.step('1G')]).toEqual(['ok', 'ok', OUT]);
  });

  test("is told the card's true size", async () => {
    const { pool } = await guardedHost();
    const job = await gpuProcess((await pool.acquire({ vram: '4G' })).env);
    await job.take(GiB);
    expect(await job.sizes({ freeBytes: 70 * GiB })).toEqual({ totalBytes: 100 * GiB, freeBytes: 70 * GiB });
  });

  test('gets its memory when it is out of descriptors', async () => {
    const { pool } = await guardedHost();
    const job = await gpuProcess((await pool.acquire({ vram: '4G' })).env);
    await job.step('nofds');
    expect(await job.take(MiB)).toEqual(expect.any(Number));
  });

  test('gets its memory when the driver cannot be read', async () => {
    const { gpus } = await guardedHost();
    let broken = false;
    const probe = { snapshot: (options) => (broken ? Promise.reject(new Error('no')) : gpus.probe.snapshot(options)) };
    const pool = await GpuPool.create({ probe, onWarning() {} });
    onTestFinished(() => pool.close());
    await pool.acquire({ vram: '20G' });
    const job = obeying(node(OBEYING, { env: (await pool.acquire({ vram: '4G' })).env }));
    expect(await job.step('5G')).toBe(OUT);
    broken = true;
    expect(await job.step('5G')).toBe('ok');
  });
});

onLinux("a guarded job's holder", () => {
  async function besideNeighbour() {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    const wrapper = obeying(run(['--vram', '4G'], [NODE, '-e', OBEYING]));
    expect(await wrapper.step('5G')).toBe(OUT);
    return wrapper;
  }

  test('that is silent costs the job no memory, and guards it again when it is back', async () => {
    const wrapper = await besideNeighbour();
    wrapper.kill('SIGSTOP');
    expect([await wrapper.step('5G'), await wrapper.step('free')]).toEqual(['ok', 'ok']);
    // Each of these would take a second if the job still asked, and together they would outlast the test.
    for (let round = 0; round < 200; round++)
      expect([await wrapper.step('5G'), await wrapper.step('free')]).toEqual(['ok', 'ok']);
    wrapper.kill('SIGCONT');
    await wrapper.says('took over a second to answer');
    await expect.poll(async () => (await wrapper.step('5G')) === OUT || !(await wrapper.step('free'))).toBe(true);
  });

  test('that has gone leaves the job unguarded', async () => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    const owner = node(`require('vramkit').GpuPool.create().then(async (pool) => {
      console.log(JSON.stringify((await pool.acquire({ vram: '4G' })).env)); process.stdin.resume() })`);
    await owner.says(/}\n/);
    const job = obeying(node(OBEYING, { env: JSON.parse(owner.output.stdout) }));
    expect(await job.step('5G')).toBe(OUT);
    owner.kill('SIGKILL');
    await owner.ended;
    expect(await job.step('5G')).toBe('ok');
  });

  test('that waits for the job synchronously does not hang', async () => {
    const { pool } = await guardedHost();
    const { env } = await pool.acquire({ vram: '4G' });
    const options = { cwd: ROOT, env: { ...process.env, ...env }, input: '6G\n', encoding: 'utf8' };
    expect(execFileSync(NODE, ['-e', OBEYING], options)).toBe('ok\n');
  });

  const HOLDING = `require('vramkit').GpuPool.create({ onWarning() {} }).then(async (pool) => {
    const job = await pool.spawn({ vram: '4G' }, ${JSON.stringify(NODE)}, ${JSON.stringify(taking('5G').slice(1))}, { stdio: 'ignore' });
    console.log((await job.lease.ended).refused?.times);
    require('node:cluster').worker?.disconnect() })`;
  const nodes = [NODE, ...(process.env.VRAMKIT_TEST_NODES?.split(':') ?? [])];

  test.for(nodes)('answers under %s, and then exits by itself', async (program) => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    expect(await start(program, ['-e', HOLDING]).ended).toMatchObject({ status: 0, stdout: '1\n' });
  });

  test.for([
    [
      'a worker thread',
      `new (require('node:worker_threads').Worker)(${JSON.stringify(HOLDING.replace('console.log(', 'console.log("" + '))}, { eval: true })`,
    ],
    [
      "a cluster's worker",
      `const c = require('node:cluster'); c.setupPrimary({ exec: 'x', execArgv: ['-e', ${JSON.stringify(HOLDING)}] }); c.fork()`,
    ],
  ])('answers in %s', async ([, source]) => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    expect(
      await start(NODE, [], { stdio: 'pipe' }).on('spawn', function () {
        this.stdin.end(source);
      }).ended,
    ).toMatchObject({ status: 0, stdout: '1\n' });
  });
});

onLinux('a nested job', () => {
  const inner = (size) => [NODE, CLI, 'run', '--vram', size, '--', NODE, '-e', OBEYING];

  test("grows with the lease around it, and is refused that lease's neighbour's memory", async () => {
    const { pool, reserved } = await guardedHost();
    await pool.acquire({ vram: '10G' });
    const job = obeying(run(['--vram', '8G'], inner('4G')));
    expect([await job.step('14G'), await reserved(), await job.step('1G')]).toEqual(['ok', [10, 14, 14], OUT]);
    await job.step('free');
    await expect.poll(reserved).toEqual([4, 8, 10]);
  });

  test("grows beside a sibling while the card has room, and is refused the sibling's memory", async () => {
    const { pool, reserved } = await guardedHost();
    await pool.acquire({ vram: '10G', label: 'outside' });
    const { env } = await pool.acquire({ vram: '8G' });
    const [a, b] = [0, 1].map(() => obeying(start(NODE, inner('4G').slice(1), { env })));
    expect([await b.step('1G'), await a.step('10G'), await a.step('1G')]).toEqual(['ok', 'ok', OUT]);
    await a.says(/no room for that beside "outside" .* with 10 GiB, "node" .* with 4 GiB/);
    expect([await reserved(), await b.step('3G')]).toEqual([[4, 10, 10, 14], 'ok']);
  });

  test('hears of it itself when the lease around it cannot grow', async () => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '14G' });
    const { env } = await pool.acquire({ vram: '8G' });
    const { stderr } = await run(['--vram', '4G', '--retries', '1'], taking('12G'), { env }).ended;
    expect(stderr).toMatch(/asked for 12 GiB.*retry 1 of 1/s);
  });
});

onLinux('the guard', () => {
  const PRELOAD = [NODE, '-p', 'process.env.LD_PRELOAD ?? "none"'];

  test.for([
    [['--vram', '4G'], {}, true],
    [['--vram', '4G', '--no-limit'], {}, false],
    [['--vram', '4G'], { VRAMKIT_LIMIT: '0' }, false],
    [[], {}, false],
  ])('with %j and %j loads its library: %s', async ([flags, env, loads]) => {
    await guardedHost();
    const { stdout } = await run(flags, PRELOAD, { env }).ended;
    expect(stdout).toMatch(loads ? /vramkit_limit\.so\n$/ : /^none\n$/);
  });

  test.for([
    ['525.85', false],
    ['535.54', true],
    ['595.45', true],
    ['610.57', false],
  ])('on driver %s loads its library: %s, and warns of nothing', async ([version, loads]) => {
    const env = {
      VRAMKIT_SIMULATE: '',
      VRAMKIT_NVML_PATH: driver(`VERSION="${version}"`),
      VRAMKIT_STATE_DIR: scratch(),
    };
    const { stdout, stderr } = await run(['--quiet', '--vram', '1G'], PRELOAD, { env }).ended;
    expect([stdout !== 'none\n', stderr]).toEqual([loads, '']);
  });

  test('sets nothing up until `lease.env` is read, and leaves nothing behind', async () => {
    const { pool, ledger } = await guardedHost();
    const counts = join(ledger, 'counts');
    const lease = await pool.acquire({ vram: '4G' });
    await lease.resize('6G');
    expect(existsSync(counts)).toBe(false);
    expect(lease.env).toBe(lease.env);
    expect(readdirSync(counts)).toHaveLength(1);
    await lease.release();
    expect(readdirSync(counts)).toEqual([]);
  });

  test('holds a model server', async () => {
    const { pool } = await guardedHost();
    await pool.acquire({ vram: '20G' });
    const cache = new ModelCache({ pool });
    onTestFinished(() => cache.close());
    cache.define('greedy', { vram: '4G', command: NODE, args: () => taking('5G').slice(1) });
    await expect(cache.use('greedy', () => {})).rejects.toThrow(/within what this job's lease allows/);
  });

  test('holds a model server whose size is learnt, from its first call on', async () => {
    const { pool } = await guardedHost();
    const cache = new ModelCache({ pool });
    onTestFinished(() => cache.close());
    const server = `const { allocate } = require('vramkit/testing'); allocate('2G'); allocate('1G').free();
      require('node:http').createServer(({ url }, response) => {
        try { if (url === '/more') allocate('9G'); response.end('ok') } catch ({ code }) { response.end(code) }
      }).listen(process.argv[1], '127.0.0.1')`;
    cache.define('learnt', { vram: 'auto', command: NODE, args: ({ port }) => ['-e', server, port] });
    await cache.use('learnt', () => {});
    await pool.acquire({ vram: '20G' });
    // The size allows for the spike, which no sample saw.
    expect((await pool.status()).leases[0].vramBytes).toBeGreaterThan(3 * GiB);
    expect(await cache.use('learnt', async ({ url }) => (await fetch(`${url}/more`)).text())).toBe(OUT);
  });

  test('has `run --retries` start a refused job again, once its neighbour has gone', async () => {
    const { pool, waiters } = await guardedHost();
    const neighbour = await pool.acquire({ vram: '20G' });
    const wrapper = run(['--vram', '4G', '--retries', '2', '--label', 'greedy'], taking('9G'));
    await wrapper.says('retry 1 of 2');
    await waiters().toEqual(['greedy']);
    await neighbour.release();
    expect(await wrapper.ended).toMatchObject({ status: 0, stderr: expect.stringContaining('give it a size of 9G') });
  });

  test('lets JAX use all of a limit only once `auto` has chosen it', async () => {
    await guardedHost();
    vi.stubEnv('VRAMKIT_HISTORY', join(scratch(), 'history.jsonl'));
    const job = [NODE, '-p', `${taking('1G')[2]}, process.env.XLA_PYTHON_CLIENT_MEM_FRACTION`];
    const share = async (size) => (await run(['--limit', '--vram', size], job).ended).stdout;
    expect([await share('auto'), await share('auto'), await share('2G')]).toEqual([
      'undefined\n',
      '1\n',
      'undefined\n',
    ]);
  });
});

onLinux('a limited job', () => {
  test('is warned of when its card grows by memory that no process is listed with', async () => {
    const { gpus } = await guardedHost();
    let managedBytes = 0;
    const probe = {
      async snapshot(options) {
        const reading = structuredClone(await gpus.probe.snapshot(options));
        reading.devices[0].memory.usedBytes += managedBytes;
        reading.devices[0].memory.freeBytes -= managedBytes;
        return reading;
      },
    };
    const warnings = [];
    const pool = await GpuPool.create({ probe, onWarning: (warning) => warnings.push(warning) });
    onTestFinished(() => pool.close());
    const job = obeying(await pool.spawn({ vram: '2G', limit: true }, NODE, ['-e', OBEYING], { cwd: ROOT }));
    await job.step('1G');
    managedBytes = 20 * GiB;
    await expect
      .poll(() => warnings)
      .toEqual([{ code: 'LIMIT_UNCERTAIN', message: expect.stringMatching(/grown by 21 GiB.*managed memory/) }]);
  });
});
