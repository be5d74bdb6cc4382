// What one lease is known to need, where its memory is mixed with other leases'. Pure.
import { ceilingOf, isInProcess, isSameProcess, sum } from '../model/entries';
import type { Nesting } from '../model/nesting';
import { reservedBytes } from '../model/reservation';
import type { MemoryUsage } from './memory-usage';
import type { Share } from './shares';

/** The same process's other leases. The driver gives one figure for them all, so each one's part is a guess. */
export function sharingProcess({ lease }: Share, { shares, nestedShares }: MemoryUsage): Share[] {
  const isBeside = ({ lease: other }: Share) =>
    other !== lease && isInProcess(other) && isSameProcess(other, lease) && other.parentId === lease.parentId;
  return isInProcess(lease) ? [...shares, ...nestedShares].filter(isBeside) : [];
}

/** What can be no other lease's, and what it has lent and is not allocated yet. */
export function leastNeeded(share: Share, usage: MemoryUsage, nesting: Nesting): number {
  const beside = sharingProcess(share, usage);
  const spare = sum(beside, ({ lease, usedBytes }) => Math.max(0, ceilingOf(lease) - usedBytes));
  const children = usage.nestedShares.filter(({ lease }) => nesting.parentOf(lease) === share.lease);
  const lent = sum(children, ({ lease, usedBytes }) => Math.max(0, reservedBytes(lease.reservation) - usedBytes));
  return Math.max(0, share.usedBytes - spare) + lent;
}
