// Removes a lease from the ledger, after recording the memory that may still be in use once the lease has ended.
import type { Host } from '../host-state';
import { isInProcess, type LeaseEntry, type Leftover } from '../model/entries';
import { leftoversOf } from '../model/leftovers';
import { Nesting } from '../model/nesting';
import type { CardLevel } from '../usage/card-level';

/** How many of its releases a process remembers, in order to notice later that their memory has been freed. */
const MOST_RELEASES = 32;

interface Ending {
  /** Whether any process that may have the lease's memory is still running, apart from the holder. */
  hasSurvivors: boolean;
  /** The user passed `freed: true`. */
  freed: boolean;
  /** The usage of the lease's cards just before the lease was granted. */
  levels: CardLevel[];
}

/** What kind of leftover the ended lease needs, or null if none of its memory has to be recorded. */
function stateOf(host: Host, lease: LeaseEntry, { hasSurvivors, freed }: Ending): Leftover['state'] | null {
  if (freed) return null;
  if (!hasSurvivors && !isInProcess(lease)) return 'returning';
  // Memory that a living process keeps from a nested lease is covered by the outer lease.
  return lease.parentId !== null && new Nesting(knownLeases(host)).parentOf(lease) ? null : 'kept';
}

/**
 * Ends a lease. Returns true if a process may have kept the memory, in which case the caller should watch for it to be
 * freed.
 */
export function endLease(host: Host, lease: LeaseEntry, ending: Ending): boolean {
  const { ledger, observer } = host;
  const state = stateOf(host, lease, ending);
  for (const leftover of state ? leftoversOf(lease, state, observer.clock().clockMs) : []) {
    ledger.addLeftover(leftover);
    const level = ending.levels.find(({ memoryId }) => memoryId === leftover.memoryId);
    if (state !== 'kept' || !level) continue;
    observer.releases.add({ ...level, leaseId: lease.id, bytes: leftover.bytes });
    // Forget the second oldest and keep the oldest, which is likely to date from before the process kept any memory.
    const [, second] = observer.releases;
    if (second && observer.releases.size > MOST_RELEASES) observer.releases.delete(second);
  }
  ledger.removeLease(lease.id);
  ledger.announce();
  return state === 'kept';
}

function knownLeases({ ledger }: Host): LeaseEntry[] {
  try {
    return ledger.read({ waiters: false }).leases;
  } catch {
    return []; // A release must succeed even if the ledger cannot be read.
  }
}
