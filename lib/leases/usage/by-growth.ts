// Where the driver ties no memory to a lease, the card's growth since a baseline stands in. Pure.
import { type Baseline, isInProcess, isSameProcess, type Leftover, RETURN_MS, sum } from '../model/entries';
import { type Moment, msSince, type Now } from '../model/time';
import { cautiousOrder, deal, type Share } from './shares';

/** A baseline, with when and from where it was taken. */
export interface Reference {
  baseline: Baseline;
  since: Moment;
  pidNamespace: string;
}

export type Levels = Pick<Baseline, 'outsideBytes' | 'unexplainedBytes'>;

/** Oldest first. The last one knows most about outsiders. */
export function referencesOf(shares: Share[], leftovers: Leftover[]): Reference[] {
  return [
    ...leftovers.flatMap(({ state, grant, pidNamespace }) =>
      grant && state !== 'abandoned' ? { ...grant, pidNamespace } : [],
    ),
    ...shares.map(({ holding, lease: { since, pidNamespace } }) => ({ baseline: holding, since, pidNamespace })),
  ].sort((a, b) => msSince(b.since, a.since));
}

/** The least that leases and their leftovers hold without being listed. */
export function growthSince({ baseline, pidNamespace }: Reference, now: Levels, here: string): number {
  // From another namespace other processes were visible, so any outsider of that time may be unlisted here.
  const unlistedBefore = pidNamespace === here ? baseline.unexplainedBytes : baseline.outsideBytes;
  // A listed outsider that dies is unlisted until its memory is back, so the card's own total has to agree.
  return Math.max(0, Math.min(now.unexplainedBytes - unlistedBefore, now.outsideBytes - baseline.outsideBytes));
}

/** At first a daemon's memory passes for returning. After that it is an outsider's, which older baselines lack. */
export function abandonedSince(reference: Reference, leftovers: Leftover[], now: Now): number {
  const isMissing = ({ state, endedAt }: Leftover) =>
    state === 'abandoned' && msSince(endedAt, now) >= RETURN_MS && msSince(endedAt, reference.since) < RETURN_MS;
  return sum(leftovers.filter(isMissing), ({ bytes }) => bytes);
}

/** Everyone whom unlisted memory could belong to. */
export interface Candidates {
  returningBytes: number;
  cached: Leftover[];
  shares: Share[];
  /** Whether crediting a lease would let no other job in. */
  isCautious(share: Share): boolean;
}

/** Deals `growth` out, last of all to the leases for which it counts as evidence. */
export function estimateByGrowth(growth: number, { returningBytes, cached, shares, isCautious }: Candidates) {
  const cachedBytes = new Map<Leftover, number>();
  let left = deal(Math.max(0, growth - returningBytes), shares.filter(isCautious));
  for (const cache of cached) {
    // An allocator hands what one lease has freed to the process's other leases.
    const reusing = shares.filter(
      ({ lease }) => isInProcess(lease) && isSameProcess(lease, cache) && msSince(lease.since, cache.endedAt) >= 0,
    );
    left = deal(left, reusing);
    cachedBytes.set(cache, Math.min(left, cache.bytes));
    left = Math.max(0, left - cache.bytes);
  }
  const unclaimedBytes = deal(left, shares);
  for (const share of shares) if (share.usedBytes > 0) share.source = 'estimate';
  return { cachedBytes, unclaimedBytes };
}

/** Nested leases that no process is tied to are taken to have what their parent has gained since the first of them. */
export function estimateWithin(parent: Share, shares: Share[]): void {
  const untied = shares.filter(({ source }) => source === null);
  if (parent.source !== 'estimate' || untied.length === 0) return;
  deal(
    Math.max(0, parent.usedBytes - Math.min(...untied.map(({ holding }) => holding.parentBytes))),
    cautiousOrder(untied),
  );
  for (const share of untied) if (share.usedBytes > 0) share.source = 'estimate';
}
