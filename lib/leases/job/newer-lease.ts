// A reading can include memory that this process took under a lease which the reading's entries lack.
import type { HostState } from '../decide/state';
import { unseenGrants } from '../decide/unseen-grants';
import type { Ledger } from '../ledger/ledger';
import { isInProcess, isSameProcess, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { usageIn } from './usage-record';

/** Whether this process was granted anything on these memories after the ledger was read for `state`. */
export function wasOvertaken({ entries, observer }: HostState, memoryIds: string[], ledger: Ledger): boolean {
  try {
    const { leases, leftovers } = unseenGrants(ledger.read({ waiters: false }), entries, memoryIds);
    return [...leases.filter(isInProcess), ...leftovers.filter(({ state }) => state === 'cached')].some((grant) =>
      isSameProcess(grant, observer),
    );
  } catch {
    return true; // the next reading reports it
  }
}

/** What a newer lease of the same process took is put down to an older one, which then seems to have outgrown its size. */
export function includesNewerLease(state: HostState, lease: LeaseEntry, ledger: Ledger): boolean {
  if (!isInProcess(lease) || (usageIn(state, lease).usedBytes ?? 0) <= reservedBytes(lease.reservation)) return false;
  const memoryIds = lease.holdings.map(({ memoryId }) => memoryId);
  return wasOvertaken(state, memoryIds, ledger);
}
