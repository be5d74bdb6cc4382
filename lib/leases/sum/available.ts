// The second part of the sum: the floor, and from that what is available. docs/architecture.md gives the rules. Pure.
//
//     available = capacity − measured leases − listed outsiders − the group − the floor
//
// The driver gives what is free, so this is worked out as free memory less what leases have reserved and not taken yet.
import { isFromCounter } from '../../probe/counter-trust';
import { type Floor, heldSize, type LeaseEntry, type Leftover, mostTakenBy, sum } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import { isBackAt, type Release } from '../usage/card-level';
import { type Bundle, type Measurement, type MemoryView, measure } from './measured';

export interface CardView extends MemoryView {
  /** The newest in the ledger. Undefined if that is lost, or there has been none. */
  stored: Floor | undefined;
  leftovers: Leftover[];
  /** The observer's own releases that may have raised the floor. */
  releases: Release[];
  /** The GPU shares the host's RAM, so anything at all may have grown. */
  unified: boolean;
  settleMs: number;
  now: Moment;
}

/** A bundle or the group, set against what its leases have reserved. */
export interface Tally extends Bundle {
  /** The part of `usedBytes` that goes to the group's leftovers. */
  returningBytes: number;
  /** The most that its leases can have for which nothing is held back. */
  markedBytes: number;
  /** The sizes of its other leases. */
  sizeBytes: number;
  /** Those that are also held back in full from what is free. */
  settling: LeaseEntry[];
  heldBackBytes: number;
}

export interface Sum extends Measurement {
  /** In use, and neither a measured lease's nor a listed outsider's. A torn reading can make it negative. */
  unexplainedBytes: number;
  /** The floor as the ledger gives it; as the observer expected it; and as the card allows it. */
  lastFloorBytes: number;
  expectedBytes: number;
  floorBytes: number;
  /** A leftover that is not in the ledger yet. Whoever stores this floor adds it. */
  departed: Leftover | undefined;
  /** The most that each leftover can still have, by the id of its lease. */
  leftoverBytes: Map<string, number>;
  /** Each bundle's, and last the group's. */
  tallies: Tally[];
}

const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/** In doubt, hold back: memory goes first to leftovers, and to leases for which that frees nothing. */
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
 * The ledger stores all that is under no lease, with the outsiders that each PID namespace listed. The reader takes off
 * those that it still lists. The driver unlists a process before its memory is back, so those that have gone become a
 * leftover. On an idle card they may have gone long ago, and they stay in the floor, which is then exact.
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

/** A holder knows more than the ledger about its own releases: the driver lists what it has kept, or the card is back. */
function expectedFloor(view: CardView, measurement: Measurement, storedBytes: number, kept: Leftover[]): number {
  const { observerBytes, listsOutsiders } = measurement;
  const isListed = Boolean(observerBytes) && listsOutsiders && !view.processes.some(isFromCounter);
  const listedIds = view.releases.flatMap(({ leaseId, wasInProcess }) => (isListed && wasInProcess ? leaseId : []));
  const unlisted = kept.filter(({ leaseId }) => !listedIds.includes(leaseId));
  const putBack = view.releases.flatMap(({ level }) =>
    // Many small gains, each within the noise, must still add up.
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
  // What a process may have kept is added to the floor once. What is returning stays in the group, and only shrinks.
  const kept = leftovers.filter(({ state, leaseId }) => state === 'kept' && !stored?.leftoverBytes.has(leaseId));
  const mostLeft = ({ state, leaseId, bytes }: Leftover) =>
    state === 'kept' ? 0 : Math.min(bytes, stored?.leftoverBytes.get(leaseId) ?? bytes);
  const leftBytes = sum(leftovers, mostLeft);
  const groupBytes = leftBytes + sum(group, (lease) => mostTakenBy(lease, memoryId));

  // The floor keeps its last value, unless the card proves that wrong.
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
