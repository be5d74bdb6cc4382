// The second part of the sum: it finds the floor, and from that how much memory is available. Pure.
//
//     available = capacity − measured leases − listed outsiders − the group − the floor
//
// Outsiders are processes without a lease, the group is the leases whose usage cannot be measured, and the floor is the
// memory in use that belongs to none of these. docs/architecture.md gives the rules. Since the driver reports free
// memory, the code computes the same result as free memory less what leases have reserved and not yet allocated.
import { isFromCounter } from '../../probe/counter-trust';
import { type Floor, heldSize, type LeaseEntry, type Leftover, mostTakenBy, sum } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import { isBackAt, type Release } from '../usage/card-level';
import { type Bundle, type Measurement, type MemoryView, measure } from './measured';

export interface CardView extends MemoryView {
  /** The newest floor in the ledger. Undefined if that floor has been lost, or none has been stored yet. */
  stored: Floor | undefined;
  leftovers: Leftover[];
  /** Leases that the reading process itself has released, and whose memory may have been added to the floor. */
  releases: Release[];
  /** The GPU shares the host's RAM, so a rise in its usage may come from any program. */
  unified: boolean;
  settleMs: number;
  now: Moment;
}

/** The usage of one bundle of leases, or of the group, compared with what those leases have reserved. */
export interface Tally extends Bundle {
  /** The part of `usedBytes` that we attribute to ended leases whose memory the driver is still reclaiming. */
  returningBytes: number;
  /**
   * The most that can be in use by those of the leases that keep nothing free: marked as allocated, or with no size.
   */
  markedBytes: number;
  /** The total size of the remaining leases. */
  sizeBytes: number;
  /** The leases whose whole size is kept free, because we cannot yet trust that a rise in usage is theirs. */
  settling: LeaseEntry[];
  heldBackBytes: number;
}

export interface Sum extends Measurement {
  /**
   * Memory in use that belongs to no measured lease and no listed outsider. It is negative if a process freed memory
   * between the driver's two calls.
   */
  unexplainedBytes: number;
  /**
   * Three values of the floor: as the ledger has it; corrected by what the reading process knows of its own releases;
   * and finally clamped to what the card's usage allows.
   */
  lastFloorBytes: number;
  expectedBytes: number;
  floorBytes: number;
  /**
   * A leftover for outsiders that have just exited. It is not in the ledger yet, and whoever stores this floor adds it.
   */
  departed: Leftover | undefined;
  /** The most that each leftover can still have, by the id of its lease. */
  leftoverBytes: Map<string, number>;
  /** One tally for each bundle, and a last tally for the group. */
  tallies: Tally[];
}

const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/**
 * Works out how much to keep free for some leases. We cannot tell which of them has the memory in use, so we assume the
 * worst: it is first attributed to leftovers and to leases that keep nothing free, and only the rest reduces what is
 * kept free.
 */
export function tallyOf(bundle: Bundle, memoryId: string, returningBytes = 0, settling: LeaseEntry[] = []): Tally {
  const { leases, usedBytes, source } = bundle;
  const mostOf = (lease: LeaseEntry) => Math.min(usedBytes, mostTakenBy(lease, memoryId));
  const markedBytes = sum(leases, (lease) => (heldSize(lease, memoryId, true) > 0 ? 0 : mostOf(lease)));
  const sizeBytes = sum(leases, (lease) => heldSize(lease, memoryId, source !== null));
  const creditBytes = Math.max(0, usedBytes - returningBytes - markedBytes);
  const settlingBytes = sum(settling, (lease) => heldSize(lease, memoryId, false));
  const heldBackBytes = Math.max(settlingBytes, sizeBytes - creditBytes);
  return { leases, usedBytes, source, returningBytes, markedBytes, sizeBytes, settling, heldBackBytes };
}

/**
 * Turns the stored figure into this process's floor. The ledger stores all memory that is under no lease, so we
 * subtract the outsiders that the driver still lists here. The driver stops listing a process before it has reclaimed
 * the memory, so outsiders that have exited become a leftover. On a card with no leases they may have exited long ago,
 * so there they stay in the floor, which the card's usage then corrects exactly.
 */
