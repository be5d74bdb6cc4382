// The third part of the sum: how much memory a card would have once its leases had ended. That tells whether it is
// worth draining the card, that is, starting no new jobs there, for a large request. It decides only who waits and
// never who starts, so it can be optimistic: it assumes that memory which appeared while unmeasured leases ran will go
// when they end. Pure.
import { type LeaseEntry, mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import type { Share } from '../usage/shares';
import type { CardView, Sum } from './available';

export interface AfterDrain {
  /** What would still be in use or reserved once every lease but the resident leases had ended. */
  stayingBytes: number;
  /** Memory of ended jobs that the driver may still be reclaiming, including any that was mistaken for the floor. */
  returningBytes: number;
  /**
   * The memory under no lease at the last time when the card had no unmeasured lease that can end, or the lowest value
   * since then.
   */
  calmBytes: number;
}

/**
 * The memory of listed outsiders that started after an unmeasured job did. They may really be part of that job, as the
 * container's process is in `vramkit run -- docker run`.
 */
function youngerThan(group: LeaseEntry[], { outsiders }: Sum, { observer }: CardView): number {
  const roots = group.flatMap(
    ({ attached, pidNamespace }) => (pidNamespace === observer.pidNamespace && attached[0]) || [],
  );
  const firstTicks = Math.min(...roots.map(({ startTicks }) => startTicks ?? Infinity));
  return sum(outsiders, ({ ancestry, usedBytes }) => ((ancestry[0]?.startTicks ?? 0) < firstTicks ? 0 : usedBytes));
}

export function afterDrain(card: Sum, shares: Share[], view: CardView): AfterDrain {
  const { memoryId, leftovers, stored } = view;
  const nonResident = card.group.filter(({ resident, eviction }) => !resident || eviction);
  const returning = [...leftovers, card.departed ?? []].flat().filter(({ state }) => state === 'returning');
  const endedBytes = sum(returning, ({ bytes }) => bytes);
  const nonResidentBytes = endedBytes + sum(nonResident, (lease) => mostTakenBy(lease, memoryId));

  // If this optimism is wrong, it costs one needless drain. After that no unmeasured lease is left, so the floor is
  // exact.
  const outsideBytes = card.floorBytes + sum(card.outsiders, ({ usedBytes }) => usedBytes);
  const olderBytes = outsideBytes - youngerThan(nonResident, card, view);
  const calmBytes = nonResidentBytes > 0 ? Math.min(olderBytes, stored?.calmBytes ?? Infinity) : outsideBytes;
  const expectedToLeaveBytes = Math.min(nonResidentBytes, outsideBytes - calmBytes);

  const residents = shares.filter(({ lease, isNested }) => lease.resident && !isNested);
  const residentBytes = sum(residents, ({ usedBytes, heldBackBytes }) => usedBytes + heldBackBytes);
  const returningBytes = Math.min(
    endedBytes,
    sum(card.tallies, (tally) => tally.returningBytes) + Math.min(card.floorBytes, outsideBytes - calmBytes),
  );
  return {
    stayingBytes: outsideBytes - expectedToLeaveBytes + residentBytes,
    returningBytes: returningBytes > NOISE_BYTES ? returningBytes : 0,
    calmBytes,
  };
}
