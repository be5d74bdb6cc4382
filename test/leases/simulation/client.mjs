// vramkit in one process of the simulated host. All that it decides, it decides with the product's own code.
import { GiB } from '../support/cards.mjs';

export const BACKFILL_MS = 2000;

class ReadFailure extends Error {}

export class Client {
  /** By id. */
  requests = new Map();
  #caches = new Map();

  constructor(world, process) {
    const { machine, ledger } = world;
    this.world = world;
    this.process = process;
    this.host = {
      forecasts: new world.core.Forecasts(),
      observer: {
        pid: process.pid,
        pidNamespace: process.namespace,
        clock: machine.clock,
        processTable: () => machine.processTable(process),
        settleMs: 0,
        hasWindowsDriver: false,
      },
      // The host's one ledger, as this process has it open.
      ledger: {
        identity: this,
        read: () => this.#read(() => ledger.read()),
        own() {
          const { leases, waiters } = ledger.read();
          return {
            leases: leases.filter(({ pid }) => pid === process.pid),
            waiters: waiters.filter(({ pid }) => pid === process.pid),
          };
        },
        lease: (id) => ledger.lease(id),
        putLease: (lease) => ledger.putLease(lease),
        removeLease: (id) => ledger.removeLease(id),
        addLeftover: (leftover) => ledger.addLeftover(leftover),
        announce() {},
        setCache: (memoryId, cache) => {
          this.#caches.set(memoryId, cache);
          ledger.setCache(`${process.pid} ${memoryId}`, cache);
        },
      },
    };
    world.clients.add(this);
  }

  /** Returns the request. Once it has been granted it has `lease` and `cards`. */
  ask({ size, takenBy, within, eviction = null, ...rest }) {
    const { core, machine, ledger, devices } = this.world;
    const origin = {
      poolId: `pool${this.process.pid}`,
      takenBy,
      parentId: this.process.leaseId,
      outerIds: [],
      enclosingIds: within && takenBy === 'use' ? [within.lease.id] : [],
      eviction,
      callerPids: [this.process.pid],
    };
    const request = { vram: size && size * GiB, ...rest };
    const made = core.newWaiter(request, devices, origin, { backfillMs: BACKFILL_MS }, this.host.observer);
    const waiter = { ...made, id: `r${this.world.requestCount++}` };
    machine.note(
      `pid ${this.process.pid} (${this.process.namespace}) asks ${waiter.id}: ${takenBy} ${size} ${JSON.stringify(rest)} under ${origin.parentId}`,
    );
    ledger.putWaiter(waiter);
    this.requests.set(waiter.id, { waiter, size, client: this });
    return this.requests.get(waiter.id);
  }

  /** Asks for a larger lease. The request has `lease` once that has been granted. */
  grow(request, size) {
    const { core, machine, ledger } = this.world;
    const made = core.growthWaiter(request.waiter, ledger.lease(request.lease.id), size * GiB, {}, machine.clock());
    const waiter = { ...made, id: `r${this.world.requestCount++}` };
    machine.note(`${request.lease.id} asks ${waiter.id}: to grow to ${size}`);
    ledger.putWaiter(waiter);
    this.requests.set(waiter.id, { waiter, size, client: this });
    return this.requests.get(waiter.id);
  }

  isAskedToLeave({ lease }) {
    const { core, ledger } = this.world;
    return core.askerOf(ledger.lease(lease.id), ledger.read().waiters) !== undefined;
  }

  /** One round of admission. */
  async look() {
    const { core, machine, ledger } = this.world;
    const withdraw = (id) => {
      ledger.removeWaiter(id);
      const request = this.requests.get(id);
      this.requests.delete(id);
      return request;
    };
    try {
      const { decisions, state, missed } = await core.playRound({
        ...this.host,
        mayGrant: true,
        snapshot: async (again) =>
          this.#read(() => machine.snapshot(this.process, again ? undefined : this.world.tear)),
        isOurs: ({ id }) => this.requests.has(id),
        onState: (state) => this.#learn(state),
        grant: (waiter, lease, devices, state) => {
          const cards = devices.map(({ device }) => device.index);
          machine.note(
            `${lease.id} is granted on ${cards}: ${JSON.stringify(lease.holdings.map(({ unexplainedBytes, outsideBytes }) => [unexplainedBytes / GiB, outsideBytes / GiB]))}`,
          );
          Object.assign(withdraw(waiter.id), { lease, cards, sampled: core.needsSampling(lease, state) });
        },
      });
      for (const { waiter } of decisions.refused) if (this.requests.has(waiter.id)) withdraw(waiter.id).refused = true;
      if (missed) throw new Error('a grant was taken back, though nobody else was at work');
      const { changed } = core.updateAsks(decisions.waiting, ({ id }) => this.requests.has(id), state);
      for (const waiter of changed) ledger.putWaiter(waiter);
      this.decisions = decisions;
    } catch (error) {
      if (!(error instanceof ReadFailure)) throw error;
    }
  }

  /** A reading that is for no request. */
  sample() {
    const { core, machine, ledger } = this.world;
    const state = core.hostState(ledger.read(), machine.snapshot(this.process), this.host.observer);
    this.#learn(state);
    return state;
  }

  amend(request, change) {
    const { ledger } = this.world;
    ledger.putLease({ ...ledger.lease(request.lease.id), ...change(ledger.lease(request.lease.id)) });
  }

  /** `daemons` are the job's processes that go on. */
  release(request, daemons = []) {
    const { core, machine, ledger } = this.world;
    const lease = ledger.lease(request.lease.id);
    machine.note(`${lease.id} is released`);
    const pids = daemons.map(({ pid }) => pid);
    core.endLease(
      this.host,
      lease,
      pids.map((pid) => ({ pid, startTicks: pid })),
    );
    if (pids.length === 0) return;
    for (const left of core.abandonedBy(lease, pids, machine.clock(), this.sample().accounts)) ledger.addLeftover(left);
  }

  /** The process ends or is killed. The next reader clears up what it had. */
  die(held = []) {
    const { core, machine, ledger } = this.world;
    machine.note(`pid ${this.process.pid} ends`);
    machine.kill(this.process);
    this.world.clients.delete(this);
    for (const id of this.requests.keys()) ledger.removeWaiter(id);
    this.requests.clear();
    const caches = [...this.#caches.values()].filter(Boolean);
    const left = [
      ...core.leftByDead(undefined, caches, machine.clock(), true),
      ...held.flatMap(({ lease }) => core.leftByDead(ledger.lease(lease.id), [], machine.clock(), true)),
    ];
    for (const leftover of left) ledger.addLeftover(leftover);
    for (const { lease } of held) ledger.removeLease(lease.id);
    for (const memoryId of this.#caches.keys()) this.host.ledger.setCache(memoryId, undefined);
  }

  #learn(state) {
    // Nothing overtakes a reading here, so the look at the ledger that checks for it rolls no dice.
    const host = { ...this.host, ledger: { ...this.host.ledger, read: () => this.world.ledger.read() } };
    this.world.core.ProcessCache.of(host).learn(host, state);
  }

  #read(read) {
    if (this.world.roll.chance(this.world.failureRate)) throw new ReadFailure();
    return read();
  }
}
