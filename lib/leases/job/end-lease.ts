// Takes a lease off the ledger, after noting the memory that may outlive it.
import type { Host } from '../host-state';
import { isInProcess, type LeaseEntry, type Leftover } from '../model/entries';
import { leftoversOf } from '../model/leftovers';
import { Nesting } from '../model/nesting';
import type { CardLevel } from '../usage/card-level';

/** How many of its releases a holder remembers, to see whether the card is back where it was before one of them. */
const MOST_RELEASES = 32;

interface Ending {
  /** Whether a process that may have the lease's memory still runs, other than the holder. */
  hasSurvivors: boolean;
  /** The holder says that the memory is back. */
  freed: boolean;
  /** Where its cards stood at its grant. */
  levels: CardLevel[];
}

/** Null if it leaves nothing. */
function stateOf(host: Host, lease: LeaseEntry, { hasSurvivors, freed }: Ending): Leftover['state'] | null {
  if (freed) return null;
  if (!hasSurvivors && !isInProcess(lease)) return 'returning';
  // What a nested lease leaves in a living process is its parent's.
  return lease.parentId !== null && new Nesting(knownLeases(host)).parentOf(lease) ? null : 'kept';
}

/** Returns whether its size was added to the floor, which a reading may then put back. */
export function endLease(host: Host, lease: LeaseEntry, ending: Ending): boolean {
  const { ledger, observer } = host;
  const state = stateOf(host, lease, ending);
  for (const leftover of state ? leftoversOf(lease, state, observer.clock().clockMs) : []) {
    ledger.addLeftover(leftover);
    const level = ending.levels.find(({ memoryId }) => memoryId === leftover.memoryId);
    if (state !== 'kept' || !level) continue;
    observer.releases.add({ leaseId: lease.id, wasInProcess: isInProcess(lease), bytes: leftover.bytes, level });
    // The first stays, since it is likely to be from before the process kept anything.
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
    return []; // a release must not fail
  }
}