function storedFloor(
  view: CardView,
  { bundles, group, outsiders }: Measurement,
): { bytes: number; departed?: Leftover } {
  const { stored, processes, leftovers, observer, memoryId, now } = view;
  if (!stored) return { bytes: Infinity };
  const known = stored.outsiders.filter(({ pidNamespace }) => pidNamespace === observer.pidNamespace);
  const bytesAmong = (listed: { pid: number }[]) =>
    sum(known, ({ pid, bytes }) => (listed.some((each) => each.pid === pid) ? bytes : 0));
  const isIdle = bundles.length + group.length === 0 && !leftovers.some(({ state }) => state === 'returning');
  const goneBytes = isIdle ? 0 : bytesAmong(known) - bytesAmong(processes);
  const bytes = stored.outsideBytes - bytesAmong(outsiders) - goneBytes;
  if (goneBytes === 0) return { bytes };
  const leaseId = `outsiders${Math.round(now.clockMs * 1000)}`;
  return {
    bytes,
    departed: { state: 'returning', leaseId, memoryId, bytes: goneBytes, grantedAtMs: 0, endedAtMs: now.clockMs },
  };
}

/**
 * The floor that we expect before checking it against the card. Memory that a released lease may have kept is normally
 * added to the floor. For its own releases, this process may know better: the driver lists what it has kept, or the
 * card's usage is back where it was before the lease.
 */
function expectedFloor(view: CardView, measurement: Measurement, storedBytes: number, kept: Leftover[]): number {
  const { observerBytes, listsOutsiders } = measurement;
  const isListed = Boolean(observerBytes) && listsOutsiders && !view.processes.some(isFromCounter);
  const listedIds = view.releases.flatMap(({ leaseId, wasInProcess }) => (isListed && wasInProcess ? leaseId : []));
  const unlisted = kept.filter(({ leaseId }) => !listedIds.includes(leaseId));
  const putBack = view.releases.flatMap(({ level }) =>
    // Keep any small rise, or many leases that each left less than `NOISE_BYTES` behind would go unnoticed.
    isBackAt(level, view) ? level.floorBytes + Math.max(0, view.usedBytes - level.usedBytes) : [],
  );
  return Math.min(storedBytes + sum(unlisted, ({ bytes }) => bytes), ...putBack);
}

export function computeSum(view: CardView): Sum {
  const { memoryId, stored, unified, settleMs, now } = view;
  const measurement = measure(null, view);
  const { bundles, group, outsiders } = measurement;
  const unexplainedBytes = view.usedBytes - sum([...bundles, ...outsiders], ({ usedBytes }) => usedBytes);

  const { bytes: storedBytes, departed } = storedFloor(view, measurement);
  const leftovers = departed ? [...view.leftovers, departed] : view.leftovers;
  // Memory that a process may have kept is added to the floor, once. Memory that the driver is reclaiming counts with
  // the group, and its amount can only go down.
  const kept = leftovers.filter(({ state, leaseId }) => state === 'kept' && !stored?.leftoverBytes.has(leaseId));
  const mostLeft = ({ state, leaseId, bytes }: Leftover) =>
    state === 'kept' ? 0 : Math.min(bytes, stored?.leftoverBytes.get(leaseId) ?? bytes);
  const leftBytes = sum(leftovers, mostLeft);
  const groupBytes = leftBytes + sum(group, (lease) => mostTakenBy(lease, memoryId));

  // The floor keeps its last value, unless the card's usage is too high or too low for that value to be true.
  const expectedBytes = expectedFloor(view, measurement, storedBytes, kept);
  const floorBytes = Math.max(0, clamp(expectedBytes, unexplainedBytes - groupBytes, unexplainedBytes));
  const aboveBytes = Math.max(0, unexplainedBytes - floorBytes);

  const settling = group.filter(({ since, settled }) => unified || (!settled && msSince(since, now) < settleMs));
  const ofGroup = { leases: group, usedBytes: aboveBytes, source: null };
  return {
    ...measurement,
    unexplainedBytes,
    lastFloorBytes: storedBytes + sum(kept, ({ bytes }) => bytes),
    expectedBytes,
    floorBytes,
    departed,
    leftoverBytes: new Map(leftovers.map((leftover) => [leftover.leaseId, mostLeft(leftover)])),
    tallies: [
      ...bundles.map((bundle) => tallyOf(bundle, memoryId)),
      tallyOf(ofGroup, memoryId, Math.min(aboveBytes, leftBytes), settling),
    ],
  };
}
