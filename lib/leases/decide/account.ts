// The sum for one memory, with what admission and the ledger take from it. Pure.
import type { DeviceMemory } from '../../probe/types';
import { type Floor, heldSize, isSameProcess, mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import { type CardView, computeSum, type Sum } from '../sum/available';
import { outlookOf } from '../sum/drained';
import { type Share, sharesOf } from '../usage/shares';

const MOST_OUTSIDERS = 256;

export interface Account extends Sum {
  view: CardView;
  /** What it has free when it is empty. */
  capacityBytes: number;
  freeBytes: number;
  /** Free, but promised to leases. */
  heldBackBytes: number;
  /** What may be on its way back from jobs that have ended. */
  returningBytes: number;
  /** Listed memory that may have been freed before the total was read. Only another reading can tell. */
  unconfirmedBytes: number;
  /** By lease id, also for nested leases. */
  shares: Map<string, Share>;
  /** What would be available once every lease but the residents had gone. */
  drainedBytes: number;
  /** In use by other processes, under no lease. */
  outsiderBytes: number;
  /** In use by the observer's own process under no lease, or so the floor assumes. */
  ownCacheBytes: number;
  /** What to store. It is the ledger's own object if nothing has changed. */
  floor: Floor;
}

export function computeAccount(memory: DeviceMemory, given: Omit<CardView, 'usedBytes'>, readAtMs: number): Account {
  const capacityBytes = memory.totalBytes - (memory.reservedBytes ?? 0);
  const view = { ...given, usedBytes: capacityBytes - memory.freeBytes };
  const card = computeSum(view);
  const shares = card.tallies.flatMap((tally) => sharesOf(tally, view));
  const { stayingBytes, returningBytes, calmBytes } = outlookOf(card, shares, view);
  // The list and the total are two calls. If the list has more, a lease has freed memory in between, and may want it again.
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
 * Unlisted memory hides a free between the two calls, by seeming to shrink as much. Where it is credited to a lease, more
 * is then held back for that lease, which makes up for it. The floor and all other unlisted memory do not.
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
  // When something has left, it may be what another namespace had listed.
  const others = stored && outsideBytes >= stored.outsideBytes - NOISE_BYTES ? stored.outsiders : [];
  const elsewhere = others.filter((outsider) => outsider.pidNamespace !== pidNamespace);
  const here = card.outsiders.map(({ pid, usedBytes }) => ({ pid, pidNamespace, bytes: usedBytes }));
  // A report outlasts the process that it is about, for as long as that process's memory is returning.
  const aboveBytes = Math.max(0, card.unexplainedBytes - card.floorBytes) + reportedIn(card);
  return {
    memoryId,
    // It must be newer than the floor that it is made from, even within one tick of the clock.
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
