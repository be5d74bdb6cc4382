// The third part of the sum: how much memory a card would have once its leases had ended. That tells whether it is
// worth draining the card, that is, starting no new jobs there, for a large request. It decides only who waits and
// never who starts, so it can be optimistic: it assumes that memory which appeared while unmeasured leases ran will go
// when they end. If that is wrong, it costs one needless drain, after which the floor is exact. Pure.
import { mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import type { Share } from '../usage/shares';
import type { CardView, Sum } from './available';

export interface AfterDrain {
  /** What would be available once every lease but the resident leases had ended. */
  drainedBytes: number;
  /** Memory of ended jobs that the driver may still be reclaiming, including any that was mistaken for the floor. */
  returningBytes: number;
  /**
   * What we expect to stay under no lease. It is exact while the card has no unmeasured lease that can end. Otherwise
   * it can only fall: with the memory under no lease, and by the size of each listed outsider that exits.
   */
  calmBytes: number;
}

export function afterDrain(card: Sum, shares: Share[], view: CardView, capacityBytes: number): AfterDrain {
  const { memoryId, leftovers, stored, processes, observer } = view;
  const { group, outsideBytes, floorBytes, aboveBytes, leftBytes } = card;
  const endedBytes = sum(leftovers, ({ state, bytes }) => (state === 'returning' ? bytes : 0));
  const ending = group.filter(({ resident, eviction }) => !resident || eviction);
  const endingBytes = endedBytes + sum(ending, (lease) => mostTakenBy(lease, memoryId));
  const known = stored?.outsiders.filter(({ pidNamespace }) => pidNamespace === observer.pidNamespace) ?? [];
  const exitedBytes = sum(known, ({ pid, bytes }) => (processes.some((listed) => listed.pid === pid) ? 0 : bytes));
  const lastCalmBytes = stored && endingBytes > 0 ? Math.max(0, stored.calmBytes - exitedBytes) : Infinity;
  const calmBytes = Math.min(outsideBytes, lastCalmBytes);
  const risenBytes = outsideBytes - calmBytes;

  const residents = shares.filter(({ lease, isNested }) => lease.resident && !isNested);
  const residentBytes = sum(residents, ({ usedBytes, heldBackBytes }) => usedBytes + heldBackBytes);
  const returningBytes = Math.min(endedBytes, Math.min(aboveBytes, leftBytes) + Math.min(floorBytes, risenBytes));
  return {
    drainedBytes: capacityBytes - residentBytes - outsideBytes + Math.min(endingBytes, risenBytes),
    returningBytes: returningBytes > NOISE_BYTES ? returningBytes : 0,
    calmBytes,
  };
}
