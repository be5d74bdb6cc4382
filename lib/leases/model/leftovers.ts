// Leftovers: the memory that an ended lease may still occupy on its devices, and for how long that counts. Pure.
import { ceilingOf, type Floor, type LeaseEntry, type Leftover, RETURN_MS } from './entries';

export function leftoversOf(lease: LeaseEntry, state: Leftover['state'], endedAtMs: number): Leftover[] {
  return lease.holdings.map(({ memoryId, report }) => ({
    state,
    leaseId: lease.id,
    memoryId,
    bytes: Math.min(Math.max(ceilingOf(lease), report?.usedBytes ?? 0), Number.MAX_SAFE_INTEGER),
    grantedAtMs: lease.since.clockMs,
    endedAtMs,
  }));
}

/**
 * Whether a leftover can be deleted. Memory that the driver is reclaiming counts for `RETURN_MS`. Memory that a process
 * may have kept counts until the floor includes it, and then for `RETURN_MS` from the lease's end, because a process
 * that read the ledger just before the lease ended may still store a newer floor without that memory.
 */
export function isExpired({ state, leaseId, endedAtMs }: Leftover, floor: Floor | undefined, nowMs: number): boolean {
  if (state === 'returning') return Math.abs(nowMs - endedAtMs) >= RETURN_MS;
  if (!floor?.leftoverBytes.has(leaseId)) return false;
  return Math.abs(floor.atMs - endedAtMs) >= RETURN_MS;
}

/**
 * Whether this floor includes the leftover's kept memory. Whoever stores the floor may then delete the leftover at
 * once.
 */
export const isIncludedIn = ({ state, leaseId, memoryId }: Leftover, floor: Floor) =>
  state === 'kept' && memoryId === floor.memoryId && floor.leftoverBytes.has(leaseId);
