// One lease's own figures, from those of its bundle or of the group. They never decide whether a newcomer starts. Pure.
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

/** One lease's part of one memory. */
export interface Share {
  lease: LeaseEntry;
  isNested: boolean;
  isMeasured: boolean;
  /** Whether `usedBytes` has no other lease's memory in it, and so may teach a size. */
  isAlone: boolean;
  usedBytes: number;
  /** How `usedBytes` is known. Null while nothing shows the lease on the card. */
  source: UsageSource | null;
  /** The most that it can have. */
  mostBytes: number;
  /** A shrink stops here. Leases in one process stop at what can be none of the others'. */
  leastSizeBytes: number;
  /** What it has lent to nested leases, and they are not measured to have taken. */
  lentBytes: number;
  /** Reserved, and not known to be allocated. */
  heldBackBytes: number;
  /** How much of a larger size the sum has counted already. */
  countedBytes: number;
}

/** Whole numbers in the proportion of `weights`, which add up to `bytes`. */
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

/** The shares of these leases, split by size, and those of all that are nested in them. */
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
    // Given a larger size, the lease is held back for in full, beside this much for the others.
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

/** Within a lease it is the same again. Those that nothing measures can have all that their parent can. */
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
