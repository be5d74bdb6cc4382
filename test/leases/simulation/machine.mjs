// A host in plain data: its clocks, its processes, and cards whose driver tells only part of the truth.
import { card, GiB, snapshotOf } from '../support/cards.mjs';

const HOST = 'pid:[4026531836]';
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** The same numbers for the same seed (mulberry32). */
export function dice(seed) {
  let state = seed;
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const int = (least, most) => least + Math.floor(next() * (most - least + 1));
  return { int, chance: (share) => next() < share, pick: (items) => items[int(0, items.length - 1)] };
}

export class Fault extends Error {}

export class Machine {
  clockMs = 1_000_000;
  wallOffsetMs = 1e12;
  processes = new Map();
  /** The memory of dead processes, until the driver gives it back. */
  returning = [];
  /** When a process last ended whose memory may have been under no lease. */
  outsiderEndedMs = -Infinity;
  log = [];
  #lastPid = 100;

  constructor(roll) {
    this.roll = roll;
    /** What the driver lists: everyone; nobody; no sizes; or only the asker's own container, and on the host everyone. */
    this.sight = roll.pick(['all', 'all', 'nobody', 'nobody', 'no sizes', 'own container', 'own container']);
    /** Whether the host may look up what a container's process is called there. It may not for another user's. */
    this.translates = roll.chance(0.5);
    this.returnLagMs = roll.pick([0, 500, 1500, 3000]);
    this.listingLagMs = roll.pick([0, 0, 500]);
    this.cards = Array.from({ length: roll.pick([1, 1, 1, 2]) }, () => ({
      size: roll.pick([16, 24]),
      mode: 'default',
    }));
    if (this.cards.length > 1)
      this.cards[1].mode = roll.pick(['default', 'default', 'prohibited', 'exclusive-process']);
    this.cards.forEach(({ mode }, index) => {
      if (mode === 'default' && roll.chance(0.5)) this.use(this.start({ outsider: true }), index, roll.int(1, 8));
    });
    this.clockMs += 1000;
    this.note(JSON.stringify({ ...this, roll: undefined, log: undefined }));
  }

  clock = () => {
    this.clockMs += 0.001;
    return { clockMs: this.clockMs, wallMs: Math.round(this.clockMs) + this.wallOffsetMs };
  };

  note(text) {
    this.log.push(`${((this.clockMs - 1_000_000) / 1000).toFixed(1)} s: ${text}`);
  }

  pass(ms) {
    this.clockMs += ms;
    this.returning = this.returning.filter(({ untilMs }) => untilMs > this.clockMs);
  }

  start({ parent, namespace = parent?.namespace ?? this.#anyNamespace(), leaseId = null, ...rest } = {}) {
    const pid = ++this.#lastPid;
    const started = { pid, parent, namespace, leaseId, used: this.cards.map(() => 0), listedAtMs: null, ...rest };
    this.processes.set(pid, started);
    return started;
  }

  kill(process) {
    if (!this.processes.delete(process.pid)) return;
    if (process.lingers && process.used.some(Boolean)) this.outsiderEndedMs = this.clockMs;
    process.used.forEach((size, index) => {
      if (size > 0 && this.returnLagMs > 0)
        this.returning.push({ index, size, lingered: process.lingers, untilMs: this.clockMs + this.returnLagMs });
    });
  }

  endOutsiders() {
    for (const process of this.processes.values())
      if (process.outsider) this.kill(Object.assign(process, { lingers: true }));
  }

  usedOn(index, counts = () => true) {
    return sum([...this.processes.values()], (process) => (counts(process) ? process.used[index] : 0));
  }

  usedByEach(index) {
    return new Map([...this.processes.values()].map(({ pid, used }) => [pid, used[index]]));
  }

  /** What the holder `holderPid` and the processes under these leases have. */
  usedUnder(leaseIds, holderPid, index) {
    const isUnder = (process) => process && (leaseIds.includes(process.leaseId) || isUnder(process.parent));
    return this.usedOn(index, (process) => process.pid === holderPid || isUnder(process));
  }

  freeOn(index) {
    return (
      this.cards[index].size -
      this.usedOn(index) -
      sum(this.returning, (each) => (each.index === index ? each.size : 0))
    );
  }

  /** Sets what a process has on a card, in GiB. This is where a job runs out. */
  use(process, index, size) {
    if (size === process.used[index]) return;
    this.note(`pid ${process.pid} has ${size} on card ${index}`);
    const { mode } = this.cards[index];
    if (size - process.used[index] > this.freeOn(index))
      throw Object.assign(new Fault(`pid ${process.pid} ran out of memory`), { process });
    if (mode === 'prohibited' || (mode === 'exclusive-process' && this.usedOn(index, (other) => other !== process) > 0))
      throw new Fault(`pid ${process.pid} was refused by its card`);
    process.used[index] = size;
    process.listedAtMs ??= this.clockMs + this.listingLagMs;
  }

  /** As the driver does it: first the list, and then, after `between`, the total. */
  snapshot(asker, between) {
    const lists = this.cards.map((_, index) =>
      [...this.processes.values()]
        .filter(
          (process) => process.used[index] > 0 && process.listedAtMs <= this.clockMs && this.#lists(process, asker),
        )
        .map(({ pid, used }) => ({ pid, name: null, usedBytes: this.sight === 'no sizes' ? null : used[index] * GiB })),
    );
    between?.();
    return snapshotOf(
      this.cards.map(({ size, mode }, index) =>
        card(index, size, { usedGiB: size - this.freeOn(index), processes: lists[index], computeMode: mode }),
      ),
    );
  }

  /** What `asker` finds in /proc. */
  processTable(asker) {
    const find = (pid) =>
      this.processes.has(pid) && this.#sees(asker, this.processes.get(pid)) ? this.processes.get(pid) : undefined;
    return {
      info: (pid) => (find(pid) ? { pid, parent: find(pid).parent?.pid ?? 0, startTicks: pid } : null),
      variable: (pid) => find(pid)?.leaseId ?? null,
      inner: (pid) =>
        find(pid)?.namespace === asker.namespace || (find(pid) && this.translates)
          ? { pid, pidNamespace: find(pid).namespace }
          : null,
    };
  }

  #lists(process, asker) {
    return this.sight !== 'nobody' && this.#sees(asker, process);
  }

  #sees(asker, process) {
    return asker.namespace === HOST || process.namespace === asker.namespace;
  }

  #anyNamespace() {
    return this.sight === 'own container' ? this.roll.pick(['pid:[1]', 'pid:[1]', 'pid:[2]', 'pid:[2]', HOST]) : HOST;
  }
}
