// Who may start now, where, and why the others may not. Pure.
import { isSlice, type LeasableDevice } from '../model/devices';
import { type Claim, inQueueOrder, type LeaseEntry, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Availability, availabilityWithin } from './availability';
import { type Drain, planDrain } from './drain';
import { marginOf, type Obstacle, obstacleAt } from './obstacles';
import type { HostState } from './state';

export type Reason =
  | { code: 'never-fits'; largeEnough: number; parent: LeaseEntry | null }
  | { code: 'max-workers'; limit: number }
  | { code: 'no-room'; obstacles: Map<string, Obstacle>; parent: LeaseEntry | null };

export interface Decisions {
  /** Grants to other processes' waiters are a forecast: they keep that room free until each takes its own. */
  granted: { waiter: Waiter; devices: LeasableDevice[] }[];
  /** Those who go on waiting, in queue order. */
  waiting: { waiter: Waiter; reason: Reason }[];
  refused: { waiter: Waiter; reason: Reason }[];
}

/** What the waiters under one parent, or under none, compete for. */
interface Scope {
  offers: Map<string, Availability>;
  drains: { waiter: Waiter; drain: Drain }[];
}

/** Goes through the queue in order, as if each grant took effect at once. No room is kept for those in `lapsed`. */
export function admit(state: HostState, lapsed?: Set<string>): Decisions {
  const { leases, waiters } = state.entries;
  const leaseIds = new Set(leases.map(({ id }) => id));
  const heldByPool = new Map<string, number>();
  const count = ({ poolId }: Claim) => heldByPool.set(poolId, (heldByPool.get(poolId) ?? 0) + 1);
  leases.forEach(count);
  const scopes = new Map<LeaseEntry | null, Scope>();
  const decisions: Decisions = { granted: [], waiting: [], refused: [] };
  // A long queue is mostly alike requests, and until something changes they all get the same answer.
  const answered = new Map<number, { waiter: Waiter; reason: Reason }>();

  function decide(waiter: Waiter): Reason | LeasableDevice[] {
    const parent = state.nesting.parentOf(waiter);
    const request = { waiter, parent };
    const scope = scopes.get(parent) ?? { offers: availabilityWithin(parent, state), drains: [] };
    scopes.set(parent, scope);
    const wanted = waiter.devices
      .flatMap((id) => scope.offers.get(id) ?? [])
      .filter(({ device }) => waiter.gpus === 1 || !isSlice(device));
    // Devices that this reading lacks: lost, or outside this container.
    const unseen = parent ? 0 : waiter.devices.filter((id) => !scope.offers.has(id)).length;

    const asked = reservedBytes(waiter.reservation) + marginOf(request);
    const largeEnough = unseen + wanted.filter(({ memory }) => !memory || memory.capacityBytes >= asked).length;
    if (largeEnough < waiter.gpus) return { code: 'never-fits', largeEnough, parent };
    if (waiter.maxWorkers !== null && (heldByPool.get(waiter.poolId) ?? 0) >= waiter.maxWorkers) {
      return { code: 'max-workers', limit: waiter.maxWorkers };
    }

    const obstacles = new Map<string, Obstacle>();
    for (const offer of wanted) {
      const obstacle = obstacleAt(offer, request) ?? keptFor(offer, waiter, scope);
      if (obstacle) obstacles.set(offer.device.id, obstacle);
    }
    const open = wanted.filter(({ device }) => !obstacles.has(device.id));
    if (open.length >= waiter.gpus) {
      if (lapsed?.has(waiter.id)) return [];
      count(waiter);
      answered.clear();
      return take(open, waiter);
    }

    const drain = planDrain(request, wanted, unseen, state);
    const closesMore = drain?.devices.some((offer) => !scope.drains.some((each) => closes(each.drain, offer)));
    if (drain && closesMore) {
      scope.drains.push({ waiter, drain });
      answered.clear();
    }
    return { code: 'no-room', obstacles, parent };
  }

  const mayPass = (waiter: Waiter) =>
    scopes.get(state.nesting.parentOf(waiter))?.drains.some(({ drain }) => drain.waitsFor(waiter)) ?? false;

  for (const waiter of inQueueOrder(waiters)) {
    if (leaseIds.has(waiter.id)) continue; // granted, and not struck off the queue yet
    const size = reservedBytes(waiter.reservation);
    const earlier = answered.get(size);
    const reason = earlier && areAlike(earlier.waiter, waiter) && !mayPass(waiter) ? earlier.reason : decide(waiter);
    if (Array.isArray(reason)) decisions.granted.push({ waiter, devices: reason });
    else {
      if (reason !== earlier?.reason) answered.set(size, { waiter, reason });
      (reason.code === 'never-fits' ? decisions.refused : decisions.waiting).push({ waiter, reason });
    }
  }
  return decisions;
}

const closes = (drain: Drain, { memory }: Availability) => drain.devices.some((each) => each.memory === memory);

function keptFor(offer: Availability, waiter: Waiter, { drains }: Scope): Obstacle | null {
  const keeping = drains.find(({ drain }) => closes(drain, offer) && !drain.waitsFor(waiter));
  return keeping ? { kind: 'drained', forWaiter: keeping.waiter } : null;
}

/** A sized request takes the tightest fit, which keeps whole cards for large jobs. One with no size takes the freest. */
function take(open: Availability[], waiter: Waiter): LeasableDevice[] {
  const available = ({ memory }: Availability) => memory?.availableBytes ?? 0;
  const tightestFirst = (a: Availability, b: Availability) => available(a) - available(b);
  const freestFirst = (a: Availability, b: Availability) =>
    available(b) - available(a) || a.holders.length - b.holders.length;
  const best = open.toSorted(waiter.reservation.kind === 'sized' ? tightestFirst : freestFirst).slice(0, waiter.gpus);
  for (const { memory, holders } of best) {
    holders.push(waiter);
    if (!memory) continue;
    memory.availableBytes -= reservedBytes(waiter.reservation);
    if (waiter.resident) memory.drainedBytes -= reservedBytes(waiter.reservation);
  }
  return open.filter((offer) => best.includes(offer)).map(({ device }) => device);
}

/** Whether two requests of one size differ only in who asked and when. The earlier is always decided first. */
function areAlike(a: Waiter, b: Waiter): boolean {
  // One pool has one margin, minFree, backfill time and maxWorkers.
  return (
    a.poolId === b.poolId &&
    a.reservation.kind === b.reservation.kind &&
    a.takenBy === b.takenBy &&
    a.parentId === b.parentId &&
    a.priority === b.priority &&
    a.workersPerDevice === b.workersPerDevice &&
    a.gpus === b.gpus &&
    a.devices.length === b.devices.length &&
    a.devices.every((id, index) => id === b.devices[index])
  );
}
