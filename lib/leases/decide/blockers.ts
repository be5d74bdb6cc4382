// Names the leases and programs that keep a request waiting, and that will not go away by themselves. Pure.
import { printable } from '../../text/printable';
import { formatBytes } from '../../text/quantities';
import { type Claim, type LeaseEntry, NOISE_BYTES, type Waiter } from '../model/entries';
import { type Availability, availabilityWithin, without } from './availability';
import { leaseGrownBy, requestOf } from './growth';
import { fitsOnceDrained, yieldsTo } from './obstacles';
import type { HostState } from './state';

const MOST_NAMED = 4;

export function who(claim: Claim | LeaseEntry, { observer }: HostState): string {
  const { label, user, pidNamespace } = claim;
  // Once the holder has gone, the job's own process is the one that a user can look for or end.
  const pid = 'holder' in claim && claim.holder === 'gone' ? (claim.attached[0]?.pid ?? claim.pid) : claim.pid;
  const where = [user, pidNamespace === observer.pidNamespace ? `pid ${pid}` : 'another PID namespace'];
  return `${label ? `"${label}"` : 'a job'} (${where.filter(Boolean).join(', ')})`;
}

/** Why a lease will not end or give up its memory for this request. Null if it is expected to. */
function whyItStays(lease: LeaseEntry, waiter: Waiter): string | null {
  if (lease.holder === 'suspended') return 'whose holder is suspended or blocked';
  if (yieldsTo(lease, { waiter })) return null;
  if (lease.resident) return 'which is resident and will not end';
  return lease.eviction && lease.priority > waiter.priority ? `which has the higher priority ${lease.priority}` : null;
}

function outsidersOn({ memory }: Availability): string[] {
  if (!memory || memory.isNested) return [];
  const { outsiders, view } = memory.account;
  return outsiders
    .filter(({ bytes }) => bytes > NOISE_BYTES)
    .sort((a, b) => b.bytes - a.bytes)
    .map(({ pid, bytes }) => {
      const name = view.processes.find((listed) => listed.pid === pid)?.name;
      const program = name ? ` (${printable(name.split(/[\\/]/).at(-1) ?? '')})` : '';
      return `pid ${pid}${program}, which has ${formatBytes(bytes)} and no lease`;
    });
}

/**
 * Describes the leases and programs that must go before the request can start. Empty if it only waits for ordinary
 * jobs.
 */
export function describeBlockers(waiter: Waiter, state: HostState): string[] {
  const request = requestOf(waiter, state);
  const grown = leaseGrownBy(waiter, state);
  const offers = [...availabilityWithin(request.parent, state).values()]
    .filter(({ device }) => waiter.devices.includes(device.id))
    .map((offer) => (grown ? without(offer, [grown], true) : offer));
  const staying = state.entries.leases.filter(
    (lease) => offers.some(({ holders }) => holders.includes(lease)) && whyItStays(lease, waiter),
  );
  const stuck = staying.length > 0 ? new Set<Claim>(staying) : undefined;
  const closed = offers.filter((offer) => !fitsOnceDrained(offer, request, stuck));
  if (offers.length - closed.length >= waiter.gpus) return [];

  const leases = staying.filter((lease) => closed.some(({ holders }) => holders.includes(lease)));
  const all = [
    ...leases.map((lease) => `${who(lease, state)}, ${whyItStays(lease, waiter)}`),
    ...new Set(closed.flatMap(outsidersOn)),
  ];
  return all.length > MOST_NAMED ? [...all.slice(0, MOST_NAMED), `and ${all.length - MOST_NAMED} more`] : all;
}
