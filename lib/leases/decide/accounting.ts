// From who uses what to how much must be held back, and how much waiting would bring. Pure.
import type { DeviceMemory } from '../../probe/types';
import {
  type Baseline,
  ceilingOf,
  isInProcess,
  isSameProcess,
  NOISE_BYTES,
  type Requester,
  sum,
} from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { ListedProcess } from '../usage/listed-processes';
import { findUsage, isSettling, type MemoryUsage, type MemoryView } from '../usage/memory-usage';
import { isMeasured, type Share } from '../usage/shares';

/** The state of one memory. */
export interface Account {
  usage: MemoryUsage;
  /** What it has free when it is empty. */
  capacityBytes: number;
  freeBytes: number;
  /** Free, but promised to leases. */
  heldBackBytes: number;
  /** Listed memory that may have been freed before the total was read. Only another reading can tell. */
  unconfirmedBytes: number;
  /** In use, and probably on its way back. */
  returningBytes: number;
  /** What would be available once every lease but the residents had gone. */
  drainedBytes: number;
  /** In use by other processes, under no lease. */
  outsiderBytes: number;
  /** In use by the observer's own process, under no lease. */
  ownCacheBytes: number;
  /** What a lease granted now records. */
  baseline: Pick<Baseline, 'outsideBytes' | 'unexplainedBytes' | 'floorBytes'>;
}

const clamp = (value: number, most: number) => Math.max(0, Math.min(value, most));
const used = (share: Share) => share.usedBytes;
const reserved = ({ lease }: Share) => reservedBytes(lease.reservation);
const isAllocated = ({ lease }: Share) => lease.reservation.state === 'allocated';

export function computeAccount(
  memory: DeviceMemory,
  given: Omit<MemoryView, 'inUseBytes'>,
  asksUnder: Set<string | null>,
): Account {
  const capacityBytes = memory.totalBytes - (memory.reservedBytes ?? 0);
  const view = { ...given, inUseBytes: capacityBytes - memory.freeBytes };
  const usage = findUsage(view, asksUnder);
  const { shares, levels, claimedBytes } = usage;

  const lentOut = ({ lease }: Share) =>
    sum(usage.nestedShares, (child) =>
      view.nesting.parentOf(child.lease) === lease
        ? Math.max(0, reserved(child) - (isMeasured(child) ? child.usedBytes : 0))
        : 0,
    );
  for (const share of shares) {
    share.creditBytes = isSettling(share, view) ? 0 : share.usedBytes;
    share.heldBackBytes = isAllocated(share) ? lentOut(share) : Math.max(0, reserved(share) - share.creditBytes);
  }
  // The list and the total are two calls. If the list has more, someone freed memory in between, and may want it again.
  const creditBytes = sum(shares, (share) => (isAllocated(share) ? 0 : reserved(share) - share.heldBackBytes));
  const freedMeanwhile = clamp(usage.listedBytes - view.inUseBytes, creditBytes);

  const { foreignBytes, floorBytes, returningBytes, gainBytes } = presume(usage, view);
  const caches = [...usage.cached];
  const own = caches.find(([cache]) => isSameProcess(cache, view.observer))?.[1].bytes ?? 0;
  const ownCacheBytes = Math.max(usage.ownIdleBytes, own);
  return {
    usage,
    capacityBytes,
    freeBytes: memory.freeBytes,
    heldBackBytes: sum(shares, (share) => share.heldBackBytes) + freedMeanwhile,
    unconfirmedBytes: unconfirmed(usage, view),
    returningBytes,
    drainedBytes: Math.min(capacityBytes, memory.freeBytes + gainBytes),
    outsiderBytes: Math.max(0, foreignBytes + sum(caches, ([, { bytes }]) => bytes) - ownCacheBytes),
    ownCacheBytes,
    // Growth that nobody claimed moves the baseline up, so that it is never credited to a newcomer.
    baseline: {
      outsideBytes: levels.outsideBytes - claimedBytes,
      unexplainedBytes: levels.unexplainedBytes - claimedBytes,
      floorBytes,
    },
  };
}

