// Combines two figures for a job's usage: the count that the preloaded library keeps of its allocations, and what the
// driver shows. Pure.
import type { CardCount, Count } from '../../limit/index';
import { NOISE_BYTES } from '../model/entries';
import type { DeviceUsage } from '../types';

/** What the driver shows for a lease on one device. `index` is the index of the device's card. */
interface Shown extends DeviceUsage {
  index: number | undefined;
}

/** The largest value of one figure of the count, over all cards. It is 0 if nothing has been counted. */
export const largestIn = (count: Count | undefined, figure: Exclude<keyof CardCount, 'instance'>): number =>
  Math.max(0, ...(count?.cards ?? []).map((card) => card[figure]));

/**
 * Finds the count's entry for each device. The count uses the kernel driver's card numbers, which usually equal NVML's
 * indices, but not always. So where the driver lists the job, we pair them by size: the largest count with the largest
 * usage.
 */
function cardsFor(shown: Shown[], { cards }: Count): (CardCount | undefined)[] {
  const byIndex = shown.map(({ index }) => cards.find(({ instance }) => instance === index));
  const isListed = shown.some(({ source }) => source === 'process');
  if (!isListed && byIndex.filter(Boolean).length === cards.length) return byIndex;
  const ranked = shown.toSorted((a, b) => (b.usedBytes ?? 0) - (a.usedBytes ?? 0));
  const largestFirst = cards.toSorted((a, b) => b.usedBytes - a.usedBytes || b.peakBytes - a.peakBytes);
  return shown.map((device) => largestFirst[ranked.indexOf(device)]);
}

/**
 * Whether `usedBytes` includes memory that the count missed. The driver and the count are read at different instants,
 * so we can be sure of that only if `usedBytes` is above the count's peak.
 */
export function exceedsCount(usedBytes: number | null, count: Count): boolean {
  const mostBytes = Math.max(largestIn(count, 'chargedBytes'), largestIn(count, 'peakChargedBytes'));
  return (usedBytes ?? 0) > mostBytes + NOISE_BYTES;
}

/**
 * The usage on each device. We use the count, unless the driver's figure is certainly higher or nothing has been
 * counted. A guarded lease may also cover work in its holder's process, which is not counted, so for such a lease we
 * prefer the driver's figure.
 */
export function usageByCount(shown: Shown[], count: Count): DeviceUsage[] {
  const cards = cardsFor(shown, count);
  return shown.map(({ usedBytes, source }, position) => {
    const card = cards[position];
    if (!card || (source === 'process' && (count.guard || exceedsCount(usedBytes, count))))
      return { usedBytes, source };
    return { usedBytes: card.usedBytes, source: 'exact' };
  });
}
