// Divides the usage of leases that are measured together, or not at all, into a share for each lease. Shares are used
// for `status`, peaks and resizing. They never decide whether a new request starts. Pure.
import { ceilingOf, isMarked, type LeaseEntry, NOISE_BYTES, reservedSize, sum } from '../model/entries';
import { type CardView, tallyOf } from '../sum/available';
import { type Bundle, measure } from '../sum/measured';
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

/** Splits `bytes` among leases, into whole numbers that are proportional to their weights and add up to `bytes`. */
function split(bytes: number, leases: LeaseEntry[], weightOf: (lease: LeaseEntry) => number): number[] {
  let [bytesLeft, weightLeft] = [bytes, sum(leases, weightOf)];
  return leases.map(weightOf).map((weight) => {
    const part = weight && Math.round(bytesLeft * (weight / weightLeft));
    [bytesLeft, weightLeft] = [bytesLeft - part, weightLeft - weight];
    return part;
  });
}

/** The share of each lease in a bundle or the group, split by size, and the shares of all leases nested in them. */
export function sharesOf(bundle: Bundle, view: CardView, returningBytes = 0): Share[] {
  const { leases, usedBytes, source } = bundle;
  const { sizeOf, mostOf, markOf, creditBytes, heldBackBytes, heldBackBeside } = tallyOf(bundle, view, returningBytes);
  const isMeasured = source !== null;
  const isAlone = leases.length === 1 && returningBytes <= NOISE_BYTES;
  const credits = split(creditBytes, leases, sizeOf);
  const marks = split(usedBytes - returningBytes - creditBytes, leases, markOf);
  const heldParts = split(heldBackBytes, leases, sizeOf);
  const ceilingIn = (lease: LeaseEntry) => Math.min(usedBytes, ceilingOf(lease));
  const excessBytes = usedBytes - sum(leases, ceilingIn);

  return leases.flatMap((lease, index) => {
    const ownBytes = isAlone ? usedBytes : (credits[index] ?? 0) + (marks[index] ?? 0);
    const leastSizeBytes = isMeasured ? Math.max(0, ceilingIn(lease) + excessBytes) : mostOf(lease);
    const nested = nestedShares(lease, isMeasured ? 0 : leastSizeBytes, isAlone, view);
    const children = nested.filter((child) => view.nesting.parentOf(child.lease) === lease);
    const lentBytes = sum(children, (child) =>
      Math.max(0, reservedSize(child.lease) - (child.isMeasured ? child.usedBytes : 0)),
    );
    const heldForChildren = isMarked(lease) ? lentBytes : 0;
    const share: Share = {
      lease,
      isNested: false,
      isMeasured,
      isAlone,
      usedBytes: ownBytes,
      source:
        isMeasured && isAlone && source !== 'counter' ? 'process' : isMeasured || ownBytes > 0 ? 'estimate' : null,
      mostBytes: isMeasured && isAlone ? usedBytes : ceilingIn(lease),
      leastSizeBytes,
      lentBytes,
      heldBackBytes: (heldParts[index] ?? 0) + heldForChildren,
      countedBytes: heldBackBytes - heldBackBeside(lease) + heldForChildren,
    };
    return [share, ...nested];
  });
}

/** The shares of the leases nested in `parent`. An unmeasured nested lease may have as much as its parent may have. */
function nestedShares(parent: LeaseEntry, mostBytes: number, isParentAlone: boolean, view: CardView): Share[] {
  if (view.nesting.childrenOf(parent).length === 0) return [];
  const { bundles, group } = measure(parent, view);
  return [...bundles, { leases: group, usedBytes: mostBytes, source: null }]
    .flatMap((bundle) => sharesOf(bundle, view))
    .map((share) => ({ ...share, isNested: true, isAlone: share.isAlone && (share.isMeasured || isParentAlone) }));
}
