// The ledger is read before the driver. What is granted in between shows in the driver's figures alone. Pure.
import { type Entries, isMarked, type LeaseEntry, reservedSize } from '../model/entries';

// A grant that was taken back can come again under the same id, on other cards.
const identity = (lease: LeaseEntry) =>
  `${lease.id} ${reservedSize(lease)} ${isMarked(lease)} ${lease.holdings.map(({ deviceId }) => deviceId)}`;

/** Whether `now` shows a grant on one of these memories that `seen` knew nothing of. `exceptIds` are the caller's own. */
export function hasUnseenGrant(
  now: Entries,
  seen: Entries,
  memoryIds: string[],
  exceptIds = new Set<string>(),
): boolean {
  const isThere = ({ memoryId }: { memoryId: string }) => memoryIds.includes(memoryId);
  const known = new Set(seen.leases.map(identity));
  const isNew = (lease: LeaseEntry) =>
    !exceptIds.has(lease.id) && lease.holdings.some(isThere) && !known.has(identity(lease));
  // A short lease can come and go during one slow reading, and leave its memory in it.
  const endedGrants = ({ leftovers, floors }: Entries) => [
    ...leftovers.filter(isThere).map(({ grantedAtMs }) => grantedAtMs),
    ...floors.filter(isThere).map(({ lastGrantMs }) => lastGrantMs),
  ];
  const knownTimes = new Set([0, ...seen.leases.map(({ since }) => since.clockMs), ...endedGrants(seen)]);
  return now.leases.some(isNew) || endedGrants(now).some((atMs) => !knownTimes.has(atMs));
}