/** Unlisted memory hides a free between the two calls: it seems to have shrunk by as much. */
function unconfirmed(usage: MemoryUsage, { inUseBytes, observer }: MemoryView): number {
  const { levels, listedBytes, references } = usage;
  const reference = references.at(-1);
  if (!reference) return 0;
  const unlistedBytes = inUseBytes - listedBytes;
  const shrunkBytes =
    reference.pidNamespace === observer.pidNamespace
      ? reference.baseline.unexplainedBytes - unlistedBytes
      : reference.baseline.outsideBytes - levels.outsideBytes;
  const bytes = clamp(shrunkBytes + usage.uncreditedAtMostBytes, listedBytes);
  return bytes > NOISE_BYTES ? bytes : 0;
}

/**
 * What may go when the leases do. This decides only who waits, never who starts, so it needs no evidence: a process
 * outside a job's tree (`run -- docker run`) is presumed to be the job's if it came with it.
 */
function presume(usage: MemoryUsage, { unified, observer }: MemoryView) {
  const { shares, levels, references, returningAtMostBytes } = usage;
  const untied = shares.filter((share) => !isMeasured(share));
  const ceilings = (group: Share[]) => sum(group, ({ lease }) => ceilingOf(lease));
  const passing = (group: Share[]) => group.filter(({ lease }) => !lease.resident);
  const residents = (group: Share[]) => group.filter(({ lease }) => lease.resident);

  const reference = references.at(-1);
  const lastFloor = reference
    ? Math.min(
        reference.baseline.floorBytes,
        olderThanJobs(usage, untied, observer) + levels.unexplainedBytes - usage.claimedBytes,
      )
    : levels.outsideBytes - levels.unexplainedBytes;
  let left = Math.max(usage.claimedBytes, levels.outsideBytes - lastFloor);
  let presumedBytes = 0;
  const take = (most: number) => {
    const taken = clamp(most, left);
    left -= taken;
    presumedBytes += taken;
    return taken;
  };
  take(sum([...usage.cached.values()], ({ bytes, measured }) => (measured ? 0 : bytes)));
  take(ceilings(residents(untied).filter(isAllocated)));
  const returningBytes = take(returningAtMostBytes);
  const passingBytes = take(ceilings(passing(untied)));
  const loading = residents(untied).filter((share) => !isAllocated(share));
  const loadedBytes = Math.min(take(ceilings(loading)), unified ? 0 : usage.claimedBytes, sum(loading, reserved));

  // With nothing to go by, what was presumed to return is not left out.
  const foreignBytes = levels.outsideBytes - (references.length > 0 ? presumedBytes : 0);
  const measured = shares.filter(isMeasured);
  const residentsNeed = sum(residents(measured), (share) => share.heldBackBytes) + sum(loading, reserved) - loadedBytes;
  return {
    foreignBytes,
    // A floor that is too high starves a large request for good. One that is too low costs one drain, and is then put right.
    floorBytes:
      references.length > 0 && passing(untied).length + returningAtMostBytes > 0
        ? Math.min(lastFloor, foreignBytes)
        : foreignBytes,
    returningBytes: returningBytes > NOISE_BYTES ? returningBytes : 0,
    gainBytes: sum(passing(measured), used) + passingBytes + returningBytes - residentsNeed,
  };
}

/** What the listed outsiders have that were there before any of `jobs`. It shows when one has left. */
function olderThanJobs({ processes, shares }: MemoryUsage, jobs: Share[], { pidNamespace }: Requester): number {
  const here = (group: Share[]) =>
    group.map(({ lease }) => lease).filter((lease) => lease.pidNamespace === pidNamespace);
  const firstTicks = Math.min(
    ...here(jobs).flatMap(({ attached }) => attached.map(({ startTicks }) => startTicks ?? Infinity)),
  );
  const leasedPids = here(shares).flatMap((lease) =>
    isInProcess(lease) ? lease.pid : lease.attached.map(({ pid }) => pid),
  );
  const isOlderOutsider = ({ visible, ancestry }: ListedProcess) =>
    visible && (ancestry[0]?.startTicks ?? 0) < firstTicks && !ancestry.some(({ pid }) => leasedPids.includes(pid));
  const holdersOwn = sum(shares, ({ lease, holding }) => (isInProcess(lease) ? (holding.holderBytes ?? 0) : 0));
  return holdersOwn + sum(processes.filter(isOlderOutsider), ({ usedBytes }) => usedBytes ?? 0);
}
