// A request to enlarge a lease is decided as one for the whole new size, on a host without that lease. Pure.
import type { Claim, LeaseEntry, Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import { availabilityWithin, without } from './availability';
import { couldGet, type Request } from './obstacles';
import type { HostState } from './state';

export const leaseGrownBy = ({ growth }: Waiter, { entries }: HostState): LeaseEntry | undefined =>
  growth ? entries.leases.find(({ id }) => id === growth.leaseId) : undefined;

export function requestOf(waiter: Waiter, state: HostState, silent?: Set<string>): Request {
  const parent = state.nesting.parentOf(waiter);
  if (!waiter.growth) return { waiter, parent, silent };
  const reservation = revised(waiter.reservation, { kind: 'sized', bytes: waiter.growth.toBytes });
  return { waiter: { ...waiter, reservation }, parent, silent };
}

/**
 * `growers` wait to grow, and are in queue order. If some of them each need another's memory, the last of those is the
 * one to give up.
 */
export function findDeadlock(
  growers: Waiter[],
  state: HostState,
): { waiter: Waiter; rivals: LeaseEntry[] } | undefined {
  const leasesOf = (waiters: Waiter[]) => waiters.flatMap((waiter) => leaseGrownBy(waiter, state) ?? []);
  function couldGrow(waiter: Waiter, leaving: Claim[], staying: Claim[]): boolean {
    const request = requestOf(waiter, state);
    const offers = availabilityWithin(request.parent, state);
    return waiter.devices.every((id) => {
      const offer = offers.get(id);
      return offer && couldGet(without(offer, [...leasesOf([waiter]), ...leaving]), request, new Set(staying));
    });
  }

  // One that would not fit even without the others waits for something else.
  let stuck = growers.length < 2 ? [] : growers.filter((waiter) => couldGrow(waiter, leasesOf(growers), []));
  for (let before = Infinity; stuck.length < before; ) {
    before = stuck.length;
    const staying = leasesOf(stuck);
    const leaving = leasesOf(growers).filter((lease) => !staying.includes(lease));
    stuck = stuck.filter((waiter) => !couldGrow(waiter, leaving, staying));
  }
  const waiter = stuck.at(-1);
  return waiter && stuck.length > 1 ? { waiter, rivals: leasesOf(stuck.slice(0, -1)) } : undefined;
}
