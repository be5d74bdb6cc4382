// vramkit in one process of the simulated host. All that it decides, it decides with the product's own code.
import { GiB } from '../support/cards.mjs';
import * as core from './core.mjs';

export const BACKFILL_MS = 2000;

export class ReadFailure extends Error {}

function tolerating(act) {
  try {
    act();
  } catch (error) {
    if (!(error instanceof ReadFailure)) throw error;
  }
}

export class Client {
  /** By id. */
  requests = new Map();
  /** The requests whose leases it holds. */
  held = [];
  #publisher;

  constructor(world, process) {
    const { machine, ledger, without } = world;
    this.world = world;
    this.process = process;
    this.host = {
      forecasts: new core.Forecasts(),
      observer: {
        pid: process.pid,
        pidNamespace: process.namespace,
        clock: () => without.clock(machine.clock()),
        releases: new Set(),
        processTable: () => machine.processTable(process),
        settleMs: 0,
        hasWindowsDriver: false,
      },
      // The host's one ledger, as this process has it open.
      ledger: {
        read: () => (this.#fails() ? without.failure(this) : without.entries(ledger.read(), this)),
        lease: (id) => (ledger.lease(id)?.pid === process.pid ? ledger.lease(id) : undefined),
        putLease: (lease) => ledger.putLease(lease),
        removeLease: (id) => ledger.removeLease(id),
        addLeftover: (leftover) => ledger.addLeftover(leftover),
        putFloor: (floor) => ledger.putFloor(floor),
        announce() {},
      },
    };
    this.#publisher = new core.Publisher(this.host);
    world.clients.add(this);
  }

  /** Returns the request. Once it has been granted it has `lease` and `cards`. */
  ask({ size, takenBy, within, eviction = null, ...rest }) {
    const { machine, ledger, devices } = this.world;
    const origin = {
      poolId: `pool${this.process.pid}`,
      takenBy,
      parentId: this.process.leaseId,
      outerIds: [],
      enclosingIds: within && takenBy === 'use' ? [within.lease.id] : [],
      blockedIds: [],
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
    const { machine, ledger } = this.world;
    const made = core.growthWaiter(
      request.waiter,
      ledger.lease(request.lease.id),
      size * GiB,
      {},
      this.host.observer.clock(),
    );
    const waiter = { ...made, id: `r${this.world.requestCount++}` };
    machine.note(`${request.lease.id} asks ${waiter.id}: to grow to ${size}`);
    ledger.putWaiter(waiter);
    this.requests.set(waiter.id, { waiter, size, client: this });
    return this.requests.get(waiter.id);
  }

  isAskedToLeave({ lease }) {
    const { ledger } = this.world;
    return core.askerOf(ledger.lease(lease.id), ledger.read().waiters) !== undefined;
  }

  withdraw(id) {
    const request = this.requests.get(id);
    this.world.ledger.removeWaiter(id);
    this.requests.delete(id);
    return request;
  }

  /** One round of admission. */
  async look() {
    const { machine, ledger } = this.world;
    let first;
    const snapshot = async (again) => {
      if (this.#fails()) throw new ReadFailure();
      if (again) return this.world.without.secondReading(this.#snapshot(), first);
      first = this.#snapshot(this.world.tear);
      return first;
    };
    try {
      const { decisions, state, missed } = await core.runRound({
        ...this.host,
        mayGrant: true,
        snapshot,
        isOurs: ({ id }) => this.requests.has(id),
        onState: (state) => this.#note(state),
        grant: (waiter, lease, devices, state) => {
          const cards = devices.map(({ device }) => device.index);
          const levels = core.levelsFor(lease, state);
          machine.note(
            `${lease.id} is granted on ${cards}, with floors of ${levels.map((level) => level.floorBytes / GiB)}`,
          );
          for (const [position, level] of levels.entries())
            this.world.truths.set(`${level.memoryId} ${level.atMs}`, {
              index: cards[position],
              used: machine.usedByEach(cards[position]),
            });
          const request = Object.assign(this.withdraw(waiter.id), { lease, cards, levels });
          if (!waiter.growth) this.held.push(request);
        },
      });
      for (const { waiter } of decisions.refused)
        if (this.requests.has(waiter.id)) this.withdraw(waiter.id).refused = true;
      if (missed) throw new Error('a grant was taken back, though nobody else was at work');
      const { changed } = core.updateAsks(decisions.waiting, ({ id }) => this.requests.has(id), state);
      for (const waiter of changed) ledger.putWaiter(waiter);
      this.decisions = decisions;
    } catch (error) {
      if (!(error instanceof ReadFailure)) throw error;
    }
  }

  /** A reading that is for no request. */
  sample(tear) {
    const entries = this.world.without.entries(this.world.ledger.read(), this);
    const state = core.hostState(entries, this.#snapshot(tear), this.host.observer);
    this.#note(state);
    return state;
  }

  amend(request, change) {
    const { ledger } = this.world;
    ledger.putLease({ ...ledger.lease(request.lease.id), ...change(ledger.lease(request.lease.id)) });
  }

  markAllocated(request) {
    if (this.world.ledger.lease(request.lease.id).reservation.state !== 'granted') return;
    this.world.machine.note(`${request.lease.id} is marked as allocated`);
    this.amend(request, ({ reservation, holdings }) => ({
      reservation: { ...reservation, state: 'allocated' },
      holdings: holdings.map((holding) => ({ ...holding, markedBytes: null })),
    }));
    const state = this.sample();
    tolerating(() => core.commitMark(this.host.ledger, this.world.ledger.lease(request.lease.id), state));
  }

  /** Takes a lease back towards the size that it had before `growth`. */
  shrink(request, growth, freed) {
    const state = this.sample();
    const evidence = freed
      ? { saidBytes: 0 }
      : { earlierSizes: [{ bytes: request.size * GiB, levels: growth.levels }] };
    if (!freed) this.#noteCoincidences(state, growth.levels);
    tolerating(() => core.storeFloorsOf(this.host.ledger, request.lease, state));
    this.amend(request, (lease) => {
      const bytes = Math.max(request.size * GiB, core.leastSizeOf(lease, state, this.world.without.evidence(evidence)));
      this.world.machine.note(`${lease.id} shrinks to ${bytes / GiB}`);
      return core.resizedLease(lease, Math.min(bytes, lease.reservation.bytes), null);
    });
  }

  release(request, { hasSurvivors = false, freed = false } = {}) {
    const { machine, ledger } = this.world;
    machine.note(`${request.lease.id} is released${freed ? ', freed' : ''}`);
    this.held = this.held.filter((each) => each !== request);
    const ending = { hasSurvivors, freed, levels: request.levels };
    if (core.endLease(this.host, ledger.lease(request.lease.id), ending)) this.world.mayHaveKept = true;
  }

  /** The process ends or is killed. Its leases stay, as they do while a keeper has their locks. */
  die() {
    const { machine, ledger } = this.world;
    machine.note(`pid ${this.process.pid} ends`);
    machine.kill(this.process);
    this.world.clients.delete(this);
    for (const id of this.requests.keys()) ledger.removeWaiter(id);
    this.requests.clear();
    for (const request of this.held) this.amend(request, () => ({ holder: 'gone' }));
  }

  /** The next reader finds the leases of a dead holder unlocked. */
  clearUp() {
    const { machine, ledger, without } = this.world;
    for (const { lease } of this.held.splice(0)) {
      machine.note(`${lease.id} is found unlocked`);
      const leftovers = core.leftoversOf(ledger.lease(lease.id), 'returning', machine.clock().clockMs);
      for (const leftover of without.leftByDead(leftovers)) ledger.addLeftover(leftover);
      ledger.removeLease(lease.id);
    }
  }

  #snapshot(tear) {
    return this.world.without.snapshot(this.world.machine.snapshot(this.process, tear));
  }

  #note(state) {
    this.#noteCoincidences(state, [...this.host.observer.releases]);
    tolerating(() => this.#publisher.note(state));
  }

  /** Notes where a card's total is as it was only because one process has freed just what another has taken. */
  #noteCoincidences({ accounts }, levels) {
    const { machine, truths } = this.world;
    const hasMoved = ({ index, used }) =>
      [...machine.usedByEach(index)].some(([pid, size]) => size > (used.get(pid) ?? 0));
    for (const level of levels)
      if (
        core.isBackAt(level, accounts.get(level.memoryId).view) &&
        hasMoved(truths.get(`${level.memoryId} ${level.atMs}`))
      )
        this.world.hasSwapped = true;
    for (const [index, { bundles }] of [...accounts.values()].entries()) {
      for (const { source, leases, usedBytes } of bundles) {
        const ids = leases.map(({ id }) => id);
        if (source === 'report' && usedBytes > machine.usedUnder(ids, leases[0].pid, index) * GiB)
          this.world.hasSwapped = true;
      }
    }
  }

  #fails() {
    return this.world.roll.chance(this.world.failureRate);
  }
}
