// What an ended lease leaves on its devices, and for how long that counts. Pure.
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
 * Kept memory counts until the floor has it. Its leftover stays for a while longer, since a process that read the ledger
 * just before the lease ended may yet store a newer floor without it.
 */
export function isSpent({ state, leaseId, endedAtMs }: Leftover, floor: Floor | undefined, nowMs: number): boolean {
  if (state === 'returning') return Math.abs(nowMs - endedAtMs) >= RETURN_MS;
  if (!floor?.leftoverBytes.has(leaseId)) return false;
  return Math.abs(floor.atMs - endedAtMs) >= RETURN_MS;
}

/** Whether kept memory has been added to this floor. The floor's writer may then remove its own leftover at once. */
export const isTakenIn = ({ state, leaseId, memoryId }: Leftover, floor: Floor) =>
  state === 'kept' && memoryId === floor.memoryId && floor.leftoverBytes.has(leaseId);
