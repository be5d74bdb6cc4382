// Eviction: decides which leases are asked to give up their memory so that a request fits. Those are its victims. Pure.
import { type Ask, type Claim, type LeaseEntry, sum, type Waiter } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import { type Availability, without } from './availability';
import { blockedBy } from './deadlock';
import { keepsExclusiveCard, obstacleAt, type Request, yieldsTo } from './obstacles';
import type { HostState } from './state';

/** How long an idle lease has to give up its memory, before another lease is asked instead. */
export const ANSWER_MS = 5000;
/** How long a lease that has begun to unload may take to finish unloading. */
const UNLOAD_MS = 60_000;
/** How long a busy lease has to finish the work that it has begun. */
const FINISH_MS = 300_000;
/** How long a lease that did not answer is not asked again. */
const ASK_AGAIN_AFTER_MS = 60_000;
/** A holder may free its memory just after it releases its lease, so we wait this long before we evict another. */
const FREEING_MS = 1000;

export interface EvictionPlan {
  devices: Availability[];
  victims: LeaseEntry[];
}

const isLease = (claim: Claim): claim is LeaseEntry => 'holdings' in claim;
const isPreempted = ({ eviction }: Claim) => eviction?.when === 'outranked';
const isLeaving = ({ eviction }: Claim) => eviction?.stage === 'leaving';
/** Whether a lease has work to finish before it can leave. */
export const isBusy = (lease: LeaseEntry) => !isPreempted(lease) && !isLeaving(lease) && lease.idleSince === null;
/**
 * We do not ask a holder that is suspended, blocked or gone. A holder that is already unloading still counts, because
 * the unloading itself may be what blocks its event loop.
 */
const cannotAnswer = (lease: LeaseEntry) => lease.holder !== 'awake' && !isLeaving(lease);

function isOverdue({ since }: Ask, lease: LeaseEntry, now: Moment): boolean {
  const askedMs = msSince(since, now);
  if (lease.eviction?.when === 'wanted' && isBusy(lease)) return askedMs > FINISH_MS;
  const idleMs = lease.idleSince ? msSince(lease.idleSince, now) : Infinity;
  return Math.min(askedMs, idleMs) > (isLeaving(lease) ? UNLOAD_MS : (lease.eviction?.answerMs ?? 0));
}

/** The leases that have not answered some waiter, or whose holders cannot answer now. */
export function unresponsiveLeases({ entries, now }: HostState): Set<string> {
  const asks = entries.waiters.flatMap((waiter) => waiter.asks);
  const unresponsive = entries.leases.filter(
    (lease) =>
      cannotAnswer(lease) || asks.some((ask) => ask.leaseId === lease.id && (ask.closed || isOverdue(ask, lease, now))),
  );
  return new Set(unresponsive.map(({ id }) => id));
}

/**
 * A lease with a lower cost is asked sooner. The order is: those that are leaving or were asked already; idle ones, least
 * recently used first; busy ones; and preemptible jobs, youngest first.
 */
function costOf(lease: LeaseEntry, waiter: Waiter, now: Moment): number[] {
  const isNew = Number(!isLeaving(lease) && !waiter.asks.some(({ leaseId }) => leaseId === lease.id));
  if (isPreempted(lease)) return [isNew, 2, lease.priority, msSince(lease.since, now)];
  return [isNew, Number(isBusy(lease)), 0, -msSince(lease.idleSince ?? lease.since, now)];
}

const byCost = (a: number[], b: number[]) => a.map((each, index) => each - (b[index] ?? 0)).find(Boolean) ?? 0;

/**
 * What the device will offer once the memory that is already being freed is back. No lease is evicted for that memory.
 */
function afterReturns(offer: Availability, waiter: Waiter, { entries, now }: HostState): Availability {
  const { memory } = offer;
  if (!memory) return offer;
  const hasBeenAnswered = waiter.asks.some(({ leaseId }) => !entries.leases.some(({ id }) => id === leaseId));
  const { leftovers } = memory.account.view;
  const freeing = leftovers.filter(({ state, endedAtMs }) => state === 'kept' && now.clockMs - endedAtMs < FREEING_MS);
  const comingBytes = memory.account.returningBytes + (hasBeenAnswered ? sum(freeing, ({ bytes }) => bytes) : 0);
  return { ...offer, memory: { ...memory, availableBytes: memory.availableBytes + comingBytes, returningBytes: 0 } };
}

