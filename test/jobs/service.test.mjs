// What a service needs of its pool: shedding load, shutting down, events, warnings and metrics.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Registry } from 'prom-client';
import { describe, expect, test, vi } from 'vitest';
import { metricsText, registerPoolMetrics } from '../../dist/metrics/index.js';
import { ModelCache } from '../../dist/models/index.js';
import { fakeProbe, GiB, poolOf, waiting } from '../leases/support/cards.mjs';
import { client, host } from '../leases/support/host.mjs';
import { run, worker } from '../leases/support/jobs.mjs';
import { start } from '../support/children.mjs';

const EVENTS = ['wait', 'grant', 'refuse', 'release'];

function recorded(pool, note = (event) => event) {
  const heard = [];
  for (const name of EVENTS) pool.on(name, (event) => heard.push([name, note(event)]));
  return heard;
}

describe('maxWaiting', () => {
  test.for([0, 1, 5])(
    'of %i lets exactly that many wait beside those that fit, however they race',
    async (maxWaiting) => {
      const { pool } = await host('24G', undefined, { maxWaiting });
      const heard = recorded(pool, ({ code }) => code);
      const count = (name) => heard.filter(([each]) => each === name).length;
      for (let asked = 0; asked < 60; asked++) {
        pool.acquire({ vram: '8G' }).catch(() => {});
        if (asked % 7 === 0) await new Promise(setImmediate);
      }
      await expect.poll(() => heard.length).toBe(60);
      expect(EVENTS.map(count)).toEqual([maxWaiting, 3, 57 - maxWaiting, 0]);
      expect(heard.filter(([name, code]) => name === 'refuse' && code !== 'QUEUE_FULL')).toEqual([]);
      expect((await pool.status()).waiting).toHaveLength(maxWaiting);
    },
  );

  test("counts no other process's waiters, grants what fits now, and gives a freed place to the next", async () => {
    const { pool } = await host('24G', undefined, { maxWaiting: 1 });
    await pool.acquire({ vram: '16G' });
    await client({ vram: '16G' }).says('waiting');
    const cancel = new AbortController();
    const { granted } = await waiting(pool, { vram: '16G', signal: cancel.signal });
    await expect(pool.acquire({ vram: '16G', priority: 9 })).rejects.toThrow('maxWaiting');
    expect((await pool.acquire({ vram: '4G' })).vramBytes).toBe(4 * GiB);
    cancel.abort();
    await granted.catch(() => {});
    await waiting(pool, { vram: '16G' });
  });
});

describe('pool.drain', () => {
  test('refuses waiting and new requests, and lets running work end', async () => {
    const { pool } = await host();
    const job = worker('1G');
    const ran = pool.run({ vram: '8G' }, job.command[0], job.command.slice(1));
    const [lease] = await Promise.all([pool.acquire({ vram: '8G' }), job.started()]);
    const { granted } = await waiting(pool, { vram: '16G' });
    const onDrained = vi.fn();
    const drained = pool.drain().then(onDrained);
    await expect(granted).rejects.toMatchObject({ code: 'POOL_CLOSED' });
    await expect(pool.run({ vram: '1G' }, 'true')).rejects.toMatchObject({ code: 'POOL_CLOSED' });
    job.end();
    expect([(await ran).status, job.events()]).toEqual([0, []]);
    expect((await lease.spawn('true')).pid).toBeGreaterThan(0);
    expect(onDrained).not.toHaveBeenCalled();
    await lease.release();
    await drained;
  });

  test('at its time-out, stops the programs that it started and no other, and leaves no lease of theirs', async () => {
    const { pool, leases } = await host();
    const [ran, spawned, piped, attached] = [1, 2, 3, 4].map(() => worker('1G', { ignores: ['SIGTERM'] }));
    const line = ({ command }) => [command[0], command.slice(1)];
    const request = { vram: '2G', graceMs: 100 };
    const call = pool.run(request, ...line(ran)).catch((error) => error);
    await pool.spawn(request, ...line(spawned));
    await (await pool.acquire(request)).spawn(...line(piped));
    start(...line(attached));
    await (await pool.acquire({ ...request, label: 'attached' })).attach(await attached.started());
    await Promise.all([ran, spawned, piped].map((job) => job.started()));
    await pool.drain({ timeoutMs: 50 });
    expect([ran, spawned, piped, attached].map((job) => job.isRunning())).toEqual([false, false, false, true]);
    expect(await call).toMatchObject({ code: 'JOB_FAILED', message: expect.stringContaining('was stopped') });
    await leases().toEqual(['attached']);
  });

  test("refuses new calls to a loaded model, and lets a pinned one's running call end", async () => {
    const { pool, leases } = await host();
    const unload = vi.fn();
    const cache = new ModelCache({ pool }).define('model', { vram: '1G', pinned: true, load: () => ({}), unload });
    let drained;
    await cache.use('model', async () => {
      drained = pool.drain();
      await expect(cache.use('model', () => {})).rejects.toMatchObject({ code: 'POOL_CLOSED' });
      await new Promise((resolve) => setTimeout(resolve, 100));
      expect([(await pool.status()).leases.length, unload.mock.calls]).toEqual([1, []]);
    });
    await drained;
    expect(unload).toHaveBeenCalledOnce();
    await leases().toEqual([]);
  });

  test('does not wait for resident or idle leases, and stops a resident program last', async () => {
    const { pool } = await host();
    await (await pool.acquire({ vram: '1G' })).setIdle(true);
    const server = await pool.spawn({ vram: '1G', resident: true }, 'sleep', ['600']);
    await pool.drain();
    expect([server.signalCode, (await pool.status()).leases]).toEqual(['SIGTERM', []]);
  });
});

