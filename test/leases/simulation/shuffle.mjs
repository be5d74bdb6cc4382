// A few processes on one card do all that a holder may do, in any order. After each step, no reader may offer more than
// the memory that is free and promised to nobody. That shows a wrong sum at once, long before a job would run out.
import { GiB } from '../support/cards.mjs';
import { Client } from './client.mjs';
import { newWorld } from './history.mjs';
import { dice, Fault, Machine, sum } from './machine.mjs';

/** The card is so large that two random amounts are almost never equal within the noise, which the sum cannot survive. */
const CARD_GIB = 2 ** 20;
const STEPS = 60;

/** One process, with at most one lease at a time. A job's lease is for a child, and a service's for its own work. */
class Holder {
  /** What the worker has allocated under its present lease. Anything more that it has is kept from earlier leases. */
  usedGiB = 0;
  #usedBeforeGrowth = 0;

  constructor(world) {
    this.world = world;
    // The driver lists a process late only while it creates its context. A service did that long ago, and a job that
    // marks its lease has done so too.
    this.client = new Client(world, world.machine.start({ listedAtMs: 0 }));
    this.isJob = world.roll.chance(0.3);
    this.worker = this.client.process;
  }

  get lease() {
    return this.request && this.world.ledger.lease(this.request.lease.id);
  }

  /** What it may still allocate. */
  get promisedGiB() {
    const { state, bytes } = this.lease?.reservation ?? {};
    return state === 'granted' ? Math.max(0, bytes / GiB - this.usedGiB) : 0;
  }

  async step() {
    const { roll, machine } = this.world;
    const { client, request, lease } = this;
    if (!lease) return roll.chance(0.5) ? this.#acquire() : this.#freeKept();
    const actions = [
      () => this.#use(this.usedGiB + roll.int(0, Math.floor(this.promisedGiB))),
      () => this.#use(this.usedGiB + Math.floor(this.promisedGiB)),
      () => this.#use(roll.pick([0, Math.min(this.usedGiB, this.#usedBeforeGrowth)])),
      () => this.#freeKept(),
      () => this.worker.listedAtMs <= machine.clockMs && client.markAllocated(request),
      () => this.#grow(lease.reservation.bytes / GiB + this.#anySize()),
      () => lease.reservation.state === 'granted' && client.shrink(request, this.growth ?? { levels: [] }, false),
      () => this.#release(),
      () => this.#release(),
    ];
    await roll.pick(actions)();
  }

  #anySize() {
    return this.world.roll.int(1, CARD_GIB / 3);
  }

  #use(size) {
    this.world.machine.use(this.worker, 0, this.worker.used[0] + size - this.usedGiB);
    this.usedGiB = size;
  }

  #freeKept() {
    this.world.machine.use(this.worker, 0, this.usedGiB);
  }

  async #granted(request) {
    await this.client.look();
    if (!request.lease) this.client.withdraw(request.waiter.id);
    return request.lease ? request : undefined;
  }

  async #acquire() {
    const { client, isJob } = this;
    this.request = await this.#granted(client.ask({ size: this.#anySize(), takenBy: isJob ? 'spawn' : 'acquire' }));
    this.growth = undefined;
    if (!this.request || !isJob) return;
    this.worker = this.world.machine.start({ parent: client.process, leaseId: this.lease.id });
    client.amend(this.request, () => ({ attached: [{ pid: this.worker.pid, startTicks: this.worker.pid }] }));
  }

  async #grow(size) {
    const isFirst = this.lease.reservation.bytes === this.request.size * GiB;
    const growth = await this.#granted(this.client.grow(this.request, size));
    if (growth && isFirst) [this.growth, this.#usedBeforeGrowth] = [growth, this.usedGiB];
  }

  #release() {
    const { roll, machine } = this.world;
    const habit = this.isJob ? 'exits' : roll.pick(['keeps', 'keeps', 'frees', 'says freed']);
    if (habit === 'exits') machine.kill(this.worker);
    else if (habit !== 'keeps') this.#use(0);
    this.client.release(this.request, { freed: habit === 'says freed' });
    [this.request, this.usedGiB, this.worker] = [undefined, 0, this.client.process];
  }
}

/** Rejects with a `Fault` that tells the history. Resolves with the number of requests that were granted. */
export async function playShuffle(seed) {
  const roll = dice(seed);
  const machine = Object.assign(new Machine(roll), {
    cards: [{ size: CARD_GIB, mode: 'default' }],
    processes: new Map(),
  });
  const world = newWorld(machine);
  const holders = Array.from({ length: 4 }, () => new Holder(world));
  try {
    for (let step = 0; step < STEPS; step++) {
      await roll.pick(holders).step();
      const pauseMs = roll.pick([1, 1, 500, 4000]);
      machine.pass(pauseMs);
      // A holder reads the card at least once a second, and writes a report when two readings agree.
      for (const { client, lease } of pauseMs > 2000 ? [...holders, ...holders] : []) if (lease) client.sample();
      const reader = roll.pick(holders).client;
      const [{ freeBytes, heldBackBytes }] = reader.sample().accounts.values();
      const excessGiB =
        (freeBytes - heldBackBytes) / GiB - machine.freeOn(0) + sum(holders, (each) => each.promisedGiB);
      if (excessGiB > 0) throw new Fault(`pid ${reader.process.pid} offers ${excessGiB} GiB that is promised`);
    }
  } catch (error) {
    throw Object.assign(error, { message: [`seed ${seed}: ${error.message}`, ...machine.log].join('\n') });
  }
  return machine.log.filter((line) => line.includes('is granted')).length;
}
