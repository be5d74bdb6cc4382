// Admission and accounting against a model of a host, in which jobs arrive, allocate bit by bit and end.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { settleAccounts } from '../../dist/leases/accounting.js';
import { admit } from '../../dist/leases/admission.js';
import { newLease, newWaiter } from '../../dist/leases/claims.js';
import { unitsOf } from '../../dist/leases/units.js';
import { card, GiB, snapshotOf } from './support/cards.mjs';

const BACKFILL_MS = 5000;
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

class Host {
  nowMs = 0;
  waiters = [];
  jobs = [];
  served = new Set();
  refused = new Set();
  #arrivals = 0;

  /** `sight` is what the driver tells of processes: all, no sizes, or nothing. */
  constructor(sizes, sight) {
    this.sizes = sizes;
    this.sight = sight;
  }

  jobsOn(index) {
    return this.jobs.filter(({ cards }) => cards.includes(index));
  }

  units() {
    const cards = this.sizes.map((size, index) => {
      const jobs = this.jobsOn(index);
      const listed = jobs.map(({ pid, usedGiB }) => ({
        pid,
        name: null,
        usedBytes: this.sight === 'all' ? usedGiB * GiB : null,
      }));
      return card(index, size, {
        usedGiB: sum(jobs.map(({ usedGiB }) => usedGiB)),
        processes: this.sight === 'nothing' ? [] : listed,
      });
    });
    return unitsOf(snapshotOf(cards));
  }

  arrive({ size, workersPerDevice, ...request }) {
    const vram = size === undefined ? undefined : size * GiB;
    const waiter = newWaiter(
      'pool',
      { workersPerDevice, minFree: GiB, backfillMs: BACKFILL_MS },
      { vram, ...request },
      this.units(),
    );
    this.waiters.push({ ...waiter, id: `w${this.#arrivals++}`, sinceMs: this.nowMs });
    return this.waiters.at(-1);
  }

  allocate(pick, share) {
    const job = this.jobs[pick % this.jobs.length];
    if (job) job.usedGiB = Math.floor((job.lease.vramBytes / GiB) * share);
  }

  end(pick) {
    this.jobs.splice(pick % this.jobs.length, 1);
  }

  admit() {
    const units = this.units();
    const entries = { leases: this.jobs.map(({ lease }) => lease), waiters: this.waiters, returning: [] };
    const owners = new Map(
      this.jobs.map(({ pid, lease }) => [pid, { visible: true, attachedTo: [lease.id], holderPid: null, ours: false }]),
    );
    const view = { nowMs: this.nowMs, pid: 1, pidNamespace: this.waiters[0]?.pidNamespace, owners, settleMs: 0 };
    const accounts = settleAccounts(units, entries, view);
    const { granted, waiting, refused } = admit(units, accounts, entries, this.nowMs);
    expect(granted.length + waiting.length + refused.length).toBe(this.waiters.length);
    for (const { waiter, units: taken } of granted) {
      const cards = taken.map(({ device }) => device.index);
      expect(new Set(cards).size).toBe(waiter.gpus);
      const lease = { ...newLease(waiter, taken, accounts, true), sinceMs: this.nowMs };
      this.jobs.push({ lease, cards, usedGiB: 0, pid: 100 + this.served.size });
      this.served.add(waiter.id);
    }
    for (const { waiter } of refused) this.refused.add(waiter.id);
    this.waiters = waiting.map(({ waiter }) => waiter);

    this.sizes.forEach((size, index) => {
      const leases = this.jobsOn(index).map(({ lease }) => lease);
      expect(sum(leases.map(({ vramBytes }) => vramBytes))).toBeLessThanOrEqual(size * GiB);
      for (const { workersPerDevice } of leases)
        expect(leases.length).toBeLessThanOrEqual(workersPerDevice ?? Infinity);
    });
  }

  canEverHold({ vramBytes, gpus }) {
    return this.sizes.filter((size) => size * GiB >= vramBytes).length >= gpus;
  }
}

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 4 });
const sizes = fc.array(fc.constantFrom(8, 16, 24, 48), { minLength: 1, maxLength: 4 });
const sight = fc.constantFrom('all', 'no sizes', 'nothing');
const request = fc.record({
  size: maybe(fc.integer({ min: 1, max: 30 })),
  gpus: fc.constantFrom(1, 1, 1, 2, 3),
  priority: fc.integer({ min: -1, max: 1 }),
  workersPerDevice: fc.constantFrom(undefined, undefined, 2, 3),
});
const steps = fc.array(
  fc.oneof(
    { weight: 3, arbitrary: fc.tuple(fc.constant('arrive'), request) },
    { weight: 3, arbitrary: fc.tuple(fc.constant('allocate'), fc.nat(), fc.constantFrom(0, 0.5, 1, 1)) },
    { weight: 2, arbitrary: fc.tuple(fc.constant('end'), fc.nat()) },
  ),
  { minLength: 10, maxLength: 80, size: 'max' },
);

function play(host, script) {
  const asked = [];
  for (const [action, ...args] of script) {
    const waiter = host[action](...args);
    if (waiter) asked.push(waiter);
    host.nowMs += 500;
    host.admit();
  }
  return asked;
}

test('no card is overcommitted, and all that can fit is served in the end', () => {
  fc.assert(
    fc.property(sizes, sight, steps, (cards, seen, script) => {
      const host = new Host(cards, seen);
      const asked = play(host, script);
      while (host.jobs.length > 0) play(host, [['end', 0]]);
      for (const waiter of asked) {
        expect([host.served.has(waiter.id), host.refused.has(waiter.id)]).toEqual([
          host.canEverHold(waiter),
          !host.canEverHold(waiter),
        ]);
      }
    }),
    { seed: 1, numRuns: 400 },
  );
});

test('a stream of small jobs that never ends starves nobody', () => {
  const small = ['arrive', { size: 2, gpus: 1, priority: 0 }];
  fc.assert(
    fc.property(sizes, sight, request, (cards, seen, large) => {
      const host = new Host(cards, seen);
      play(host, Array(sum(cards) / 2).fill(small));
      const [waiter] = play(host, [['arrive', { ...large, priority: 0 }]]);
      // The oldest job ends in each round. Those that pass during the backfill time are the last to be waited for.
      const rounds = sum(cards) / 2 + BACKFILL_MS / 500;
      for (let round = 0; round < rounds; round++) play(host, [small, ['allocate', round, 1], ['end', 0]]);
      expect(host.served.has(waiter.id)).toBe(host.canEverHold(waiter));
    }),
    { seed: 2, numRuns: 50 },
  );
});
