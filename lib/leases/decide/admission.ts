// Admission: decides which waiting requests may start now and on which devices, and why the others may not. Pure.
import { isSlice, type LeasableDevice } from '../model/devices';
import { type Claim, inQueueOrder, type LeaseEntry, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Availability, without } from './availability';
import { blocksLeases, findDeadlock, leasesBlockedBy } from './deadlock';
import { planDrain } from './drain';
import { type EvictionPlan, isBusy, planEviction, unresponsiveLeases } from './eviction';
import { leaseGrownBy, requestOf } from './growth';
import { marginOn } from './margin';
import { type Obstacle, obstacleAt, type Request } from './obstacles';
import { Scope } from './scope';
import type { HostState } from './state';

export type Refusal =
  { code: 'never-fits'; largeEnough: number; parent: LeaseEntry | null } | { code: 'deadlock'; rivals: LeaseEntry[] };

export type Reason =
  | { code: 'max-workers'; limit: number }
  /** `victims` is set if the request would fit once those leases had given up their memory. */
  | { code: 'no-room'; obstacles: Map<string, Obstacle>; parent: LeaseEntry | null; victims?: LeaseEntry[] };

export interface Decisions {
  /**
   * The requests that fit. This includes other pools' requests, whose room we leave free until those pools grant them.
   */
  granted: { waiter: Waiter; devices: LeasableDevice[] }[];
  /** The requests that must go on waiting, in queue order. */
  waiting: { waiter: Waiter; reason: Reason }[];
  refused: { waiter: Waiter; reason: Refusal }[];
}

/**
 * Goes through the queue in order, as if each grant took effect at once. `lapsed` has the ids of other pools' requests
 * that have not taken the room found for them earlier, so no room is kept for those.
 */
