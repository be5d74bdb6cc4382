// Who may start now, where, and why the others may not. Pure.
import type { Account } from './accounting';
import { type Claim, type Entries, inQueueOrder, type LeaseEntry, type Waiter } from './entries';
import { type Place, placesWithin, workerLimit } from './places';
import { isSlice, type Unit } from './units';

/** Why one device does not take a request now. */
export type Obstacle =
  | { kind: 'unreadable' }
  | { kind: 'workers'; count: number; limit: number }
  | { kind: 'memory'; availableBytes: number }
  | { kind: 'drained'; forWaiter: Waiter };

export type Reason =
  | { code: 'never-fits'; largeEnough: number; parent: LeaseEntry | null }
  | { code: 'max-workers'; limit: number }
  | { code: 'no-room'; obstacles: Map<string, Obstacle>; parent: LeaseEntry | null };

export interface Decisions {
  /** Grants to other processes' waiters are a forecast: they keep that room free until each takes its own. */
  granted: { waiter: Waiter; units: Unit[] }[];
  /** Those who go on waiting, in queue order. */
  waiting: { waiter: Waiter; reason: Reason }[];
  refused: { waiter: Waiter; reason: Reason }[];
}

/** Goes through the queue in order, as if each grant took effect at once. */
export function admit(units: Unit[], accounts: Map<string, Account>, entries: Entries, nowMs: number): Decisions {
  const leases = new Map(entries.leases.map((lease) => [lease.id, lease]));
  const heldByPool = new Map<string, number>();
  const count = ({ poolId }: Claim) => heldByPool.set(poolId, (heldByPool.get(poolId) ?? 0) + 1);
  entries.leases.forEach(count);
  const scopes = new Map<LeaseEntry | null, Map<string, Place>>();
  const decisions: Decisions = { granted: [], waiting: [], refused: [] };
  // A long queue is mostly alike requests, and until something changes they all get the same answer.
  const answered = new Map<number, { waiter: Waiter; reason: Reason }>();

  function decide(waiter: Waiter): Reason | Unit[] {
    const parent = (waiter.parentId !== null && leases.get(waiter.parentId)) || null;
    const places = scopes.get(parent) ?? placesWithin(parent, units, accounts, entries.leases);
    scopes.set(parent, places);
    const wanted = waiter.devices
      .flatMap((key) => places.get(key) ?? [])
      .filter(({ unit }) => waiter.gpus === 1 || !isSlice(unit));
    // Devices that this reading lacks: lost, or outside this container.
    const unseen = parent ? 0 : waiter.devices.filter((key) => !places.has(key)).length;
    const needed = waiter.vramBytes + (parent ? 0 : waiter.marginBytes);

    const largeEnough = unseen + wanted.filter(({ memory }) => !memory || memory.capacityBytes >= needed).length;
    if (largeEnough < waiter.gpus) return { code: 'never-fits', largeEnough, parent };
    if (waiter.maxWorkers !== null && (heldByPool.get(waiter.poolId) ?? 0) >= waiter.maxWorkers) {
      return { code: 'max-workers', limit: waiter.maxWorkers };
    }

    const obstacles = new Map<string, Obstacle>();
    for (const place of wanted) {
      const obstacle = obstacleAt(place, waiter, needed);
      if (obstacle) obstacles.set(place.unit.key, obstacle);
    }
    const open = wanted.filter(({ unit }) => !obstacles.has(unit.key));
    if (open.length >= waiter.gpus) {
      count(waiter);
      answered.clear();
      return take(open, waiter);
    }

    if (nowMs - waiter.sinceMs >= waiter.backfillMs) {
      const reachable = wanted.filter((place) => couldGet(place, waiter, needed));
      const elsewhere = units.every(({ device }) => device.memory) ? unseen : 0;
      if (reachable.length + elsewhere >= waiter.gpus && drain(reachable, places, waiter)) answered.clear();
    }
    return { code: 'no-room', obstacles, parent };
  }

  for (const waiter of entries.waiters.toSorted(inQueueOrder)) {
    if (leases.has(waiter.id)) continue; // granted, and not struck off the queue yet
    const earlier = answered.get(waiter.vramBytes);
    const reason = earlier && areAlike(earlier.waiter, waiter) ? earlier.reason : decide(waiter);
    if (Array.isArray(reason)) decisions.granted.push({ waiter, units: reason });
    else {
      if (reason !== earlier?.reason) answered.set(waiter.vramBytes, { waiter, reason });
      (reason.code === 'never-fits' ? decisions.refused : decisions.waiting).push({ waiter, reason });
    }
  }
  return decisions;
}

function obstacleAt({ memory, holders, drainedFor }: Place, waiter: Waiter, needed: number): Obstacle | null {
  if (!memory) return { kind: 'unreadable' };
  const limit = workerLimit([...holders, waiter]);
  if (holders.length >= limit) return { kind: 'workers', count: holders.length, limit };
  if (memory.availableBytes < needed) {
    return { kind: 'memory', availableBytes: Math.max(0, memory.availableBytes - (needed - waiter.vramBytes)) };
  }
  return drainedFor ? { kind: 'drained', forWaiter: drainedFor } : null;
}

/** Whether the place would take the request once all its leases but the residents had gone. */
function couldGet({ memory, holders }: Place, waiter: Waiter, needed: number): boolean {
  const residents = holders.filter(({ resident }) => resident);
  return memory !== null && memory.drainedBytes >= needed && residents.length < workerLimit([...residents, waiter]);
}

/** Closes the banks of `reachable` to those behind `waiter`. Returns whether any was open. */
function drain(reachable: Place[], places: Map<string, Place>, waiter: Waiter): boolean {
  const open = [...places.values()].filter(
    (place) => !place.drainedFor && reachable.some(({ memory }) => memory === place.memory),
  );
  for (const place of open) place.drainedFor = waiter;
  return open.length > 0;
}

/** A sized request takes the tightest fit, which keeps whole cards for large jobs. One with no size takes the freest. */
function take(open: Place[], waiter: Waiter): Unit[] {
  const available = ({ memory }: Place) => memory?.availableBytes ?? 0;
  const tightestFirst = (a: Place, b: Place) => available(a) - available(b);
  const freestFirst = (a: Place, b: Place) => available(b) - available(a) || a.holders.length - b.holders.length;
  const best = open.toSorted(waiter.sized ? tightestFirst : freestFirst).slice(0, waiter.gpus);
  for (const { memory, holders } of best) {
    holders.push(waiter);
    if (!memory) continue;
    memory.availableBytes -= waiter.vramBytes;
    if (waiter.resident) memory.drainedBytes -= waiter.vramBytes;
  }
  return open.filter((place) => best.includes(place)).map(({ unit }) => unit);
}

/** Whether two requests of one size differ only in who asked and when. The earlier is always decided first. */
function areAlike(a: Waiter, b: Waiter): boolean {
  // One pool has one margin, backfill time and maxWorkers.
  return (
    a.poolId === b.poolId &&
    a.parentId === b.parentId &&
    a.priority === b.priority &&
    a.workersPerDevice === b.workersPerDevice &&
    a.gpus === b.gpus &&
    a.devices.length === b.devices.length &&
    a.devices.every((key, index) => key === b.devices[index])
  );
}
