import type { HostState } from '../decide/state';
import type { Ledger } from '../ledger/ledger';
import { isInProcess, isSameProcess, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { usageIn } from './usage-record';

/**
 * The ledger is read before the driver. What a lease of the same process was granted and took in between is put down
 * to an older one, which then seems to have outgrown its size.
 */
export function includesNewerLease(state: HostState, lease: LeaseEntry, ledger: Ledger): boolean {
  if (!isInProcess(lease) || (usageIn(state, lease).usedBytes ?? 0) <= reservedBytes(lease.reservation)) return false;
  const isNewer = (other: LeaseEntry) =>
    isInProcess(other) &&
    isSameProcess(other, lease) &&
    other.holdings.some(({ memoryId }) => lease.holdings.some((holding) => holding.memoryId === memoryId)) &&
    !state.entries.leases.some(({ id }) => id === other.id);
  try {
    return ledger.read({ waiters: false }).leases.some(isNewer);
  } catch {
    return false; // the next reading reports it
  }
}
