// The ledger is read before the driver. What is granted in between shows in the driver's figures alone. Pure.
import type { Entries, LeaseEntry, Leftover } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Moment } from '../model/time';

// A grant that was taken back can come again under the same id, on other cards.
const identity = ({ id, reservation, holdings }: LeaseEntry) =>
  `${id} ${reservedBytes(reservation)} ${reservation.state} ${holdings.map(({ deviceId }) => deviceId)}`;

const timeOf = ({ wallMs, clockMs }: Moment) => clockMs ?? wallMs;

/** What `now` has on the memories `memoryIds` that `seen` knew nothing of. */
export function unseenGrants(now: Entries, seen: Entries, memoryIds: string[]) {
  const known = new Set(seen.leases.map(identity));
  const isNew = (lease: LeaseEntry) =>
    !known.has(identity(lease)) && lease.holdings.some(({ memoryId }) => memoryIds.includes(memoryId));
  // A short lease can come and go during one slow reading, and leave its memory in it.
  const grants = new Set(
    [...seen.leases, ...seen.leftovers.flatMap(({ grant }) => grant ?? [])].map(({ since }) => timeOf(since)),
  );
  const cameAndWent = ({ state, memoryId, grant }: Leftover) =>
    state !== 'abandoned' && grant && memoryIds.includes(memoryId) && !grants.has(timeOf(grant.since));
  return { leases: now.leases.filter(isNew), leftovers: now.leftovers.filter(cameAndWent) };
}
