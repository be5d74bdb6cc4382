import { once } from 'node:events';
import { setImmediate as tick } from 'node:timers/promises';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { setEvictionStage } from '../../dist/leases/index.js';
import { metricsText } from '../../dist/metrics/index.js';
import { node, vramkit } from '../support/children.mjs';
import { admits, card, fakeProbe, poolOf, waiting } from './support/cards.mjs';
import { host } from './support/host.mjs';
import { quoted, run, worker } from './support/jobs.mjs';

afterEach(() => void vi.useRealTimers());

/** Leases that become idle in this order. Each is a label, a size in GiB, and more of its request. */
async function models(pool, ...wanted) {
  const asked = [];
  const leases = {};
  for (const [label, size, { mute, busy, ...rest } = {}] of wanted) {
    const onEvict = (lease) => asked.push(label) && !mute && lease.release();
    leases[label] = await pool.acquire({ vram: `${size}G`, label, onEvict, ...rest });
    await leases[label].setIdle(!busy);
  }
  return { asked, leases };
}

async function settled() {
  for (let count = 0; count < 20; count++) await tick();
}

describe('who is asked', () => {
  test.for([
    [
      'the least recently used',
      [
        ['a', 8],
        ['b', 8],
        ['c', 8],
      ],
      8,
      ['a'],
    ],
    [
      'as many as it takes',
      [
        ['a', 8],
        ['b', 8],
        ['c', 8],
      ],
      12,
      ['a', 'b'],
    ],
    [
      'and no more',
      [
        ['a', 2],
        ['b', 12],
        ['c', 10],
      ],
      11,
      ['b'],
    ],
    [
      'none that is busy',
      [
        ['a', 12, { busy: true }],
        ['b', 12],
      ],
      8,
      ['b'],
    ],
    [
      'none of a higher priority',
      [
        ['a', 12, { priority: 1 }],
        ['b', 12],
      ],
      8,
      ['b'],
    ],
    ['a resident too', [['a', 24, { resident: true }]], 8, ['a']],
    [
      'all, for a request with no size',
      [
        ['a', 2],
        ['b', 2],
      ],
      undefined,
      ['a', 'b'],
    ],
  ])('%s', async ([, held, size, expected]) => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const { asked } = await models(pool, ...held);
    await pool.acquire({ vram: size && `${size}G` });
    expect(asked).toEqual(expected);
  });

  test('nobody, unless that makes the request fit', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const { asked, leases } = await models(pool, ['a', 8], ['b', 16, { busy: true }]);
    const { granted } = await waiting(pool, { vram: '20G' });
    await settled();
    expect(asked).toEqual([]);
    await leases.b.setIdle(true);
    await granted;
    expect(asked).toEqual(['a', 'b']);
  });

  test('nobody, where another card has room, or for a request that only tries once', async () => {
    const pool = await poolOf({ probe: fakeProbe(24, 16) });
    const { asked } = await models(pool, ['a', 20]);
    expect([(await pool.acquire({ vram: '12G' })).device.index, await admits(pool, { vram: '12G' })]).toEqual([
      1,
      false,
    ]);
    await settled();
    expect(asked).toEqual([]);
  });

  test('one lease, for two waiters that fit in its room', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const { asked } = await models(pool, ['a', 12], ['b', 12]);
    await Promise.all([pool.acquire({ vram: '6G' }), pool.acquire({ vram: '6G' })]);
    expect(asked).toEqual(['a']);
  });

  test('nobody whose process would still have a card that takes one', async () => {
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { computeMode: 'exclusive-process' })) });
    const { asked } = await models(pool, ['a', 4]);
    await expect(pool.spawn({ vram: '4G', timeoutMs: 50 }, 'true')).rejects.toMatchObject({ code: 'ACQUIRE_TIMEOUT' });
    expect(asked).toEqual([]);
  });

  test('for a lease that grows', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    const { asked, leases } = await models(pool, ['a', 12], ['b', 12]);
    await leases.a.resize('20G');
    expect(asked).toEqual(['b']);
  });
});

test('a holder that does not answer is passed over after 5 s, and meanwhile the room is kept', async () => {
  vi.useFakeTimers({ toFake: ['hrtime'] });
  const pool = await poolOf({ probe: fakeProbe(24), pollIntervalMs: 5 });
  const { asked } = await models(pool, ['a', 10, { mute: true }]);
  vi.advanceTimersByTime(1);
  await models(pool, ['b', 10]).then((more) => Object.assign(asked, { more: more.asked }));
  const { granted } = await waiting(pool, { vram: '12G' });
  vi.advanceTimersByTime(4999);
  expect([await admits(pool, { vram: '4G' }), [...asked], asked.more]).toEqual([false, ['a'], []]);
  vi.advanceTimersByTime(2);
  await granted;
  expect([[...asked], asked.more]).toEqual([['a'], ['b']]);
});

