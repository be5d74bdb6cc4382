// Decides whether one device can take one request, either now or once its current jobs have ended. Pure.
import { type LeasableDevice, outOfService, takesOneProcess } from '../model/devices';
import {
  type Claim,
  isInProcess,
  isOtherVersion,
  isSameProcess,
  type LeaseEntry,
  sum,
  type Waiter,
} from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Account } from './account';
import { type Availability, type AvailableMemory, bytesHeldBy, without, workerLimit } from './availability';
import { marginOn } from './margin';

/**
 * A request without a size waits until this fraction of a card is free. It needs less if it is going to share the card.
 */
const LEAST_FREE_SHARE = { alone: 0.5, shared: 0.05 };
/**
 * A process with less memory than this has no CUDA context. A display server, for example, keeps a few MiB on every
 * card.
 */
const SMALLEST_CONTEXT_BYTES = 64 * 1024 ** 2;

export type Obstacle =
  | { kind: 'unreadable' | 'needs-reset' | 'prohibited' | 'one-process' }
  | { kind: 'other-version'; lease: Claim }
  | { kind: 'workers'; count: number; limit: number }
  /** Too little memory is available. The margin has already been subtracted from `availableBytes`. */
  | { kind: 'memory'; availableBytes: number; marginBytes: number }
  /** The request has no size, and less than the fraction `share` of the card is available. */
  | { kind: 'too-full'; availableBytes: number; share: number }
  | { kind: 'returning'; bytes: number }
  | { kind: 'drained'; forWaiter: Waiter };

/** A waiter, with the outer lease that it is nested in, if any. */
export interface Request {
  waiter: Waiter;
  parent: LeaseEntry | null;
  /** The ids of the leases that were asked to give up their memory, and did not. */
  unresponsive?: Set<string>;
}

/**
 * The fraction of a card, or of the outer lease, that must be free for a request. It is 0 if the request gives an
 * amount.
 */
function leastFreeShare({ waiter: { reservation, workersPerDevice }, parent }: Request): number {
  if (reservation.kind === 'sized' || reservation.minFreeBytes !== null) return 0;
  if (workersPerDevice === 1) return LEAST_FREE_SHARE.alone;
  return parent ? 0 : LEAST_FREE_SHARE.shared;
}

/** How much must be available for the request, including the margin. */
function neededBytes(request: Request, { wholeBytes }: AvailableMemory, marginBytes: number): number {
  return Math.max(reservedBytes(request.waiter.reservation) + marginBytes, leastFreeShare(request) * wholeBytes);
}

type Asker = Pick<Claim, 'pid' | 'pidNamespace' | 'takenBy'>;

/** Whether the lease and the request would put two different processes on the card. */
function areTwoProcesses(holder: Claim | LeaseEntry, waiter: Asker): boolean {
  const isOwnWork = 'attached' in holder ? isInProcess(holder) : holder.takenBy !== 'spawn';
  return !isOwnWork || waiter.takenBy === 'spawn' || !isSameProcess(holder, waiter);
}

/** Whether the request is from the reading process, which had the last lease on the card and still has memory there. */
function hasKeptTheCard({ ownCacheBytes, floor, view }: Account, asker: Asker): boolean {
  const wasLast = view.releases.some(({ atMs }) => atMs >= floor.lastGrantMs);
  return ownCacheBytes > 0 && wasLast && isSameProcess(view.observer, asker);
}

/** For a card in Exclusive_Process mode that has no lease: whether a process other than the requester is on it. */
function isOccupied({ device }: LeasableDevice, { account }: AvailableMemory, waiter: Asker): boolean {
  const contexts = (device.processes ?? []).filter(
    ({ usedBytes }) => (usedBytes ?? Infinity) >= SMALLEST_CONTEXT_BYTES,
  );
  const isThere = contexts.some(({ pid }) => pid === waiter.pid) || hasKeptTheCard(account, waiter);
  if (isThere && waiter.takenBy !== 'spawn') return false;
  // An old driver counts its own reserve as used, so there unlisted memory does not show that a process is on the card.
  const unlistedBytes = device.memory?.reservedBytes === null ? 0 : account.unexplainedBytes;
  return contexts.length > 0 || account.returningBytes > 0 || unlistedBytes >= SMALLEST_CONTEXT_BYTES;
}

