import type { Account } from '../decide/account';
import { accountsOf, type HostState, shareOf } from '../decide/state';
import { hasUnseenGrant } from '../decide/unseen-grants';
import type { Ledger } from '../ledger/ledger';
import type { LeaseEntry } from '../model/entries';

const hasNewFloor = ({ floor, view }: Account) => floor !== view.stored;

/**
 * Stores the floor of each account: the memory in use that belongs to no lease and no listed process. If another lease
 * was granted during the reading, its memory would be mistaken for the floor, so we store nothing and return false.
 */
export function storeFloors(ledger: Ledger, accounts: Account[], { entries }: HostState): boolean {
  const memoryIds = accounts.map(({ floor }) => floor.memoryId);
  if (accounts.length > 0 && hasUnseenGrant(ledger.read({ waiters: false }), entries, memoryIds)) return false;
  for (const { floor } of accounts) ledger.putFloor(floor);
  return true;
}

/**
 * Writes new or enlarged leases that were decided on `state`, and then reads the ledger again. If two processes do this
 * at once, at least one sees the other's lease and withdraws its own, so safety does not depend on the admission lock.
 * Returns false if we withdrew ours.
 */
export function commitLeases(ledger: Ledger, leases: LeaseEntry[], state: HostState): boolean {
  const { entries, accounts } = state;
  const memoryIds = [...new Set(leases.flatMap(({ holdings }) => holdings.map(({ memoryId }) => memoryId)))];
  const changed = memoryIds.flatMap((id) => accounts.get(id) ?? []).filter(hasNewFloor);
  // Store the floor first. Otherwise memory that other programs have taken since the last floor could be credited to
  // the new lease, and too little would be kept free for it.
  if (!storeFloors(ledger, changed, state)) return false;
  const onItsFloors = (lease: LeaseEntry): LeaseEntry => ({
    ...lease,
    holdings: lease.holdings.map((each) => ({ ...each, floorAtMs: accounts.get(each.memoryId)?.floor.atMs ?? 0 })),
  });

  const before = leases.map(({ id }) => ({ id, lease: ledger.lease(id) }));
  let stands = false;
  try {
    for (const lease of leases) ledger.putLease(onItsFloors(lease));
    stands = !hasUnseenGrant(ledger.read({ waiters: false }), entries, memoryIds, new Set(leases.map(({ id }) => id)));
  } finally {
    for (const { id, lease } of stands ? [] : before) {
      if (lease) ledger.putLease(lease);
      else ledger.removeLease(id);
    }
  }
  if (!stands) ledger.announce();
  return stands;
}

/**
 * Stores the floors of a lease's cards, before the lease is made to cover less memory. We may see some of the job's
 * memory as that of a process without a lease. Other PID namespaces cannot list that process, so the stored floor has to
 * include it. Returns false if the reading cannot be relied on.
 */
export function storeFloorsOf(ledger: Ledger, lease: LeaseEntry, state: HostState): boolean {
  const accounts = accountsOf(state, lease);
  if (accounts.some(({ unconfirmedBytes }) => unconfirmedBytes > 0)) return false;
  return storeFloors(ledger, accounts.filter(hasNewFloor), state);
}

/**
 * After `markAllocated`, records the most that the lease can be using in `state`. Until that is recorded, other
 * processes assume that the lease may be using its whole size.
 */
export function commitMark(ledger: Ledger, lease: LeaseEntry, state: HostState): void {
  if (!storeFloorsOf(ledger, lease, state)) return;
  const markedBytes = (memoryId: string) => shareOf(state, lease.id, memoryId)?.mostBytes ?? null;
  ledger.putLease({
    ...lease,
    holdings: lease.holdings.map((each) => ({ ...each, markedBytes: markedBytes(each.memoryId) })),
  });
}
