import type { Account } from '../decide/account';
import { type HostState, shareOf } from '../decide/state';
import { hasUnseenGrant } from '../decide/unseen-grants';
import type { Ledger } from '../ledger/ledger';
import { type LeaseEntry, NOISE_BYTES } from '../model/entries';

const hasNewFloor = ({ floor, view }: Account) => floor !== view.stored;

/**
 * Stores the floors of these accounts. It stores nothing, and returns false, if a lease was granted during the reading,
 * since that lease's memory would be taken for the floor.
 */
export function storeFloors(ledger: Ledger, accounts: Account[], { entries }: HostState): boolean {
  const memoryIds = accounts.map(({ floor }) => floor.memoryId);
  if (accounts.length > 0 && hasUnseenGrant(ledger.read({ waiters: false }), entries, memoryIds)) return false;
  for (const { departed, floor } of accounts) {
    if (departed && (floor.leftoverBytes.get(departed.leaseId) ?? 0) > NOISE_BYTES) ledger.addLeftover(departed);
    ledger.putFloor(floor);
  }
  return true;
}

/**
 * Writes new or larger leases that were decided on `state`, then reads the ledger again. Of two processes that do this at
 * once, at least one sees the other and takes its own back, whoever holds the lock. False if that was us.
 */
export function commitLeases(ledger: Ledger, leases: LeaseEntry[], state: HostState): boolean {
  const { entries, accounts } = state;
  const memoryIds = [...new Set(leases.flatMap(({ holdings }) => holdings.map(({ memoryId }) => memoryId)))];
  const changed = memoryIds.flatMap((id) => accounts.get(id) ?? []).filter(hasNewFloor);
  // The floor goes first, or the larger group could be credited with what outsiders have taken since the last one.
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

/** Records what a lease that is marked as allocated has in `state`. Until then, and if this fails, that is all of its size. */
export function commitMark(ledger: Ledger, lease: LeaseEntry, state: HostState): void {
  const accounts = lease.holdings.flatMap(({ memoryId }) => state.accounts.get(memoryId) ?? []);
  if (accounts.some(({ unconfirmedBytes }) => unconfirmedBytes > 0)) return;
  // The job's memory may be a listed outsider's here. Other namespaces then have to find it in the floor.
  if (!storeFloors(ledger, accounts.filter(hasNewFloor), state)) return;
  const markedBytes = (memoryId: string) => shareOf(state, lease.id, memoryId)?.mostBytes ?? null;
  ledger.putLease({
    ...lease,
    holdings: lease.holdings.map((each) => ({ ...each, markedBytes: markedBytes(each.memoryId) })),
  });
}
