// We read the ledger first and the driver second. If another process grants a lease in between, that lease's memory
// shows in the driver's figures but the lease is missing from our entries. This file detects that. Pure.
import { type Entries, isMarked, type LeaseEntry, reservedSize } from '../model/entries';

// The id alone does not identify a grant, because a grant that was withdrawn can be made again on other cards.
const identity = (lease: LeaseEntry) =>
  `${lease.id} ${reservedSize(lease)} ${isMarked(lease)} ${lease.holdings.map(({ deviceId }) => deviceId)}`;

/**
 * Whether the later entries, `now`, show a grant on one of these memories that the earlier entries, `seen`, do not.
 * `exceptIds` are the caller's own new leases.
 */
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
  // A short lease can begin and end during one slow reading, so we also compare the grant times of ended leases.
  const endedGrants = ({ leftovers, floors }: Entries) => [
    ...leftovers.filter(isThere).map(({ grantedAtMs }) => grantedAtMs),
    ...floors.filter(isThere).map(({ lastGrantMs }) => lastGrantMs),
  ];
  const knownTimes = new Set([0, ...seen.leases.map(({ since }) => since.clockMs), ...endedGrants(seen)]);
  return now.leases.some(isNew) || endedGrants(now).some((atMs) => !knownTimes.has(atMs));
}
