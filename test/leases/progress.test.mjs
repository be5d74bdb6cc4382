// Nobody waits for ever on themselves, on the wall clock, or on a waiter that has stopped looking.
import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { admits, fakeProbe, poolOf, waiting } from './support/cards.mjs';
import { client, host, jobArgs } from './support/host.mjs';
import { quoted, run } from './support/jobs.mjs';

afterEach(() => void vi.restoreAllMocks());

/** Runs `job` over and over in two lanes that overlap, until the test ends. */
async function lanes(job, apartMs) {
  let stopped = false;
  const lane = async () => {
    while (!stopped) await job().catch(() => {});
  };
  onTestFinished(() => {
    stopped = true;
  });
  void lane();
  await sleep(apartMs);
  void lane();
}

describe('a card is not drained against its own holder', () => {
  async function draining() {
    const large = run(['--vram', '22G', '--backfill', '0'], ['true']);
    await large.says('waiting');
    return { large };
  }

  test('a request within pool.use passes at once, and no other does', async () => {
    const { pool } = await host();
    let ask;
    const outside = new Promise((resolve) => {
      ask = resolve;
    }).then(() => admits(pool, { vram: '2G' }));
    const { large } = await pool.use({ vram: '4G' }, async () => {
      const started = await draining();
      await sleep(50);
      ask();
      expect([await outside, await admits(pool, { vram: '2G' })]).toEqual([false, true]);
      return started;
    });
    expect((await large.ended).status).toBe(0);
  });

  test('nor is that request kept out by a later drain, which waits behind the first', async () => {
    const pool = await poolOf({ probe: fakeProbe(24, 24), backfillMs: 0 });
    const outside = AsyncResource.bind((ask) => ask());
    await pool.acquire({ vram: '24G', devices: [1] });
    const { large, small } = await pool.use({ vram: '4G' }, async () => {
      const large = await outside(() => waiting(pool, { vram: '24G', devices: [0] }));
      const small = await outside(() => waiting(pool, { vram: '2G' }));
      await sleep(50);
      expect(await admits(pool, { vram: '2G' })).toBe(true);
      return { large, small };
    });
    await (await large.granted).release();
    await small.granted;
  });

  test('a second acquire passes after a while', async () => {
    const { pool } = await host();
    const first = await pool.acquire({ vram: '4G' });
    const { large } = await draining();
    const { granted, heard } = await waiting(pool, { vram: '2G' });
    expect(heard[0].reason).toContain('is kept for');
    await Promise.all([(await granted).release(), first.release()]);
    expect((await large.ended).status).toBe(0);
  });

  test('so does a command that the holder waits for', async () => {
    const { pool } = await host();
    await pool.acquire({ vram: '4G' });
    await draining();
    expect((await run(['--vram', '2G'], ['true']).ended).status).toBe(0);
  });

  test('a process that always holds a lease does not keep the drain from ending', async () => {
    const { pool } = await host();
    const chain = () =>
      pool.use({ vram: '4G' }, async () => {
        await sleep(100);
        chain().catch(() => {});
        await sleep(100);
      });
    chain().catch(() => {});
    expect((await (await draining()).large.ended).status).toBe(0);
  });
});

test.for([
  ['an orphan', ''],
  ['one that nothing ties to the job', 'VRAMKIT_LEASE= '],
])("a card is drained for a GPU process outside its job's tree: %s", async ([, prefix]) => {
  const { pool } = await host();
  const job = [process.execPath, '-e', "require('vramkit/testing').allocate('6G'); setTimeout(() => {}, 1500)"];
  const script = `(${prefix}${quoted(job)} &) | cat`;
  await lanes(
    async () => (await pool.spawn({ vram: '6G' }, 'sh', ['-c', script], { stdio: 'ignore' })).lease.ended,
    900,
  );
  await expect.poll(async () => (await pool.status()).devices[0].memory.usedBytes).toBeGreaterThan(0);
  expect((await run(['--vram', '20G', '--backfill', '500ms'], ['true']).ended).status).toBe(0);
});

describe.for([-1, 1])('with the clock moved by %i hours', (hours) => {
  function moveClock() {
    const { now } = Date;
    vi.spyOn(Date, 'now').mockImplementation(() => now() + hours * 3_600_000);
  }

  test('a waiter keeps its place and its backfill time', async () => {
    const { pool } = await host('24G', undefined, { backfillMs: 500 });
    await lanes(() => pool.use({ vram: '6G' }, () => sleep(200)), 100);
    const { granted } = await waiting(pool, { vram: '20G' });
    moveClock();
    await expect(granted).resolves.toMatchObject({ vramBytes: 20 * 2 ** 30 });
  });

  test("another process's waiter is not taken to be asleep", async () => {
    const { pool, waiters } = await host();
    await pool.acquire();
    await client({ label: 'first' }).says('waiting');
    moveClock();
    await waiting(pool, { label: 'second' });
    await waiters().toEqual(['first', 'second']);
  });
});

