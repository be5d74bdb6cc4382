// Takes a lease off the ledger, after noting the memory that may outlive it.
import type { ProcessId } from '../../process/index';
import { returningFrom } from '../decide/leftovers';
import type { Host } from '../host-state';
import { isInProcess, type LeaseEntry } from '../model/entries';
import { Nesting } from '../model/nesting';
import { ProcessCache } from './process-cache';

/** `survivors` are its processes that still run. Returns whether this process is now on record as having a cache. */
export function endLease(host: Host, lease: LeaseEntry, survivors: ProcessId[]): boolean {
  const { ledger, observer } = host;
  const livesOn = isInProcess(lease) || survivors.length > 0;
  // What a nested lease leaves in a living process is its parent's.
  const caches = livesOn && (lease.parentId === null || new Nesting(knownLeases(host)).parentOf(lease) === null);
  if (caches) {
    const others = () => knownLeases(host).filter(({ id }) => id !== lease.id);
    const otherProcesses = survivors.filter(({ pid }) => pid !== observer.pid);
    ProcessCache.of(host).add(host, lease, others, otherProcesses);
  }
  if (!livesOn) for (const leftover of returningFrom(lease, observer.clock())) ledger.addLeftover(leftover);
  ledger.removeLease(lease.id);
  ledger.announce();
  return caches;
}

function knownLeases({ ledger }: Host): LeaseEntry[] {
  try {
    return ledger.read({ waiters: false }).leases;
  } catch {
    return []; // a release must not fail
  }
}
