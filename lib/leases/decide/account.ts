// An account is the result of the sum for one device's memory, with the further figures that admission needs, and the
// floor to store in the ledger. docs/architecture.md explains the sum and its terms. Pure.
import type { DeviceMemory } from '../../probe/types';
import { type Floor, heldSize, isSameProcess, mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import { type CardView, computeSum, type Sum } from '../sum/available';
import { afterDrain } from '../sum/drained';
import { type Share, sharesOf } from '../usage/shares';

const MOST_OUTSIDERS = 256;

export interface Account extends Sum {
  view: CardView;
  /** The free memory of the device when nothing runs on it. */
  capacityBytes: number;
  freeBytes: number;
  /** Memory that is free, but that leases have reserved. */
  heldBackBytes: number;
  /** Memory of ended jobs that the driver may still be reclaiming. */
  returningBytes: number;
  /**
   * The driver lists processes and reads the total in two calls. This much listed memory may have been freed in
   * between, which only another reading can rule out.
   */
  unconfirmedBytes: number;
  /** Each lease's share, by lease id, including nested leases. */
  shares: Map<string, Share>;
  /** What would be available once every lease but the resident leases had ended. */
  drainedBytes: number;
  /** Memory that other processes use under no lease. */
  outsiderBytes: number;
  /** Memory that the reading process itself has, or is assumed to have kept, under no lease. */
  ownCacheBytes: number;
  /** The floor to store. If nothing has changed, it is the same object as `view.stored`. */
  floor: Floor;
}

export function computeAccount(memory: DeviceMemory, given: Omit<CardView, 'usedBytes'>, readAtMs: number): Account {
  const capacityBytes = memory.totalBytes - (memory.reservedBytes ?? 0);
  const view = { ...given, usedBytes: capacityBytes - memory.freeBytes };
  const card = computeSum(view);
  const shares = card.tallies.flatMap((tally) => sharesOf(tally, view));
  const { stayingBytes, returningBytes, calmBytes } = afterDrain(card, shares, view);
  // If the listed processes add up to more than the total, a job freed memory between the driver's two calls. That job
  // may allocate the memory again, so we keep it free.
  const freedMeanwhileBytes = Math.min(
    Math.max(0, -card.unexplainedBytes),
    sum(card.bundles, ({ usedBytes }) => usedBytes),
  );
  const ownCacheBytes = ownCache(card, view);
  const floor = floorToStore(card, view, calmBytes, readAtMs);
  return {
    ...card,
    view,
    heldBackBytes: freedMeanwhileBytes + sum(shares, ({ isNested, heldBackBytes }) => (isNested ? 0 : heldBackBytes)),
    returningBytes,
    unconfirmedBytes: unconfirmed(card, view),
    shares: new Map(shares.map((share) => [share.lease.id, share])),
    capacityBytes,
    freeBytes: memory.freeBytes,
    drainedBytes: capacityBytes - stayingBytes,
    outsiderBytes: Math.max(0, floor.outsideBytes - ownCacheBytes),
    ownCacheBytes,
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
function unconfirmed(card: Sum, { memoryId, usedBytes, stored }: CardView): number {
  const settling = new Set(card.tallies.at(-1)?.settling);
  const uncredited = card.group.filter((lease) => heldSize(lease, memoryId, false) === 0 || settling.has(lease));
  const hidingBytes =
    (stored ? card.expectedBytes : card.floorBytes) +
    sum([...card.leftoverBytes.values()], (bytes) => bytes) +
    sum(uncredited, (lease) => mostTakenBy(lease, memoryId));
  const listedBytes = usedBytes - card.unexplainedBytes - reportedIn(card);
  const bytes = Math.min(listedBytes, hidingBytes - card.unexplainedBytes);
  return bytes > NOISE_BYTES ? bytes : 0;
}

function ownCache({ observerBytes, outsiders, floorBytes }: Sum, { observer, releases }: CardView): number {
  const own = outsiders.filter(({ ancestry }) => ancestry.some(({ pid }) => pid === observer.pid));
  if (observerBytes)
    return Math.min(
      observerBytes,
      sum(own, ({ usedBytes }) => usedBytes),
    );
  const risenBytes = Math.max(0, ...releases.map(({ level }) => floorBytes - level.floorBytes));
  return Math.min(
    risenBytes,
    sum(releases, ({ bytes }) => bytes),
  );
}

function floorToStore(card: Sum, view: CardView, calmBytes: number, readAtMs: number): Floor {
  const { memoryId, stored, leftovers } = view;
  const { pidNamespace } = view.observer;
  const outsideBytes = card.floorBytes + sum(card.outsiders, ({ usedBytes }) => usedBytes);
  // If the memory under no lease has dropped, an outsider that another namespace listed may have exited, so we forget
  // those.
  const others = stored && outsideBytes >= stored.outsideBytes - NOISE_BYTES ? stored.outsiders : [];
  const elsewhere = others.filter((outsider) => outsider.pidNamespace !== pidNamespace);
  const here = card.outsiders.map(({ pid, usedBytes }) => ({ pid, pidNamespace, bytes: usedBytes }));
  // This bounds the leftovers. Reported usage is included, since a report still counts after its process has exited,
  // until the driver has reclaimed the memory and the card's total changes.
  const aboveBytes = Math.max(0, card.unexplainedBytes - card.floorBytes) + reportedIn(card);
  return {
    memoryId,
    // The new floor must be newer than the floor that it replaces, even if the clock has not advanced.
    atMs: Math.max(readAtMs, (stored?.atMs ?? 0) + 0.001),
    outsideBytes,
    outsiders: [...elsewhere, ...here].slice(-MOST_OUTSIDERS),
    calmBytes,
    leftoverBytes: new Map([...card.leftoverBytes].map(([id, bytes]) => [id, Math.min(bytes, aboveBytes)])),
    lastGrantMs: leftovers.reduce((last, { grantedAtMs }) => Math.max(last, grantedAtMs), stored?.lastGrantMs ?? 0),
  };
}

/** Whether storing `floor` would change no figure by more than `slackBytes`. */
export function isSameFloor(floor: Floor, stored: Floor, slackBytes: number): boolean {
  const isNear = (a: number, b: number) => Math.abs(a - b) <= slackBytes;
  const areAmong = ({ outsiders }: Floor, others: Floor) =>
    outsiders.every((one) =>
      isNear(one.bytes, others.outsiders.find((other) => isSameProcess(one, other))?.bytes ?? 0),
    );
  return (
    isNear(floor.outsideBytes, stored.outsideBytes) &&
    isNear(floor.calmBytes, stored.calmBytes) &&
    areAmong(floor, stored) &&
    areAmong(stored, floor) &&
    [...floor.leftoverBytes].every(([id, bytes]) => isNear(bytes, stored.leftoverBytes.get(id) ?? Infinity))
  );
}