test('ids differ though Math.random does not', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0.5);
  const { pool } = await host();
  await Promise.all([
    pool.acquire({ vram: '10G' }),
    (await GpuPool.create()).acquire({ vram: '10G' }).then((lease) => onTestFinished(lease.release)),
  ]);
  expect(await admits(pool, { vram: '10G' })).toBe(false);
});

describe('a request that only its own process can make room for is told so', () => {
  test.for([
    ['listed', {}],
    ['unlisted', { hideProcesses: true }],
  ])('its cache, %s', async ([, faults]) => {
    const { pool, gpus } = await host('24G', faults);
    await pool.use({ vram: '14G' }, () => gpus.allocate('14G'));
    const { heard } = await waiting(pool, { vram: '14G' });
    const words = /but for 14 GiB that this process keeps.*hold one resident lease/;
    expect(heard[0].reason).toMatch(words);
    await expect
      .poll(() => pool.warnings)
      .toMatchObject([{ code: 'WAITS_FOR_ITSELF', message: expect.stringMatching(words) }]);
  });

  test("not another's memory", async () => {
    const { pool } = await host();
    const outsider = run(['--vram', '14G', '--resident'], [process.execPath, ...jobArgs('14G')]);
    await outsider.says('allocated');
    expect((await waiting(pool, { vram: '14G' })).heard[0].reason).toMatch(
      /^needs 14 GiB: GPU 0 has 10 GiB available. In its way: .*resident and will not end$/,
    );
  });

  test.for([
    [{}, { vram: '16G' }],
    [{}, {}],
    [{ maxWorkers: 1 }, { vram: '1G' }],
  ])('the lease that it is made within: %j %j', async ([options, request]) => {
    const pool = await poolOf({ probe: fakeProbe(24), ...options });
    await expect(pool.use(request, () => pool.acquire({ ...request, timeoutMs: 0 }))).rejects.toThrow(
      'made within pool.use',
    );
  });
});

describe('far back in the queue', () => {
  /** Pools stand in for processes: each has its own file, timers and watch. */
  async function queueOf(count, request, options) {
    const queued = [];
    while (queued.length < count) {
      const pool = await poolOf({ scope: 'host', ...options });
      queued.push({ pool, ...(await waiting(pool, request)) });
    }
    return queued;
  }

  test('a waiter does not read the driver while nothing happens', async () => {
    const { pool, gpus } = await host();
    await pool.acquire({ vram: '24G' });
    await queueOf(40, { vram: '8G' });
    const probe = { snapshot: vi.fn((options) => gpus.probe.snapshot(options)) };
    const [{ heard }] = await queueOf(1, { vram: '8G' }, { probe });
    probe.snapshot.mockClear();
    await sleep(2500);
    expect([heard[0].position, probe.snapshot.mock.calls.length]).toEqual([41, 0]);
  });

  test('one that there is room for is called, and so is the next when all ahead leave', async () => {
    const { pool } = await host();
    const [large, small] = [await pool.acquire({ vram: '20G' }), await pool.acquire({ vram: '4G' })];
    const never = { pollIntervalMs: 2 ** 31 - 1, backfillMs: Infinity };
    const ahead = await queueOf(40, { vram: '8G' }, never);
    const [[fitting], [last]] = [await queueOf(1, { vram: '4G' }, never), await queueOf(1, { vram: '8G' }, never)];
    await small.release();
    await fitting.granted;
    await Promise.all(ahead.map((each) => each.pool.close()));
    await large.release();
    await expect(last.granted).resolves.toMatchObject({ vramBytes: 8 * 2 ** 30 });
  });
});

test('room is not kept for ever for a waiter that sees no room', async () => {
  const { pool } = await host();
  const blind = client(
    { vram: '16G', label: 'blind' },
    {
      before: `const { GpuPool, snapshot } = require('vramkit'), { create } = GpuPool;
      const probe = { async snapshot() { const reading = await snapshot(); reading.devices[0].memory.freeBytes = 0; return reading; } };
      GpuPool.create = (options) => create({ ...options, probe });`,
    },
  );
  await blind.says('waiting');
  await expect((await waiting(pool, { vram: '16G' })).granted).resolves.toMatchObject({ vramBytes: 16 * 2 ** 30 });
});