describe('events', () => {
  test('each request has wait at most once, and then refuse, or grant and release', async () => {
    const { pool } = await host();
    const heard = recorded(pool);
    const first = await pool.acquire({ vram: '20G', label: 'first' });
    await pool.acquire({ vram: '20G', label: 'late', timeoutMs: 300 }).catch(() => {});
    const second = pool.run({ vram: '20G', label: 'second' }, 'false').catch(() => {});
    await expect.poll(() => heard).toHaveLength(4);
    await pool.use({ vram: '1G', label: 'small' }, () => {});
    await first.release();
    await second;
    await pool.run({ label: 'typo' }, 'no-such-program').catch(() => {});
    await pool.acquire({ vram: '99G', label: 'huge' }).catch(() => {});
    await pool.acquire({ label: 'gone', signal: AbortSignal.abort('why') }).catch(() => {});
    expect(heard).toMatchObject([
      ['grant', { label: 'first', vramBytes: 20 * GiB, leaseId: first.id, devices: [{ index: 0 }] }],
      ['wait', { label: 'late', position: 1, code: 'no-room' }],
      ['refuse', { label: 'late', code: 'ACQUIRE_TIMEOUT', waitedMs: expect.toSatisfy((ms) => ms >= 290) }],
      ['wait', { label: 'second' }],
      ['grant', { label: 'small' }],
      ['release', { label: 'small', outcome: 'succeeded' }],
      ['release', { label: 'first', outcome: 'released', ranMs: expect.toSatisfy((ms) => ms >= 290) }],
      ['grant', { label: 'second' }],
      ['release', { label: 'second', outcome: 'failed' }],
      ['refuse', { label: 'typo', code: 'SPAWN_FAILED' }],
      ['refuse', { label: 'huge', code: 'NEVER_FITS' }],
      ['refuse', { label: 'gone', code: null, error: 'why' }],
    ]);
  });

  test("callbacks and listeners run in their own request's context", async () => {
    const store = new AsyncLocalStorage();
    const seen = [];
    const note = (what, label) => seen.push([what, label, store.getStore()]);
    const pool = await poolOf({ probe: fakeProbe(24) });
    for (const name of EVENTS) pool.on(name, ({ label }) => note(name, label));
    const onEvict = (lease) => note('onEvict', 'holder') && lease.release();
    const holder = await store.run('holder', () => pool.acquire({ vram: '20G', label: 'holder', onEvict }));
    const ask = (label, timeoutMs) =>
      store.run(label, () =>
        pool.use({ vram: '20G', label, timeoutMs, onWait: () => note('onWait', label) }, () => {}),
      );
    const asked = [ask('a'), ask('b')];
    await ask('c', 50).catch(() => {});
    await holder.setIdle(true);
    await Promise.all(asked);
    expect(new Set(seen.map(([what]) => what))).toEqual(new Set([...EVENTS, 'onWait', 'onEvict']));
    expect(seen.filter(([, label, context]) => label !== context)).toEqual([]);
  });

  test('an onWait that rejects fails its request, as one that throws does', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    await pool.acquire();
    await expect(pool.acquire({ onWait: async () => Promise.reject(new Error('no log')) })).rejects.toThrow('no log');
    expect((await pool.status()).waiting).toEqual([]);
  });

  test('a listener that throws or rejects is a warning, and harms neither the request nor other listeners', async () => {
    const pool = await poolOf({ probe: fakeProbe(24) });
    pool.on('grant', () => expect.unreachable('thrown')).on('release', async () => expect.unreachable('rejected'));
    const heard = recorded(pool);
    expect(await pool.use({}, () => 'done')).toBe('done');
    await expect.poll(() => pool.warnings.map(({ code }) => code)).toEqual(['LISTENER_FAILED', 'LISTENER_FAILED']);
    expect(heard.map(([name]) => name)).toEqual(['grant', 'release']);
  });

  test('onWait tells a full card from one that is kept for an earlier request', async () => {
    const pool = await poolOf({ probe: fakeProbe(24), backfillMs: 0 });
    await pool.acquire({ vram: '12G' });
    const standings = [];
    for (const vram of ['20G', '4G', '16G']) standings.push((await waiting(pool, { vram })).heard[0]);
    expect(standings.map(({ code }) => code)).toEqual(['no-room', 'kept', 'no-room']);
  });
});

