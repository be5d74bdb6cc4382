// Divides the usage of leases that are measured together, or not at all, into a share for each lease. Shares are used
// for `status`, peaks and resizing. They never decide whether a new request starts. Pure.
import {
  ceilingOf,
  heldSize,
  isMarked,
  type LeaseEntry,
  mostTakenBy,
  NOISE_BYTES,
  reservedSize,
  sum,
} from '../model/entries';
import { type Tally, tallyOf } from '../sum/available';
import { type MemoryView, measure } from '../sum/measured';
import type { UsageSource } from '../types';

/** One lease's figures on one device's memory. */
export interface Share {
  lease: LeaseEntry;
  isNested: boolean;
  isMeasured: boolean;
  /** Whether `usedBytes` includes no other lease's memory, so that `vram: 'auto'` may learn from it. */
  isAlone: boolean;
  usedBytes: number;
  /** Where `usedBytes` comes from. Null while there is no sign of the lease's job on the card. */
  source: UsageSource | null;
  /** The most memory that the lease can be using. */
  mostBytes: number;
  /**
   * The lease may not shrink below this. For leases in one process, it is the usage that the others' sizes cannot
   * cover.
   */
  leastSizeBytes: number;
  /** What its nested leases have reserved and are not measured to have allocated. */
  lentBytes: number;
  /** What the lease has reserved and is not known to have allocated. */
  heldBackBytes: number;
  /**
   * If the lease grows, this much of its new size is already counted by the sum, so only the rest has to be available.
   */
  countedBytes: number;
}

/** Splits `bytes` into whole numbers that are proportional to `weights`, and add up to `bytes`. */
function split(bytes: number, weights: number[], round: (bytes: number) => number): number[] {
  const all = sum(weights, (weight) => weight);
  let [weightSoFar, bytesSoFar] = [0, 0];
  return weights.map((weight) => {
    const before = bytesSoFar;
    weightSoFar += weight;
    bytesSoFar = all > 0 ? round(bytes * (weightSoFar / all)) : 0;
    return bytesSoFar - before;
  });
}

/** The share of each lease in a tally, split by size, and the shares of all leases nested in them. */
export function sharesOf(tally: Tally, view: MemoryView, isNested = false): Share[] {
  const { leases, usedBytes, source, returningBytes, markedBytes, sizeBytes, settling, heldBackBytes } = tally;
  const isMeasured = source !== null;
  const isAlone = leases.length === 1 && returningBytes <= NOISE_BYTES;
  const mostOf = (lease: LeaseEntry) => Math.min(usedBytes, mostTakenBy(lease, view.memoryId));
  const sizes = leases.map((lease) => heldSize(lease, view.memoryId, isMeasured));
  const marks = leases.map((lease, index) => (sizes[index] ? 0 : mostOf(lease)));
  const livingBytes = usedBytes - returningBytes;
  const creditBytes = sizeBytes > 0 ? Math.max(0, livingBytes - markedBytes) : 0;
  const credits = split(creditBytes, sizes, Math.floor);
  const markedParts = split(livingBytes - creditBytes, marks, Math.floor);
  const heldParts = split(heldBackBytes, sizes, Math.ceil);
  const settlingBytes = sum(settling, (lease) => heldSize(lease, view.memoryId, false));
  const isSettling = new Set(settling);
  const ceilings = sum(leases, (lease) => Math.min(usedBytes, ceilingOf(lease)));

  return leases.flatMap((lease, index) => {
    const [size = 0, mark = 0] = [sizes[index], marks[index]];
    const ownBytes = isAlone ? usedBytes : (credits[index] ?? 0) + (markedParts[index] ?? 0);
    const ceilingBytes = Math.min(usedBytes, ceilingOf(lease));
    const nested = nestedShares(lease, isMeasured ? 0 : mostOf(lease), isAlone, view);
    const children = nested.filter((child) => view.nesting.parentOf(child.lease) === lease);
    const lentBytes = sum(children, (child) =>
      Math.max(0, reservedSize(child.lease) - (child.isMeasured ? child.usedBytes : 0)),
    );
    const heldForChildren = isMarked(lease) ? lentBytes : 0;
    // A lease that grows is assumed to have allocated nothing. This is what would then be kept free for the other
    // leases.
    const heldForOthers = Math.max(
      sizeBytes - size - Math.max(0, livingBytes - markedBytes + mark),
      isSettling.has(lease) ? settlingBytes - size : -Infinity,
    );
    const share: Share = {
      lease,
      isNested,
      isMeasured,
      isAlone,
      usedBytes: ownBytes,
      source:
        isMeasured && isAlone && source !== 'counter' ? 'process' : isMeasured || ownBytes > 0 ? 'estimate' : null,
      mostBytes: isMeasured && isAlone ? usedBytes : ceilingBytes,
      leastSizeBytes: isMeasured ? Math.max(0, usedBytes - (ceilings - ceilingBytes)) : mostOf(lease),
      lentBytes,
      heldBackBytes: (heldParts[index] ?? 0) + heldForChildren,
      countedBytes: heldBackBytes + heldForChildren - heldForOthers,
    };
    return [share, ...nested];
  });
}

/** The shares of the leases nested in `parent`. An unmeasured nested lease may have as much as its parent may have. */
function nestedShares(parent: LeaseEntry, mostBytes: number, isParentAlone: boolean, view: MemoryView): Share[] {
  if (view.nesting.childrenOf(parent).length === 0) return [];
  const { bundles, group } = measure(parent, view);
  const unmeasured = sharesOf(
    tallyOf({ leases: group, usedBytes: mostBytes, source: null }, view.memoryId),
    view,
    true,
  );
  return [
    ...bundles.flatMap((bundle) => sharesOf(tallyOf(bundle, view.memoryId), view, true)),
    ...unmeasured.map((share) => ({ ...share, isAlone: share.isAlone && isParentAlone })),
  ];
}