export function admit(state: HostState, lapsed?: Set<string>): Decisions {
  const { leases, waiters } = state.entries;
  const leaseIds = new Set(leases.map(({ id }) => id));
  const heldByPool = new Map<string, number>();
  const count = ({ poolId }: Claim) => heldByPool.set(poolId, (heldByPool.get(poolId) ?? 0) + 1);
  leases.forEach(count);
  const scopes = new Map<LeaseEntry | null, Scope>();
  const unresponsive = leases.some(({ eviction }) => eviction) ? unresponsiveLeases(state) : undefined;
  const blocked = unresponsive ? leasesBlockedBy(waiters, state) : [];
  // Most requests in a long queue are alike, so we reuse the last answer for a size until a grant or drain occurs.
  const answered = new Map<number, { waiter: Waiter; reason: Reason | Refusal }>();

  /** A victim whose own request waits cannot leave until that is granted, so such requests may still use the room. */
  function keepRoom(scope: Scope, plan: EvictionPlan, request: Request, grown?: LeaseEntry): void {
    if (plan.victims.some((victim) => blocked.includes(victim) && isBusy(victim)))
      scope.addDrain(request.waiter, { devices: plan.devices, waitsFor: blocksLeases });
    else scope.reserve(plan, request, grown);
  }

  function decide(waiter: Waiter): Reason | Refusal | LeasableDevice[] {
    const request = requestOf(waiter, state, unresponsive);
    const { parent } = request;
    const grown = leaseGrownBy(waiter, state);
    const scope = scopes.get(parent) ?? new Scope(parent, state);
    scopes.set(parent, scope);
    const wanted = waiter.devices
      .flatMap((id) => scope.offers.get(id) ?? [])
      .filter(({ device }) => waiter.gpus === 1 || !isSlice(device))
      .map((offer) => (grown ? without(offer, [grown], true) : offer));
    // Count the request's devices that we cannot see, because they have failed or are outside this container.
    const unseen = parent ? 0 : waiter.devices.filter((id) => !scope.offers.has(id)).length;

    const asked = reservedBytes(request.waiter.reservation);
    const fitsWhenEmpty = (offer: Availability) =>
      !offer.memory || offer.memory.capacityBytes >= asked + marginOn(offer, waiter, []);
    const largeEnough = unseen + wanted.filter(fitsWhenEmpty).length;
    if (largeEnough < waiter.gpus) return { code: 'never-fits', largeEnough, parent };
    if (waiter.maxWorkers !== null && (heldByPool.get(waiter.poolId) ?? 0) >= waiter.maxWorkers) {
      return { code: 'max-workers', limit: waiter.maxWorkers };
    }

    const obstacles = new Map<string, Obstacle>();
    for (const offer of wanted) {
      const obstacle = obstacleAt(offer, request) ?? scope.keptFor(offer, waiter);
      if (obstacle) obstacles.set(offer.device.id, obstacle);
    }
    const open = wanted.filter(({ device }) => !obstacles.has(device.id));
    if (open.length >= waiter.gpus) {
      if (lapsed?.has(waiter.id)) return [];
      if (!grown) count(waiter);
      answered.clear();
      return scope.take(open, request, grown);
    }

    if (unresponsive || waiter.asks.length > 0) {
      const offers = wanted
        .filter((offer) => !scope.keptFor(offer, waiter))
        .map((offer) => scope.afterEvictions(offer));
      const plan = planEviction(request, offers, blocked, state);
      if (plan) {
        if (!lapsed?.has(waiter.id)) keepRoom(scope, plan, request, grown);
        answered.clear();
        return { code: 'no-room', obstacles, parent, victims: plan.victims };
      }
    }
    const drain = planDrain(request, wanted, unseen, state);
    if (drain && scope.addDrain(waiter, drain)) answered.clear();
    return { code: 'no-room', obstacles, parent };
  }

  const decisions: Decisions = { granted: [], waiting: [], refused: [] };
  for (const waiter of inQueueOrder(waiters)) {
    if (leaseIds.has(waiter.id)) continue; // It has been granted, but is still in its queue's file.
    const size = reservedBytes(waiter.reservation);
    const earlier = answered.get(size);
    const isKnown =
      earlier && areAlike(earlier.waiter, waiter) && !scopes.get(state.nesting.parentOf(waiter))?.awaits(waiter);
    const reason = isKnown ? earlier.reason : decide(waiter);
    if (Array.isArray(reason)) decisions.granted.push({ waiter, devices: reason });
    else {
      if (!isKnown && !('victims' in reason)) answered.set(size, { waiter, reason });
      if (reason.code === 'never-fits' || reason.code === 'deadlock') decisions.refused.push({ waiter, reason });
      else decisions.waiting.push({ waiter, reason });
    }
  }
  return refusingDeadlock(decisions, state);
}

function refusingDeadlock(decisions: Decisions, state: HostState): Decisions {
  const getsRoom = (reason: Reason) => 'victims' in reason && !reason.victims?.some(isBusy);
  const blockers = decisions.waiting.filter(({ waiter, reason }) => blocksLeases(waiter) && !getsRoom(reason));
  const deadlock = findDeadlock(
    blockers.map(({ waiter }) => waiter),
    state,
  );
  if (!deadlock) return decisions;
  const { waiter, rivals } = deadlock;
  return {
    ...decisions,
    waiting: decisions.waiting.filter((each) => each.waiter !== waiter),
    refused: [...decisions.refused, { waiter, reason: { code: 'deadlock', rivals } }],
  };
}

/** Whether two requests of the same size must get the same answer. `a` is the earlier request. */
function areAlike(a: Waiter, b: Waiter): boolean {
  // Requests of one pool have the same margin, minFree and maxWorkers, so those are not compared.
  return (
    a.poolId === b.poolId &&
    !(blocksLeases(a) || blocksLeases(b)) &&
    a.asks.length + b.asks.length === 0 &&
    a.reservation.kind === b.reservation.kind &&
    a.takenBy === b.takenBy &&
    a.backfillMs === b.backfillMs &&
    a.parentId === b.parentId &&
    a.priority === b.priority &&
    a.workersPerDevice === b.workersPerDevice &&
    a.gpus === b.gpus &&
    a.devices.length === b.devices.length &&
    a.devices.every((id, index) => id === b.devices[index])
  );
}
