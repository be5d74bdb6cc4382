import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ROOT } from '../support/children.mjs';
import { hostWithHistory, jobArgs } from './support/host.mjs';
import { GiB, MiB } from './support/records.mjs';

const AUTO = { vram: 'auto', key: 'train' };

/** Resolves once the job holds `size`, and that has been measured. */
async function started(pool, request, size = '1G', more = '') {
  const child = await pool.spawn(request, process.execPath, jobArgs(size, more), { cwd: ROOT });
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  await child.lease.usage();
  return child;
}

function finish({ stdin, lease }, status = 0) {
  stdin.write(`${status}\n`);
  return lease.ended;
}

test('a job leaves a record, with neither its arguments nor its environment', async () => {
  const { pool, records, path } = await hostWithHistory();
  vi.stubEnv('TOKEN', 'hunter2');
  await finish(await started(pool, { vram: '4G', label: 'mine' }, '3G', '"hunter2"'), 7);
  expect(records()).toEqual([
    {
      version: 1,
      key: expect.stringMatching(/^[\da-f]{16}$/),
      label: 'mine',
      endedAtMs: expect.closeTo(Date.now(), -5),
      simulated: true,
      cards: [pool.devices[0].uuid],
      vramBytes: 4 * GiB,
      limited: false,
      peakBytes: 3 * GiB,
      peakSource: 'exact',
      wantedBytes: null,
      waitedMs: expect.any(Number),
      ranMs: expect.toSatisfy((ms) => ms > 0),
      status: 7,
      outcome: 'failed',
      attempts: 1,
    },
  ]);
  expect(readFileSync(path, 'utf8')).not.toMatch(/hunter2|allocate/);
});

test('a lease that was resized is recorded at its last size', async () => {
  const { pool, records } = await hostWithHistory();
  const child = await started(pool, { vram: '4G' });
  await child.lease.resize('2G');
  await finish(child);
  expect(records()).toMatchObject([{ vramBytes: 2 * GiB }]);
});

test('without a key, a job is known by its command, arguments and folder', async () => {
  const { pool, records } = await hostWithHistory();
  const jobs = [[['-v']], [['-v'], '.'], [['-v'], 'lib'], [['-v', 'a b']], [['-v', 'a', 'b']]];
  for (const [args, cwd] of jobs) await (await pool.spawn({}, process.execPath, args, { cwd })).lease.ended;
  const keys = records().map(({ key }) => key);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2, 3, 4]);
});

test('a cold sweep runs one job alone, and the rest then pack in their order', async () => {
  const { pool, leases, waiters } = await hostWithHistory('24G', undefined, { workersPerDevice: 8 });
  const first = await started(pool, AUTO, '10G');
  const rest = ['a', 'b', 'c'].map((label) => started(pool, { ...AUTO, label }));
  await waiters().toEqual(['a', 'b', 'c']);
  const before = (await pool.status()).waiting[2];
  await finish(first);
  const [a] = await Promise.all(rest.slice(0, 2));
  await leases().toEqual(['a', 'b']);
  expect(a.lease.vramBytes).toBe(11 * GiB);
  expect((await pool.status()).waiting).toMatchObject([
    { id: before.id, sinceMs: before.sinceMs, vramBytes: 11 * GiB },
  ]);
  await finish(a);
  await rest[2];
});

test('a waiter takes a size that turns up while no lease ends', async () => {
  const { pool, waiters, remember } = await hostWithHistory('24G', undefined, { pollIntervalMs: 3_600_000 });
  await pool.acquire({ vram: '4G' });
  const job = started(pool, { ...AUTO, label: 'cold' });
  await waiters().toEqual(['cold']);
  remember({});
  expect((await job).lease.vramBytes).toBe(5.5 * GiB);
});

test.for([
  ['a card that is nearly filled', '24G', {}, 0, 23, 24],
  ["the pool's margin", '24G', { margin: '512M' }, 0, 23, 23.5],
  ['an outsider, who may never go', '24G', {}, 0.5, 23, 23.5],
  ['a peak from a larger card', '24G', {}, 0.5, 60, 23.5],
  ['the larger of two cards', '8G,24G', {}, 0, 20, 22],
])('the size is no more than can be given: %s', async ([, cards, options, outsiderGiB, peakGiB, expectedGiB]) => {
  const { pool, gpus, remember } = await hostWithHistory(cards, undefined, options);
  if (outsiderGiB) gpus.allocate(outsiderGiB * GiB);
  remember({ peakBytes: peakGiB * GiB });
  expect((await started(pool, { ...AUTO, timeoutMs: 0 })).lease.vramBytes).toBe(expectedGiB * GiB);
});

test('a size is not cut below the peak for an outsider: the job waits', async () => {
  const { pool, gpus, remember, waiters } = await hostWithHistory();
  const outsider = gpus.allocate('16G');
  remember({ peakBytes: 10 * GiB });
  const job = started(pool, { ...AUTO, label: 'large' });
  await waiters().toEqual(['large']);
  outsider.free();
  expect((await job).lease.vramBytes).toBe(11 * GiB);
});

test('under a lease, it is no more than that lease', async () => {
  const { pool, remember } = await hostWithHistory();
  vi.stubEnv('VRAMKIT_LEASE', (await pool.acquire({ vram: '5200M' })).id);
  remember({});
  expect((await started(pool, AUTO)).lease.vramBytes).toBe(5200 * MiB);
});

test('runs on real cards and on simulated ones teach each other nothing', async () => {
  const { pool, remember } = await hostWithHistory();
  remember({ simulated: false });
  expect((await started(pool, AUTO)).lease.vramBytes).toBe(0);
});

test('a job that is told to stop has not succeeded, though it exits with 0', async () => {
  const { pool, records } = await hostWithHistory();
  const polite = await started(pool, AUTO, '1G', `process.on('SIGTERM', () => process.exit(0))`);
  polite.kill();
  await polite.lease.ended;
  await (await started(pool, AUTO)).lease.release();
  expect(records()).toMatchObject([
    { outcome: 'interrupted', status: 0 },
    { outcome: 'interrupted', status: null, vramBytes: 0 },
  ]);
});

test('a history that cannot be used is a warning, and the job runs', async () => {
  const { pool } = await hostWithHistory();
  vi.stubEnv('VRAMKIT_HISTORY', join(ROOT, 'package.json', 'history'));
  expect(await finish(await started(pool, AUTO))).toMatchObject({ peakBytes: GiB });
  await expect
    .poll(() => pool.warnings.at(-1))
    .toEqual({ code: 'HISTORY_UNAVAILABLE', message: expect.stringContaining('cannot be written') });
});

test('only spawn takes auto or a key', async () => {
  const { pool } = await hostWithHistory();
  await expect(pool.acquire({ vram: 'auto' })).rejects.toThrow("request.vram: 'auto' is for pool.spawn");
  await expect(pool.use({ key: 'a' }, () => {})).rejects.toThrow('request.key is for pool.spawn');
  await expect(pool.spawn({ key: '' }, 'true')).rejects.toThrow('request.key: expected text');
});
