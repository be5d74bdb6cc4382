// An account is the result of the sum for one device's memory, with the further figures that admission needs, and the
// floor to store in the ledger. docs/architecture.md explains the sum and its terms. Pure.
import type { DeviceMemory } from '../../probe/types';
import { type Floor, heldSize, mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import { bytesListedFor, type CardView, computeSum, isSettling, type Sum } from '../sum/available';
import { type AfterDrain, afterDrain } from '../sum/drained';
import { type Share, sharesOf } from '../usage/shares';

const MOST_OUTSIDERS = 256;

export interface Account extends Sum, AfterDrain {
  view: CardView;
  /** The free memory of the device when nothing runs on it. */
  capacityBytes: number;
  freeBytes: number;
  /** Memory that is free, but that leases have reserved. */
  heldBackBytes: number;
  /**
   * The driver lists processes and reads the total in two calls. This much listed memory may have been freed in
   * between, which only another reading can rule out.
   */
  unconfirmedBytes: number;
  /** Each lease's share, by lease id, including nested leases. */
  shares: Map<string, Share>;
  /** Memory that the reading process itself has, or is assumed to have kept, under no lease. */
  ownCacheBytes: number;
  /** The floor to store. If nothing has changed, it is the same object as `view.stored`. */
  floor: Floor;
}

export function computeAccount(memory: DeviceMemory, given: Omit<CardView, 'usedBytes'>, readAtMs: number): Account {
  const capacityBytes = memory.totalBytes - (memory.reservedBytes ?? 0);
  const view = { ...given, usedBytes: capacityBytes - memory.freeBytes };
  const card = computeSum(view);
  const { bundles, group, outsiders, aboveBytes, leftBytes, unexplainedBytes } = card;
  const shares = [
    ...bundles.flatMap((bundle) => sharesOf(bundle, view)),
    ...sharesOf({ leases: group, usedBytes: aboveBytes, source: null }, view, Math.min(aboveBytes, leftBytes)),
  ];
  const drained = afterDrain(card, shares, view, capacityBytes);
  // If the listed processes add up to more than the total, a job freed memory between the driver's two calls. That job
  // may allocate the memory again, so we keep it free.
  const measuredBytes = sum(bundles, ({ usedBytes }) => usedBytes);
  const freedMeanwhileBytes = Math.min(Math.max(0, -unexplainedBytes), measuredBytes);
  const floor = floorToStore(card, view, drained.calmBytes, readAtMs);
  return {
    ...card,
    ...drained,
    view,
    capacityBytes,
    freeBytes: memory.freeBytes,
    heldBackBytes: freedMeanwhileBytes + sum(shares, ({ isNested, heldBackBytes }) => (isNested ? 0 : heldBackBytes)),
    unconfirmedBytes: unconfirmed(card, view),
    shares: new Map(shares.map((share) => [share.lease.id, share])),
    ownCacheBytes: bytesListedFor(view.observer, outsiders) || unlistedCache(card, view),
    floor: view.stored && isSameFloor(floor, view.stored, 0) ? view.stored : floor,
  };
}

const reportedIn = ({ bundles }: Sum) => sum(bundles, ({ source, usedBytes }) => (source === 'report' ? usedBytes : 0));

/**
 * How much a job may have freed between the driver's two calls without our noticing. Such a free makes the unlisted
 * memory seem smaller by the same amount. That is harmless if the unlisted memory counts towards a lease's size,
 * because more is then kept free for that lease. It is not harmless for the floor and the other unlisted memory, which
 * this function adds up.
 */
function unconfirmed(card: Sum, view: CardView): number {
  const { memoryId, usedBytes, stored } = view;
  const uncredited = card.group.filter((lease) => heldSize(lease, memoryId, false) === 0 || isSettling(lease, view));
  const uncreditedBytes = sum(uncredited, (lease) => mostTakenBy(lease, memoryId));
  const hidingBytes = (stored ? card.lastFloorBytes : card.floorBytes) + card.leftBytes + uncreditedBytes;
  const bytes = Math.min(usedBytes - reportedIn(card), hidingBytes) - card.unexplainedBytes;
  return bytes > NOISE_BYTES ? bytes : 0;
}

/** How far the floor has risen since the reading process took the leases that it has released, up to their sizes. */
function unlistedCache({ floorBytes }: Sum, { releases }: CardView): number {
  const risenBytes = Math.max(0, ...releases.map((level) => floorBytes - level.floorBytes));
  return Math.min(
    risenBytes,
    sum(releases, ({ bytes }) => bytes),
  );
}

function floorToStore(card: Sum, view: CardView, calmBytes: number, readAtMs: number): Floor {
  const { memoryId, stored, leftovers, observer } = view;
  const elsewhere = stored?.outsiders.filter(({ pidNamespace }) => pidNamespace !== observer.pidNamespace) ?? [];
  // This bounds the leftovers. Reported usage is included, since a report still counts after its process has exited,
  // until the driver has reclaimed the memory and the card's total changes.
  const mostBytes = card.aboveBytes + reportedIn(card);
  return {
    memoryId,
    // The new floor must be newer than the floor that it replaces, even if the clock has not advanced.
    atMs: Math.max(readAtMs, (stored?.atMs ?? 0) + 0.001),
    outsideBytes: card.outsideBytes,
    outsiders: [...elsewhere, ...card.outsiders].slice(-MOST_OUTSIDERS),
    calmBytes,
    leftoverBytes: new Map([...card.leftoverBytes].map(([id, bytes]) => [id, Math.min(bytes, mostBytes)])),
    lastGrantMs: leftovers.reduce((last, { grantedAtMs }) => Math.max(last, grantedAtMs), stored?.lastGrantMs ?? 0),
  };
}

/** Whether storing `floor` would change no figure by more than `slackBytes`. */
export function isSameFloor(floor: Floor, stored: Floor, slackBytes: number): boolean {
  const isNear = (a: number, b = Infinity) => Math.abs(a - b) <= slackBytes;
  return (
    isNear(floor.outsideBytes, stored.outsideBytes) &&
    isNear(floor.calmBytes, stored.calmBytes) &&
    floor.outsiders.every((each) => isNear(each.bytes, bytesListedFor(each, stored.outsiders))) &&
    [...floor.leftoverBytes].every(([id, bytes]) => isNear(bytes, stored.leftoverBytes.get(id)))
  );
}
