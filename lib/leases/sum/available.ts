// The second part of the sum: it finds the floor, and from that how much memory is available. Pure.
//
//     available = capacity − measured leases − listed outsiders − the group − the floor
//
// Outsiders are processes without a lease, the group is the leases whose usage cannot be measured, and the floor is the
// memory in use that belongs to none of these. docs/architecture.md gives the rules. Since the driver reports free
// memory, the code computes the same result as free memory less what leases have reserved and not yet allocated.
import {
  type Floor,
  heldSize,
  isSameProcess,
  type LeaseEntry,
  type Leftover,
  mostTakenBy,
  type Outsider,
  type Requester,
  sum,
} from '../model/entries';
import { type Moment, msSince } from '../model/time';
import { type Release, restoresFloor } from '../usage/card-level';
import { type Bundle, type Measurement, type MemoryView, measure } from './measured';

export interface CardView extends MemoryView {
  /** The newest floor in the ledger. Undefined if that floor has been lost, or none has been stored yet. */
  stored: Floor | undefined;
  leftovers: Leftover[];
  /** Leases that the reading process itself has released, and whose memory may have been added to the floor. */
  releases: Release[];
  /** The GPU shares the host's RAM, so a rise in its usage may come from any program. */
  unified: boolean;
  now: Moment;
}

export interface Sum extends Measurement {
  /** Memory in use that belongs to no measured lease and no listed outsider. A torn reading can make it negative. */
  unexplainedBytes: number;
  /** The floor according to the ledger, before it is checked against the card. */
  lastFloorBytes: number;
  floorBytes: number;
  /** All the memory under no lease: the floor and the listed outsiders. */
  outsideBytes: number;
  /** What lies above the floor, which is what the group and the leftovers have allocated. */
  aboveBytes: number;
  /** The most that each leftover can still have, by the id of its lease, and the total of those amounts. */
  leftoverBytes: Map<string, number>;
  leftBytes: number;
}

export const bytesListedFor = (process: Requester, outsiders: Outsider[]) =>
  outsiders.find((each) => isSameProcess(each, process))?.bytes ?? 0;

/**
 * The ledger stores all the memory under no lease, so we take off what the same outsiders are still listed with. What
 * one of them has given up stays in the floor until the card shows that it is free, since the driver unlists a process
 * before its memory is back. Memory that a released lease may have kept is added, unless the stored floor includes it.
 */
function lastFloor({ stored, leftovers }: CardView, outsiders: Outsider[]): number {
  if (!stored) return Infinity;
  const listedBytes = sum(outsiders, (each) => Math.min(each.bytes, bytesListedFor(each, stored.outsiders)));
  const kept = leftovers.filter(({ state, leaseId }) => state === 'kept' && !stored.leftoverBytes.has(leaseId));
  return stored.outsideBytes - listedBytes + sum(kept, ({ bytes }) => bytes);
}

export function computeSum(view: CardView): Sum {
  const { memoryId, usedBytes, stored, leftovers } = view;
  const measurement = measure(null, view);
  const { bundles, group, outsiders } = measurement;
  const outsiderBytes = sum(outsiders, ({ bytes }) => bytes);
  const unexplainedBytes = usedBytes - outsiderBytes - sum(bundles, (bundle) => bundle.usedBytes);

  // Memory that the driver is reclaiming counts with the group, and its amount can only go down.
  const mostLeft = ({ state, leaseId, bytes }: Leftover) =>
    state === 'kept' ? 0 : Math.min(bytes, stored?.leftoverBytes.get(leaseId) ?? bytes);
  const leftBytes = sum(leftovers, mostLeft);
  const groupBytes = leftBytes + sum(group, (lease) => mostTakenBy(lease, memoryId));

  // If the card is back where it was before a lease that this process has released, so is the memory under no lease.
  // Any small rise is added, or many leases that each kept less than `NOISE_BYTES` would go unnoticed.
  const putBack = view.releases.flatMap((level) =>
    restoresFloor(level, view) ? level.outsideBytes - outsiderBytes + Math.max(0, usedBytes - level.usedBytes) : [],
  );
  // The floor keeps its last value, unless the card's usage is too high or too low for that value to be true.
  const lastFloorBytes = lastFloor(view, outsiders);
  const floorBytes = Math.max(0, unexplainedBytes - groupBytes, Math.min(lastFloorBytes, ...putBack, unexplainedBytes));
  return {
    ...measurement,
    unexplainedBytes,
    lastFloorBytes,
    floorBytes,
    outsideBytes: floorBytes + outsiderBytes,
    aboveBytes: Math.max(0, unexplainedBytes - floorBytes),
    leftBytes,
    leftoverBytes: new Map(leftovers.map((leftover) => [leftover.leaseId, mostLeft(leftover)])),
  };
}

/** Whether it is too early to trust that a rise in the card's usage is this unmeasured lease's. */
export const isSettling = ({ since, settled }: LeaseEntry, { unified, now, observer }: CardView) =>
  unified || (!settled && msSince(since, now) < observer.settleMs);

/**
 * Works out how much to keep free for a bundle or the group. We cannot tell which lease has the memory in use, so we
 * assume the worst. The memory first goes to leftovers (`returningBytes`) and to the leases that keep nothing free
 * (`markOf`), and only the rest (`spareBytes`) counts towards the other leases' sizes.
 */
export function tallyOf({ leases, usedBytes, source }: Bundle, view: CardView, returningBytes: number) {
  const sizeOf = (lease: LeaseEntry) => heldSize(lease, view.memoryId, source !== null);
  const mostOf = (lease: LeaseEntry) => Math.min(usedBytes, mostTakenBy(lease, view.memoryId));
  const markOf = (lease: LeaseEntry) => (sizeOf(lease) ? 0 : mostOf(lease));
  const settles = (lease: LeaseEntry) => source === null && isSettling(lease, view);
  const sizeBytes = sum(leases, sizeOf);
  const settlingBytes = sum(leases.filter(settles), sizeOf);
  const spareBytes = usedBytes - returningBytes - sum(leases, markOf);
  const heldBackBytes = Math.max(settlingBytes, sizeBytes - Math.max(0, spareBytes));
  /** What stays held back for the other leases if this lease grows, and is then assumed to have allocated nothing. */
  const heldBackBeside = (lease: LeaseEntry) =>
    Math.max(settles(lease) ? settlingBytes : -Infinity, sizeBytes - Math.max(0, spareBytes + markOf(lease))) -
    sizeOf(lease);
  return { sizeOf, mostOf, markOf, creditBytes: sizeBytes && Math.max(0, spareBytes), heldBackBytes, heldBackBeside };
}
