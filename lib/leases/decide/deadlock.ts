// Finds deadlocks among requests that keep a lease from ending while they wait. There are two kinds of such request: to
// enlarge a lease, and to load a model that is called from within another model's call. Pure.
import type { Claim, LeaseEntry, Waiter } from '../model/entries';
import { availabilityWithin, without } from './availability';
import { leaseGrownBy, requestOf } from './growth';
import { fitsOnceDrained } from './obstacles';
import type { HostState } from './state';

/** The ids of the leases that cannot end while this request waits. */
export const blockedBy = ({ growth, blockedIds }: Waiter): string[] => (growth ? [growth.leaseId] : blockedIds);

export const blocksLeases = ({ growth, blockedIds }: Waiter) => growth !== null || blockedIds.length > 0;

export function leasesBlockedBy(waiters: Waiter[], { entries }: HostState): LeaseEntry[] {
  const ids = waiters.flatMap(blockedBy);
  return entries.leases.filter(({ id }) => ids.includes(id));
}

interface Deadlock {
  /** The request that has to give up. */
  waiter: Waiter;
  /** The leases in its way. They cannot end while it, or another of the stuck requests, waits. */
  rivals: LeaseEntry[];
}

/** Looks among `blockers`, which are in queue order, for requests that need memory which they themselves block. */
export function findDeadlock(blockers: Waiter[], state: HostState): Deadlock | undefined {
  function couldBeGranted(waiter: Waiter, leaving: Claim[], staying: Claim[]): boolean {
    // An idle model loses its priority after a while, so its priority is no reason to refuse a nested call.
    const request = requestOf(waiter.growth ? waiter : { ...waiter, priority: Infinity }, state);
    const offers = availabilityWithin(request.parent, state);
    const gone = [leaseGrownBy(waiter, state) ?? [], leaving].flat();
    const fitting = waiter.devices.filter((id) => {
      const offer = offers.get(id);
      return offer && fitsOnceDrained(without(offer, gone), request, new Set(staying));
    });
    return fitting.length >= waiter.gpus;
  }

  // A request that would not fit even without the blocked leases waits for something else.
  const allBlocked = leasesBlockedBy(blockers, state);
  let stuck = blockers.filter((waiter) => couldBeGranted(waiter, allBlocked, []));
  for (let before = Infinity; stuck.length < before; ) {
    before = stuck.length;
    const staying = leasesBlockedBy(stuck, state);
    const leaving = allBlocked.filter((lease) => !staying.includes(lease));
    stuck = stuck.filter((waiter) => !couldBeGranted(waiter, leaving, staying));
  }
  const waiter = stuck.at(-1);
  return waiter && { waiter, rivals: leasesBlockedBy(stuck, state).filter(({ id }) => id !== waiter.growth?.leaseId) };
}