/** Whether the card is in Exclusive_Process mode, and a process other than the requester has it. */
export function takesNoOtherProcess(
  { device, memory, holders, assumesLeasesEnded }: Availability,
  asker: Asker,
  parent: LeaseEntry | null,
): boolean {
  if (!memory || !takesOneProcess(device)) return false;
  if (holders.length > 0) return holders.some((holder) => areTwoProcesses(holder, asker));
  return !parent && !assumesLeasesEnded && isOccupied(device, memory, asker);
}

export function obstacleAt(offer: Availability, request: Request): Obstacle | null {
  const { device, memory, holders } = offer;
  const { waiter } = request;
  const closed = outOfService(device);
  if (closed) return { kind: closed };
  if (!memory) return { kind: 'unreadable' };
  const otherVersion = holders.find(isOtherVersion);
  if (otherVersion) return { kind: 'other-version', lease: otherVersion };
  const limit = workerLimit([...holders, waiter]);
  if (holders.length >= limit) return { kind: 'workers', count: holders.length, limit };
  if (takesNoOtherProcess(offer, waiter, request.parent)) return { kind: 'one-process' };
  if (waiter.reservation.kind === 'unsized' && memory.returningBytes > 0) {
    return { kind: 'returning', bytes: memory.returningBytes };
  }
  const marginBytes = marginOn(offer, waiter, holders);
  if (memory.availableBytes >= neededBytes(request, memory, marginBytes)) return null;
  const share = leastFreeShare(request);
  if (share > 0 && memory.availableBytes < share * memory.wholeBytes)
    return { kind: 'too-full', availableBytes: Math.max(0, memory.availableBytes), share };
  return { kind: 'memory', availableBytes: Math.max(0, memory.availableBytes - marginBytes), marginBytes };
}

/**
 * Whether evicting this lease would still leave an Exclusive_Process card taken. A process that unloads a model keeps
 * its CUDA context.
 */
export const keepsExclusiveCard = (holder: Claim | LeaseEntry, { device }: Availability, asker: Asker) =>
  takesOneProcess(device) && 'attached' in holder && isInProcess(holder) && areTwoProcesses(holder, asker);

/** Whether a lease would give up its memory if this waiter asked, either now or once the lease is idle. */
export function yieldsTo(
  { eviction, priority, id }: Claim,
  { waiter, unresponsive }: Omit<Request, 'parent'>,
): boolean {
  if (!eviction || unresponsive?.has(id)) return false;
  if (eviction.stage) return true;
  return eviction.when === 'outranked' ? waiter.priority > priority : waiter.priority >= priority;
}

/**
 * Whether the device could take the request once its leases had ended, apart from those that never end and those in
 * `staying`.
 */
export function fitsOnceDrained(offer: Availability, request: Request, staying?: Set<Claim>): boolean {
  const { waiter } = request;
  // A resident lease never ends by itself, and nor does a lease such as a cached model, which waits to be evicted.
  const neverEnds = (holder: Claim) => holder.resident || (holder.eviction?.when ?? 'outranked') !== 'outranked';
  const stays = (holder: Claim) =>
    staying?.has(holder) ||
    (neverEnds(holder) && (!yieldsTo(holder, request) || keepsExclusiveCard(holder, offer, waiter)));
  const leavingResidents = offer.holders.filter((holder) => holder.resident && !stays(holder));
  const { device, memory, holders, assumesLeasesEnded } = without(offer, leavingResidents);
  if (!memory || outOfService(device)) return false;

  const left = holders.filter(stays);
  if (left.some(isOtherVersion) || left.length >= workerLimit([...left, waiter])) return false;
  if (takesOneProcess(device)) {
    const isTaken =
      !assumesLeasesEnded && holders.length + memory.returningBytes === 0 && isOccupied(device, memory, waiter);
    if (isTaken || left.some((holder) => areTwoProcesses(holder, waiter))) return false;
  }
  const isReturning = memory.account.view.leftovers.some(({ state }) => state === 'returning');
  const hasNothingToGain = left.length === holders.length && !isReturning;
  const needed = neededBytes(request, memory, marginOn(offer, waiter, left));
  if (hasNothingToGain) return memory.availableBytes >= needed;
  const stayingBytes = sum(left, (holder) => (holder.resident ? 0 : bytesHeldBy(holder, memory)));
  return memory.drainedBytes - stayingBytes >= needed;
}
