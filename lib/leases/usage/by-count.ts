// A limited job's own count of its memory, set beside what the driver shows. Pure.
import type { CardCount, Count } from '../../limit/index';
import { NOISE_BYTES } from '../model/entries';
import type { DeviceUsage } from '../types';

/** A device of a lease. `index` is its card's. */
interface Shown extends DeviceUsage {
  index: number | undefined;
}

/** The largest of one of the count's figures on any card. It is 0 if nothing has been counted. */
export const largestIn = (count: Count | undefined, figure: Exclude<keyof CardCount, 'instance'>): number =>
  Math.max(0, ...(count?.cards ?? []).map((card) => card[figure]));

/**
 * The count knows cards by the kernel driver's numbers, which are mostly NVML's indices, but not always. So where the
 * driver shows the job, the larger count goes with the larger figure.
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
 * Whether a figure has memory in it that was never counted. The driver and the count are not read at one instant, so
 * only what lies above the count's peak is certain. Up to the peak, the job is within its limit anyway.
 */
export function exceedsCount(usedBytes: number | null, count: Count): boolean {
  const mostBytes = Math.max(largestIn(count, 'chargedBytes'), largestIn(count, 'peakChargedBytes'));
  return (usedBytes ?? 0) > mostBytes + NOISE_BYTES;
}

/**
 * For each device, the count; but the driver's figure where that is certainly higher, or nothing has been counted. A
 * guarded lease may also cover work in its holder, which is not counted, so there the driver's figure always comes first.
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