describe('a warning about a job', () => {
  const GREEDY = ['-e', "require('vramkit/testing').allocate('2G'); process.stdin.resume()"];

  test("comes once for each job, in its request's context, names it, and speaks of options", async () => {
    const store = new AsyncLocalStorage();
    const heard = [];
    const onWarning = ({ code, message }) => heard.push({ code, message, context: store.getStore() });
    const { pool } = await host('24G', undefined, { onWarning });
    for (const count of [1, 2]) {
      const child = await store.run(count, () => pool.spawn({ vram: '1G', label: 'speech' }, process.execPath, GREEDY));
      await expect.poll(() => heard).toHaveLength(count);
      child.stdin.end();
      await child.lease.ended;
    }
    const message = expect.stringMatching(/^"speech" .*raise its size \(vram\)/);
    expect(heard).toEqual([1, 2].map((context) => ({ code: 'LEASE_OUTGROWN', message, context })));
  });

  test('speaks of flags on the command line', async () => {
    await host();
    await run(['--vram', '1G'], [process.execPath, ...GREEDY]).says(
      /vramkit: the job outgrew.*raise its size \(--vram\)/,
    );
  });
});

describe('metrics', () => {
  test("two pools' waits, runs and outcomes go into the user's registry, by label", async () => {
    const registry = new Registry();
    const pools = await Promise.all([1, 2].map(() => poolOf({ probe: fakeProbe(24) })));
    for (const pool of pools) {
      for (const _ of ['once', 'again']) registerPoolMetrics(pool, registry);
      await pool.use({ label: 'a"\n' }, () => pool.acquire({ label: 'b', timeoutMs: 20 })).catch(() => {});
    }
    const page = await registry.metrics();
    for (const line of [
      'vramkit_pool_requests_total{label="b",outcome="acquire-timeout"} 2',
      'vramkit_pool_requests_total{label="a\\"\ufffd",outcome="failed"} 2',
      'vramkit_pool_wait_seconds_count{label="a\\"\ufffd",outcome="granted"} 2',
      'vramkit_pool_wait_seconds_bucket{le="0.01",label="b",outcome="acquire-timeout"} 0',
      'vramkit_pool_run_seconds_count{label="a\\"\ufffd",outcome="failed"} 2',
    ])
      expect(page).toContain(`${line}\n`);
  });

  test('labels past the hundredth are counted together', async () => {
    const [registry, pool] = [new Registry(), await poolOf({ probe: fakeProbe(24) })];
    registerPoolMetrics(pool, registry);
    for (let number = 0; number < 103; number++) await pool.use({ vram: '1G', label: `request ${number}` }, () => {});
    expect(await registry.metrics()).toContain('vramkit_pool_requests_total{label="other",outcome="succeeded"} 3\n');
  });

  test('metricsText reads a probe, with the leases of the pools that have it', async () => {
    const probe = fakeProbe(24);
    await (await poolOf({ probe })).acquire({ vram: '5G' });
    expect(await metricsText({ probe })).toMatch(new RegExp(`^vramkit_gpu_reservation_bytes\\{.*\\} ${5 * GiB}$`, 'm'));
  });
});
