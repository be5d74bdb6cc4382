// Whose memory is whose, on one device. Admission, `status` and a job's own `usage()` all go by this. Pure.
import { ceilingOf, type LeaseEntry, type Leftover, sum } from '../model/entries';
import { msSince, type Now } from '../model/time';
import {
  abandonedSince,
  estimateByGrowth,
  estimateWithin,
  growthSince,
  type Levels,
  type Reference,
  referencesOf,
} from './by-growth';
import { holderBaseline, measureByProcess, observerIdleBytes, type ProcessView } from './by-process';
import type { ListedProcess } from './listed-processes';
import { holdsNothingBack, isMeasured, type Share } from './shares';

export interface MemoryView extends ProcessView {
  memoryId: string;
  inUseBytes: number;
  /** The GPU shares the host's RAM, so anything at all may have grown. */
  unified: boolean;
  leftovers: Leftover[];
  now: Now;
  /** How old a lease must be before an estimate ends its holding back. */
  settleMs: number;
}

export interface MemoryUsage {
  /** The outermost leases. A nested one lives within its parent's reservation. */
  shares: Share[];
  nestedShares: Share[];
  processes: ListedProcess[];
  outsiders: ListedProcess[];
  levels: Levels;
  /** What the visible processes have together. */
  listedBytes: number;
  references: Reference[];
  /** The part of the unexplained memory that was put down to leases and their leftovers. */
  claimedBytes: number;
  /** The most unlisted memory there can be for which no lease would be credited. */
  uncreditedAtMostBytes: number;
  returningAtMostBytes: number;
  /** Each cached leftover's size, and whether that was measured. */
  cached: Map<Leftover, { bytes: number; measured: boolean }>;
  /** What the observer's own process is measured to have beyond its leases. */
  ownIdleBytes: number;
  /** `holderBytes` for a lease that the observer takes now, by its parent. */
  holderBytes: Map<LeaseEntry | null, number | null>;
}

/** Whether an estimate of its memory is too early to go by. */
export const isSettling = (share: Share, { now, settleMs }: MemoryView) =>
  !isMeasured(share) && settleMs > 0 && msSince(share.lease.since, now) < settleMs;

function sharesWithin(parent: LeaseEntry | null, { nesting, memoryId }: MemoryView): Share[] {
  return nesting
    .childrenOf(parent)
    .toSorted((a, b) => msSince(b.since, a.since))
    .flatMap((lease) => {
      const holding = lease.holdings.find((held) => held.memoryId === memoryId);
      return holding ? { lease, holding, usedBytes: 0, source: null, creditBytes: 0, heldBackBytes: 0 } : [];
    });
}

/** `asksUnder` has the leases that the observer's requests are nested in. */
export function findUsage(view: MemoryView, asksUnder: Set<string | null>): MemoryUsage {
  const { leftovers, observer, now } = view;
  const shares = sharesWithin(null, view);
  const caches = leftovers.filter(({ state }) => state === 'cached');
  const measured = measureByProcess(shares, caches, view);
  const ownIdleBytes = observerIdleBytes(shares, measured, observer);

  const measuredBytes = sum(shares, (share) => share.usedBytes) + sum([...measured.cached.values()], (bytes) => bytes);
  const listedBytes = sum(view.processes, ({ visible, usedBytes }) => (visible ? (usedBytes ?? 0) : 0));
  const levels = {
    outsideBytes: view.inUseBytes - measuredBytes,
    unexplainedBytes: Math.max(0, view.inUseBytes - listedBytes),
  };

  const references = referencesOf(shares, leftovers);
  const reference = view.unified ? undefined : references.at(-1);
  const abandonedBytes = reference ? abandonedSince(reference, leftovers, now) : 0;
  const growth = reference ? Math.max(0, growthSince(reference, levels, observer.pidNamespace) - abandonedBytes) : 0;
  const candidates = {
    returningBytes: sum(leftovers, ({ state, bytes }) => (state === 'returning' ? bytes : 0)),
    cached: caches.filter((cache) => !measured.cached.has(cache)),
    shares: shares.filter((share) => !isMeasured(share)),
    isCautious: (share: Share) => holdsNothingBack(share) || isSettling(share, view),
  };
  const estimated = estimateByGrowth(growth, candidates);

  const holderBytes = new Map<LeaseEntry | null, number | null>([[null, holderBaseline(shares, measured, observer)]]);
  const within = (parent: Share): Share[] => {
    const children = sharesWithin(parent.lease, view);
    if (children.length === 0 && !asksUnder.has(parent.lease.id)) return [];
    holderBytes.set(parent.lease, holderBaseline(children, measureByProcess(children, [], view), observer));
    estimateWithin(parent, children);
    return [...children, ...children.flatMap(within)];
  };

  return {
    shares,
    nestedShares: shares.flatMap(within),
    processes: view.processes,
    outsiders: measured.outsiders,
    levels,
    listedBytes,
    references,
    claimedBytes: growth - estimated.unclaimedBytes,
    uncreditedAtMostBytes:
      abandonedBytes +
      candidates.returningBytes +
      sum(candidates.cached, ({ bytes }) => bytes) +
      sum(candidates.shares.filter(candidates.isCautious), ({ lease }) => ceilingOf(lease)),
    returningAtMostBytes: candidates.returningBytes,
    cached: new Map(
      caches.map((cache) => {
        const bytes = measured.cached.get(cache) ?? estimated.cachedBytes.get(cache) ?? 0;
        return [cache, { bytes, measured: measured.cached.has(cache) }];
      }),
    ),
    ownIdleBytes,
    holderBytes,
  };
}