test('a lease that has begun to unload is not passed over after 5 s, so no second one is asked', async () => {
  vi.useFakeTimers({ toFake: ['hrtime'] });
  const pool = await poolOf({ probe: fakeProbe(24), pollIntervalMs: 5 });
  const { asked, leases } = await models(pool, ['slow', 12, { mute: true }], ['b', 12]);
  const { granted } = await waiting(pool, { vram: '12G' });
  await expect.poll(() => asked).toEqual(['slow']);
  setEvictionStage(leases.slow, 'leaving');
  vi.advanceTimersByTime(59_000);
  await admits(pool, { vram: '24G' }); // plays a round
  await settled();
  expect(asked).toEqual(['slow']);
  vi.advanceTimersByTime(2000);
  await granted;
  expect(asked).toEqual(['slow', 'b']);
});

test.runIf(process.platform === 'linux')(
  'a suspended holder is not asked, and is asked as soon as it wakes',
  async () => {
    const { pool } = await host('24G');
    const holder = node(`require('vramkit').GpuPool.create().then(async (pool) => {
    const lease = await pool.acquire({ vram: '16G', onEvict: () => lease.release({ freed: true }) });
    await lease.setIdle(true);
    process.stdin.resume();
    console.log('idle');
  })`);
    await holder.says(/idle/);
    holder.kill('SIGSTOP');
    const reasons = [];
    const granted = pool.acquire({ vram: '16G', timeoutMs: 40_000, onWait: ({ reason }) => reasons.push(reason) });
    await expect.poll(() => reasons.at(-1)).toMatch('whose holder is suspended');
    holder.kill('SIGCONT');
    await granted;
  },
);

test('a holder that becomes busy is passed over, and one whose onEvict throws is reported', async () => {
  const pool = await poolOf({ probe: fakeProbe(24) });
  const onEvict = async (lease) => {
    await lease.setIdle(false);
    throw new Error('not now');
  };
  await (await pool.acquire({ vram: '12G', onEvict })).setIdle(true);
  const { asked } = await models(pool, ['b', 12]);
  await pool.acquire({ vram: '12G' });
  expect([asked, pool.warnings]).toMatchObject([
    ['b'],
    [{ code: 'EVICTION_FAILED', message: expect.stringContaining('not now') }],
  ]);
});

test('no second lease is asked while the memory of the first returns', async () => {
  const { pool } = await host('24G', { returnLagMs: 1000 });
  const asked = [];
  for (const label of ['a', 'b']) {
    const job = worker('12G');
    const child = await pool.spawn(
      { vram: '12G', onEvict: () => asked.push(label) && child.kill() },
      job.command[0],
      job.command.slice(1),
    );
    await job.started();
    await job.load();
    await child.lease.setIdle(true);
  }
  await pool.acquire({ vram: '12G' });
  expect(asked).toEqual(['a']);
});

test('across processes, with status and the metrics showing who is asked for whom', async () => {
  await host();
  const service = node(`require('vramkit').GpuPool.create().then(async (pool) => {
    const onEvict = (lease) => { console.log('asked'); process.stdin.on('end', lease.release); };
    await (await pool.acquire({ vram: '20G', label: 'model', onEvict })).setIdle(true);
    console.log('idle');
    process.stdin.resume();
  });`);
  await service.says('idle');
  const job = run(['--vram', '8G', '--label', 'train'], ['true']);
  await service.says('asked');
  expect(await metricsText()).toMatch(
    /lease_idle_bytes\{.*label="model".*\} 21474836480\n(.*\n)*.*lease_asked_to_leave\{.*for_label="train".*\} 1\n/,
  );
  expect((await vramkit(['status']).ended).stdout).toMatch(/model .* idle\n +asked to leave for "train", number 1/);
  service.stdin.end();
  expect(await job.ended).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('Asked to leave for it: "model"'),
  });
});

test('a request that tries once is not told that anyone was asked to leave', async () => {
  const { pool } = await host();
  const { asked } = await models(pool, ['model', 20]);
  const { message } = await pool.acquire({ vram: '8G', timeoutMs: 0 }).catch((error) => error);
  expect([message, asked]).toEqual([
    expect.stringContaining('If it waited, these would be asked to leave: "model"'),
    [],
  ]);
});

