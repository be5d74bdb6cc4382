import type { Ledger } from '../ledger/ledger';
import type { Entries, LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Moment } from '../model/time';

// A grant that was taken back can come again under the same id, on other cards.
const identity = ({ id, reservation, holdings }: LeaseEntry) =>
  `${id} ${reservedBytes(reservation)} ${reservation.state} ${holdings.map(({ deviceId }) => deviceId)}`;

const timeOf = ({ wallMs, clockMs }: Moment) => clockMs ?? wallMs;

/** Whether anything was granted on the memory of `leases` that their decision knew nothing of. */
function hasRival(now: Entries, leases: LeaseEntry[], seen: Entries): boolean {
  const memories = new Set(leases.flatMap(({ holdings }) => holdings.map(({ memoryId }) => memoryId)));
  const known = new Set([...seen.leases, ...leases].map(identity));
  const isRival = (lease: LeaseEntry) =>
    !known.has(identity(lease)) && lease.holdings.some(({ memoryId }) => memories.has(memoryId));
  // A short lease can come and go during one slow reading, and leave its memory in it.
  const grants = new Set(
    [...seen.leases, ...seen.leftovers.flatMap(({ grant }) => grant ?? [])].map(({ since }) => timeOf(since)),
  );
  return (
    now.leases.some(isRival) ||
    now.leftovers.some(
      ({ state, memoryId, grant }) =>
        state !== 'abandoned' && grant && memories.has(memoryId) && !grants.has(timeOf(grant.since)),
    )
  );
}

/**
 * Writes new or larger leases that were decided on `seen`, then reads the ledger again. Of two processes that do this at once, at
 * least one sees the other and takes its own back, whoever holds the lock. False if that was us.
 */
export function commitLeases(ledger: Ledger, leases: LeaseEntry[], seen: Entries): boolean {
  const before = leases.map(({ id }) => ({ id, lease: ledger.lease(id) }));
  let stands = false;
  try {
    for (const lease of leases) ledger.putLease(lease);
    stands = !hasRival(ledger.read({ waiters: false }), leases, seen);
  } finally {
    for (const { id, lease } of stands ? [] : before) {
      if (lease) ledger.putLease(lease);
      else ledger.removeLease(id);
    }
  }
  if (!stands) ledger.announce();
  return stands;
}
