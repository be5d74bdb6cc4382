// A request to enlarge a lease is decided like a request for the whole new size, as if the lease did not exist. Pure.
import type { LeaseEntry, Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import type { Request } from './obstacles';
import type { HostState } from './state';

export const leaseGrownBy = ({ growth }: Waiter, { entries }: HostState): LeaseEntry | undefined =>
  growth ? entries.leases.find(({ id }) => id === growth.leaseId) : undefined;

export function requestOf(waiter: Waiter, state: HostState, unresponsive?: Set<string>): Request {
  const parent = state.nesting.parentOf(waiter);
  if (!waiter.growth) return { waiter, parent, unresponsive };
  const reservation = revised(waiter.reservation, { kind: 'sized', bytes: waiter.growth.toBytes });
  return { waiter: { ...waiter, reservation }, parent, unresponsive };
}