test.for([
  [{}, {}, 0],
  [{ placement: 'spread' }, {}, 1],
  [{ placement: 'spread' }, { placement: 'pack' }, 0],
  [{}, { placement: 'spread' }, 1],
])('a pool with %j places a request with %j on GPU %i', async ([options, request, index]) => {
  const pool = await poolOf({ probe: fakeProbe(16, 24), ...options });
  expect((await pool.acquire({ vram: '4G', ...request })).device.index).toBe(index);
});

describe('run --preemptible', () => {
  const SCRIPT = ['sh', '-c', "trap 'echo saved; exit 0' TERM; echo running; sleep 600 & wait"];

  test('steps aside for a higher priority only, and starts again ahead of those that came later', async () => {
    const { pool, waiters } = await host();
    const wrapper = run(['--vram', '20G', '--preemptible', '--label', 'batch'], SCRIPT);
    await wrapper.says('running');
    await waiting(pool, { vram: '20G', label: 'equal' });
    const urgent = await pool.acquire({ vram: '20G', priority: 1 });
    await waiters().toEqual(['batch', 'equal']);
    await urgent.release();
    await wrapper.says(/running\nsaved\nrunning\n/);
    wrapper.kill('SIGTERM');
    expect(await wrapper.ended).toMatchObject({ stdout: 'running\nsaved\nrunning\nsaved\n' });
    expect(wrapper.output.stderr.match(/higher priority/g)).toHaveLength(1);
  });

  test('the command is told first, with its workers still there, however long the grace', async () => {
    const { pool } = await host();
    const job = worker('1G');
    const script = `trap 'echo saving; read line; exit 0' TERM; ${quoted(job.command)} & echo running; wait`;
    const wrapper = run(['--vram', '20G', '--preemptible', '--grace', '60d'], ['sh', '-c', script]);
    await Promise.all([job.started(), wrapper.says('running')]);
    const urgent = pool.acquire({ vram: '20G', priority: 1 });
    await wrapper.says('saving');
    expect(await job.load()).toBe('loaded');
    wrapper.stdin.write('\n');
    await urgent;
    expect(job.events()).toEqual(['loaded', 'SIGTERM']);
  });

  test('a job that has taken a SIGHUP as a reload is still queued again', async () => {
    const { pool } = await host();
    const wrapper = run(
      ['--vram', '20G', '--preemptible'],
      ['sh', '-c', "trap 'sleep 2.5; echo reloaded' HUP; while :; do echo running; read line; done"],
    );
    await wrapper.says('running');
    wrapper.kill('SIGHUP');
    await wrapper.says('reloaded');
    await pool.acquire({ vram: '20G', priority: 1 });
    await wrapper.says('waiting');
  });

  test('one whose wrapper is dead is passed over long before its grace is up', async () => {
    const { pool } = await host();
    const [living, orphan] = [worker('1G'), worker('1G')];
    const flags = ['--vram', '12G', '--preemptible', '--grace', '1h'];
    run(flags, living.command);
    await living.started();
    const wrapper = run(flags, orphan.command);
    await orphan.started();
    wrapper.kill('SIGKILL');
    await pool.acquire({ vram: '12G', priority: 1 });
    expect([living.events(), orphan.events()]).toEqual([['SIGTERM'], []]);
  });

  test('a job that ignores SIGTERM is killed after --grace', async () => {
    const { pool } = await host();
    const job = worker('20G', { ignores: ['SIGTERM'] });
    const wrapper = run(['--vram', '20G', '--preemptible', '--grace', '1s'], ['sh', '-c', `${quoted(job.command)}; :`]);
    await job.started();
    await pool.acquire({ vram: '20G', priority: 1 });
    expect([job.isRunning(), job.events()]).toEqual([false, ['SIGTERM']]);
    await wrapper.says('waiting');
    wrapper.kill('SIGINT');
    expect(await once(wrapper, 'exit')).toEqual([130, null]);
  });

  test.for([[['--placement', 'tight'], 'one of pack, spread']])('%j is refused', async ([flags, words]) => {
    await host();
    expect(await run(flags, ['true']).ended).toMatchObject({ status: 125, stderr: expect.stringContaining(words) });
  });
});

test('while a victim leaves, others may have the memory that its waiter will not need, and no more', async () => {
  const pool = await poolOf({ probe: fakeProbe(24) });
  const { asked, leases } = await models(pool, ['slow', 16, { mute: true }]);
  const large = pool.acquire({ vram: '20G' });
  await expect.poll(() => asked).toEqual(['slow']);
  expect([await admits(pool, { vram: '5G' }), await admits(pool, { vram: '4G' })]).toEqual([false, true]);
  await leases.slow.release();
  await large;
});
