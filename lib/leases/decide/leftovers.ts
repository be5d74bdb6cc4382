// What an ended lease may leave on its devices. Pure.
import { ceilingOf, type Holding, type LeaseEntry, type Leftover, NOISE_BYTES, RETURN_MS, sum } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import type { Account } from './accounting';

export const storable = (bytes: number) => Math.min(bytes, Number.MAX_SAFE_INTEGER);

export function leftoverOf(lease: LeaseEntry, holding: Holding, state: Leftover['state'], endedAt: Moment): Leftover {
  const { deviceId, memoryId, ...baseline } = holding;
  const { pid, pidNamespace, since } = lease;
  const bytes = storable(ceilingOf(lease));
  return { state, memoryId, bytes, pid, pidNamespace, endedAt, grant: { since, baseline }, survivors: [] };
}

/** For a lease whose processes have ended. */
export const returningFrom = (lease: LeaseEntry, now: Moment) =>
  lease.holdings.map((holding) => leftoverOf(lease, holding, 'returning', now));

/** For a holder that was found dead, with its lease or its caches. */
export function leftByDead(
  lease: LeaseEntry | undefined,
  caches: Leftover[],
  now: Moment,
  diedJustNow: boolean,
): Leftover[] {
  // An old baseline would pass off as returning all that outsiders have taken since.
  return [...(lease ? returningFrom(lease, now) : []), ...caches].map((leftover) => {
    return { ...leftover, state: 'returning', endedAt: now, grant: diedJustNow ? leftover.grant : null };
  });
}

/** For a job that has left `daemons` behind: on each device where they may have memory, as a later reading shows. */
export function abandonedBy(
  lease: LeaseEntry,
  daemons: number[],
  endedAt: Moment,
  accounts?: Map<string, Account>,
): Leftover[] {
  return lease.holdings.flatMap((holding) => {
    const usage = accounts?.get(holding.memoryId)?.usage;
    const listed = sum(usage?.processes ?? [], ({ pid, usedBytes }) => (daemons.includes(pid) ? (usedBytes ?? 0) : 0));
    const unlisted = usage ? usage.levels.unexplainedBytes - holding.unexplainedBytes : Infinity;
    const leftover = leftoverOf(lease, holding, 'abandoned', endedAt);
    const bytes = Math.min(leftover.bytes, listed + Math.max(0, unlisted));
    return bytes > NOISE_BYTES ? { ...leftover, bytes } : [];
  });
}

/** Those that still say anything. A daemon's counts for as long as any baseline lacks it. */
export function stillCounting(leftovers: Leftover[], leases: LeaseEntry[], now: Moment): Leftover[] {
  const isCurrent = ({ state, endedAt }: Leftover) => state === 'cached' || Math.abs(msSince(endedAt, now)) < RETURN_MS;
  const isLacked = ({ memoryId, endedAt }: Leftover) =>
    [
      ...leases.filter(({ holdings }) => holdings.some((holding) => holding.memoryId === memoryId)),
      ...leftovers.flatMap((other) => (other.memoryId === memoryId && isCurrent(other) && other.grant) || []),
    ].some(({ since }) => msSince(endedAt, since) < RETURN_MS);
  return leftovers.filter((leftover) => isCurrent(leftover) || (leftover.state === 'abandoned' && isLacked(leftover)));
}
