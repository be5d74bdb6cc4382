import { GiB } from '../text/quantities';

const TIERS_GB = [4, 6, 8, 12, 16, 24, 32, 40, 48, 80];

// Cards report less than their box says: a 16 GB T4 as little as 92.2% of it. An 11 GB card is 91.7% of 12.
const SHARE_OF_TIER = 0.92;

/** A `cuda-<N>gb` tag for each tier that a card of this size reaches. */
export function tierTags(totalBytes: number): string[] {
  return TIERS_GB.filter((tier) => totalBytes >= tier * GiB * SHARE_OF_TIER).map((tier) => `cuda-${tier}gb`);
}

/** The size that a `cuda-<N>gb` tag names; 0 for any other tag. */
export function tagBytes(tag: string): number {
  return Number(/^cuda-(\d{1,6})gb$/.exec(tag)?.[1] ?? 0) * GiB;
}
