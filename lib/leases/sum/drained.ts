// The third part of the sum: what a card would have once its leases had ended, and so whom a drain would help. This
// decides only who waits, never who starts, so it may hope that whatever came with the group leaves with it. Pure.
import { type LeaseEntry, mostTakenBy, NOISE_BYTES, sum } from '../model/entries';
import type { Share } from '../usage/shares';
import type { CardView, Sum } from './available';

export interface Outlook {
  /** What would be in use once every lease but the residents had gone, with all that those have reserved. */
  stayingBytes: number;
  /** What may be on its way back from jobs that have ended. A floor that is too high can hide some of that from the sum. */
  returningBytes: number;
  /** What was under no lease when the group last had no lease that can end, or less if it has been less since. */
  calmBytes: number;
}

/** What the listed outsiders have that started after a job of the group did, as the process of `run -- docker run` does. */
function youngerThan(group: LeaseEntry[], { outsiders }: Sum, { observer }: CardView): number {
  const roots = group.flatMap(
    ({ attached, pidNamespace }) => (pidNamespace === observer.pidNamespace && attached[0]) || [],
  );
  const firstTicks = Math.min(...roots.map(({ startTicks }) => startTicks ?? Infinity));
  return sum(outsiders, ({ ancestry, usedBytes }) => ((ancestry[0]?.startTicks ?? 0) < firstTicks ? 0 : usedBytes));
}

export function outlookOf(card: Sum, shares: Share[], view: CardView): Outlook {
  const { memoryId, leftovers, stored } = view;
  const passing = card.group.filter(({ resident, eviction }) => !resident || eviction);
  const returning = [...leftovers, card.departed ?? []].flat().filter(({ state }) => state === 'returning');
  const endedBytes = sum(returning, ({ bytes }) => bytes);
  const passingBytes = endedBytes + sum(passing, (lease) => mostTakenBy(lease, memoryId));

  // A hope that was wrong costs one drain: the group is then empty, and the floor exact.
  const outsideBytes = card.floorBytes + sum(card.outsiders, ({ usedBytes }) => usedBytes);
  const olderBytes = outsideBytes - youngerThan(passing, card, view);
  const calmBytes = passingBytes > 0 ? Math.min(olderBytes, stored?.calmBytes ?? Infinity) : outsideBytes;
  const hopedBytes = Math.min(passingBytes, outsideBytes - calmBytes);

  const residents = shares.filter(({ lease, isNested }) => lease.resident && !isNested);
  const residentBytes = sum(residents, ({ usedBytes, heldBackBytes }) => usedBytes + heldBackBytes);
  const returningBytes = Math.min(
    endedBytes,
    sum(card.tallies, (tally) => tally.returningBytes) + Math.min(card.floorBytes, outsideBytes - calmBytes),
  );
  return {
    stayingBytes: outsideBytes - hopedBytes + residentBytes,
    returningBytes: returningBytes > NOISE_BYTES ? returningBytes : 0,
    calmBytes,
  };
}
