import { unseenGrants } from '../decide/unseen-grants';
import type { Ledger } from '../ledger/ledger';
import type { Entries, LeaseEntry } from '../model/entries';

/** Whether anything was granted on the memory of `leases` that their decision knew nothing of. */
function hasRival(now: Entries, leases: LeaseEntry[], seen: Entries): boolean {
  const memoryIds = [...new Set(leases.flatMap(({ holdings }) => holdings.map(({ memoryId }) => memoryId)))];
  const ours = new Set(leases.map(({ id }) => id));
  const unseen = unseenGrants(now, seen, memoryIds);
  return unseen.leases.some(({ id }) => !ours.has(id)) || unseen.leftovers.length > 0;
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