/**
 * Picks only as many of `candidates` as the request needs, sparing the last ones first. Undefined if even all of them
 * would not make it fit.
 */
function victimsOn(offer: Availability, request: Request, candidates: LeaseEntry[]): LeaseEntry[] | undefined {
  const fitsWithout = (leaving: LeaseEntry[]) => obstacleAt(without(offer, leaving), request) === null;
  if (!fitsWithout(candidates)) return undefined;
  let victims = candidates;
  for (const spared of candidates.toReversed()) {
    const others = victims.filter((victim) => victim !== spared);
    if (fitsWithout(others)) victims = others;
  }
  return victims;
}

/**
 * Chooses the devices and the leases to evict for a request, or returns undefined if no eviction makes it fit. `offers`
 * must already allow for the evictions of earlier requests. `blocked` leases are waiting for memory themselves, and
 * are asked last.
 */
export function planEviction(
  request: Request,
  offers: Availability[],
  blocked: LeaseEntry[],
  state: HostState,
): EvictionPlan | undefined {
  const { waiter } = request;
  const hasWaitedLong = msSince(waiter.since, state.now) >= waiter.backfillMs;
  const canBeAsked = (lease: LeaseEntry) =>
    yieldsTo(lease, request) &&
    !blockedBy(waiter).includes(lease.id) &&
    (!isBusy(lease) || (hasWaitedLong && lease.eviction?.when === 'wanted'));
  const cost = (lease: LeaseEntry | undefined) =>
    lease ? [Number(isBusy(lease) && blocked.includes(lease)), ...costOf(lease, waiter, state.now)] : [-1];

  const choices = offers.flatMap((offer) => {
    const candidates = offer.holders
      .filter(isLease)
      .filter((lease) => canBeAsked(lease) && !keepsExclusiveCard(lease, offer, waiter))
      .sort((a, b) => byCost(cost(a), cost(b)));
    const victims = victimsOn(afterReturns(offer, waiter, state), request, candidates);
    return victims ? { offer, victims } : [];
  });
  if (choices.length < waiter.gpus) return undefined;
  const best = choices
    .sort((a, b) => byCost(cost(a.victims.at(-1)), cost(b.victims.at(-1))) || a.victims.length - b.victims.length)
    .slice(0, waiter.gpus);
  return { devices: best.map(({ offer }) => offer), victims: [...new Set(best.flatMap(({ victims }) => victims))] };
}

/**
 * The victims to ask now. While any victim is busy we ask only the busy, so that no idle model is unloaded too early.
 */
export const askedFirst = (victims: LeaseEntry[]) => (victims.some(isBusy) ? victims.filter(isBusy) : victims);

/** Updates a waiter's `asks` to match its current victims. Returns the same array if nothing has changed. */
export function nextAsks({ asks }: Waiter, victims: LeaseEntry[], { entries, now }: HostState): Ask[] {
  const asked = askedFirst(victims);
  const kept = asks.flatMap((ask): Ask[] => {
    const lease = entries.leases.find(({ id }) => id === ask.leaseId);
    // A lease that has ended may still be freeing its memory, so its entry stays for `FREEING_MS`.
    if (!lease && !ask.closed) return [{ ...ask, since: now, closed: true }];
    if (!lease) return msSince(ask.since, now) < FREEING_MS ? [ask] : [];
    if (ask.closed) return msSince(ask.since, now) < ASK_AGAIN_AFTER_MS ? [ask] : [];
    if (cannotAnswer(lease)) return [];
    if (isOverdue(ask, lease, now)) return [{ ...ask, since: now, closed: true }];
    return asked.includes(lease) ? [ask] : [];
  });
  const added = asked.filter(({ id }) => !kept.some(({ leaseId }) => leaseId === id));
  const next = [...kept, ...added.map(({ id }) => ({ leaseId: id, since: now, closed: false }))];
  return next.length === asks.length && next.every((ask, index) => ask === asks[index]) ? asks : next;
}

/** The waiter that has asked `lease` to give up its memory, if there is one. */
export function askerOf(lease: LeaseEntry, waiters: Waiter[]): { waiter: Waiter; ask: Ask } | undefined {
  for (const waiter of waiters) {
    const ask = waiter.asks.find(({ leaseId, closed }) => leaseId === lease.id && !closed);
    if (ask && yieldsTo(lease, { waiter })) return { waiter, ask };
  }
  return undefined;
}
