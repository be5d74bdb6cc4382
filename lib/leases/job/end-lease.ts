// Takes a lease off the ledger, after noting the memory that may outlive it.
import type { ProcessFamily, ProcessId } from '../../process/index';
import { abandonedBy, returningFrom } from '../decide/leftovers';
import { type Host, readHost } from '../host-state';
import { isInProcess, type LeaseEntry } from '../model/entries';
import { Nesting } from '../model/nesting';
import type { Moment } from '../model/time';
import { ProcessCache } from './process-cache';

/** Helpers such as Python's resource tracker outlive their job by a moment, and are no daemons. */
const DAEMON_AFTER_MS = 300;

/** `survivors` are its processes that still run. Returns whether this process is now on record as having a cache. */
export function endLease(host: Host, lease: LeaseEntry, survivors: ProcessId[]): boolean {
  const { ledger, observer } = host;
  const livesOn = lease.takenBy !== 'spawn' && (isInProcess(lease) || survivors.length > 0);
  const leases = livesOn ? knownLeases(host) : [];
  // What a nested lease leaves in a living process is its parent's.
  const caches = livesOn && new Nesting(leases).parentOf(lease) === null;
  if (caches) {
    const others = leases.filter(({ id }) => id !== lease.id);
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

/** For a command that has ended by itself and left processes behind: notes their memory, if they stay and have any. */
export async function noteDaemons(
  host: Host,
  lease: LeaseEntry,
  family: ProcessFamily | undefined,
  endedAt: Moment,
): Promise<void> {
  await family?.gone(AbortSignal.timeout(DAEMON_AFTER_MS));
  const daemons = family?.members.map(({ pid }) => pid) ?? [];
  if (daemons.length === 0) return;
  const state = await readHost(host, { waiters: false }).catch(() => undefined);
  for (const leftover of abandonedBy(lease, daemons, endedAt, state?.accounts)) host.ledger.addLeftover(leftover);
}
