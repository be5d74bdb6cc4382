// What one lease is known to need, where its memory is mixed with other leases'. Pure.
import { type HostState, shareOf } from '../decide/state';
import { ceilingOf, isInProcess, isSameProcess, type LeaseEntry, sum } from '../model/entries';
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
function leastNeeded(share: Share, usage: MemoryUsage, nesting: Nesting, countedBytes?: number): number {
  const beside = sharingProcess(share, usage);
  const spare = sum(beside, ({ lease, usedBytes }) => Math.max(0, ceilingOf(lease) - usedBytes));
  const children = usage.nestedShares.filter(({ lease }) => nesting.parentOf(lease) === share.lease);
  const lent = sum(children, ({ lease, usedBytes }) => Math.max(0, reservedBytes(lease.reservation) - usedBytes));
  const isReplaced = countedBytes !== undefined && share.source === 'estimate';
  return Math.max(countedBytes ?? 0, isReplaced ? 0 : share.usedBytes - spare) + lent;
}

/** The smallest size that covers a lease on all its devices. `countedBytes` is the job's count, which replaces an estimate. */
export function leastSizeOf({ id, holdings }: LeaseEntry, state: HostState, countedBytes?: number): number {
  const needed = holdings.map(({ memoryId }) => {
    const [share, account] = [shareOf(state, id, memoryId), state.accounts.get(memoryId)];
    return share && account ? leastNeeded(share, account.usage, state.nesting, countedBytes) : 0;
  });
  return Math.max(0, ...needed);
}
