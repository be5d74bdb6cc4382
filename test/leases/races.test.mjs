// Requests that race, are aborted and time out, over two pools, with readings that arrive in any order.
import { getEventListeners } from 'node:events';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep, setImmediate as tick } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { GpuPool } from '../../dist/index.js';
import { fakeProbe, GiB } from './support/cards.mjs';
import { host } from './support/host.mjs';

const MAX_WORKERS = 3;
const WORKERS_PER_DEVICE = 4;
const ticks = async (count) => {
  for (let left = count; left > 0; left--) await (left % 2 ? tick() : null);
};

const request = fc.record({
  pool: fc.nat(1),
  size: fc.integer({ min: 1, max: 24 }),
  gpus: fc.constantFrom(1, 1, 2),
  after: fc.nat(12),
  holdMs: fc.nat(2),
  abortAfter: fc.option(fc.nat(12), { freq: 2 }),
  timeoutMs: fc.constantFrom(undefined, undefined, 0, 1, 4),
});

test.for(['process', 'host'])('with %s scope they pass no limit and leave nothing behind', async (scope) => {
  const { ledger } = await host();
  const outcomes = new Set();
  await fc.assert(
    fc.asyncProperty(
      fc.array(request, { minLength: 5, maxLength: 25 }),
      fc.infiniteStream(fc.nat(6)),
      async (requests, delays) => {
        const cards = fakeProbe(24, 24);
        const probe = {
          async snapshot() {
            const reading = { ...(await cards.snapshot()), simulated: true };
            await ticks(delays.next().value);
            return reading;
          },
        };
        const options = { probe, scope, maxWorkers: MAX_WORKERS, workersPerDevice: WORKERS_PER_DEVICE };
        const pools = [await GpuPool.create(options), await GpuPool.create(options)];
        const running = new Set();

        async function hold(job, lease) {
          const mine = { ...job, cards: lease.devices.map(({ index }) => index) };
          running.add(mine);
          expect([...running].filter(({ pool }) => pool === job.pool).length).toBeLessThanOrEqual(MAX_WORKERS);
          for (const index of mine.cards) {
            const sharing = [...running].filter(({ cards }) => cards.includes(index));
            expect(sharing.length).toBeLessThanOrEqual(WORKERS_PER_DEVICE);
            expect(sharing.reduce((total, { size }) => total + size, 0)).toBeLessThanOrEqual(24);
          }
          await sleep(job.holdMs);
          running.delete(mine);
          return 'served';
        }

        await Promise.all(
          requests.map(async (job) => {
            await ticks(job.after);
            const controller = new AbortController();
            const { signal } = controller;
            if (job.abortAfter !== null) ticks(job.abortAfter).then(() => controller.abort('aborted'));
            const outcome = await pools[job.pool]
              .use({ vram: job.size * GiB, gpus: job.gpus, timeoutMs: job.timeoutMs, signal }, (lease) =>
                hold(job, lease),
              )
              .catch((error) => error.code ?? error);
            expect([
              'served',
              job.abortAfter !== null && 'aborted',
              job.timeoutMs !== undefined && 'ACQUIRE_TIMEOUT',
            ]).toContain(outcome);
            expect(getEventListeners(signal, 'abort')).toEqual([]);
            outcomes.add(outcome);
          }),
        );
        expect(readdirSync(ledger).filter((name) => /\.(lease|queue|draft)$/.test(name))).toEqual([]);
        for (const pool of pools) expect(await pool.status()).toMatchObject({ leases: [], waiting: [] });
      },
    ),
    { seed: 3, numRuns: 150 },
  );
  expect(outcomes.size).toBe(3);
});
