// Where the driver lists no processes, a holder can still tell that its memory has been freed: the card's total usage
// is back where it was before the lease. This file records that earlier usage, and compares with it. Pure.
import type { Account } from '../decide/account';
import type { HostState } from '../decide/state';
import { holdingOn, type LeaseEntry, NOISE_BYTES } from '../model/entries';
import type { CardView } from '../sum/available';

/** A card's usage just before a lease was granted or enlarged. The holder keeps this in memory, and never stores it. */
export interface CardLevel {
  memoryId: string;
  usedBytes: number;
  unexplainedBytes: number;
  floorBytes: number;
  atMs: number;
  /**
   * How many leases were on the card. Null if the driver was reclaiming an ended job's memory at the time, since that
   * drop could later be mistaken for the holder freeing its own.
   */
  leaseCount: number | null;
}

/**
 * A lease that its holder released without `freed: true`, so that the process may have kept up to `bytes`. The level is
 * from just before that lease was granted.
 */
export interface Release extends CardLevel {
  leaseId: string;
  bytes: number;
}

const leasesBefore = (atMs: number, { nesting, memoryId }: CardView) =>
  nesting.childrenOf(null).filter((lease) => lease.since.clockMs < atMs && holdingOn(lease, memoryId)).length;

function levelOf({ unexplainedBytes, floorBytes, returningBytes, view }: Account): CardLevel {
  const { memoryId, usedBytes, now } = view;
  const leaseCount = returningBytes > 0 ? null : leasesBefore(now.clockMs, view);
  return { memoryId, usedBytes, unexplainedBytes, floorBytes, atMs: now.clockMs, leaseCount };
}

/** The usage of each of a lease's cards, in the reading on which the lease was granted or enlarged. */
export const levelsFor = ({ holdings }: LeaseEntry, { accounts }: HostState): CardLevel[] =>
  holdings.flatMap(({ memoryId }) => accounts.get(memoryId) ?? []).map(levelOf);

/**
 * Whether the card's usage is back at an earlier level. If a lease from that time has ended since, an equal total
 * proves nothing, because the holder may have kept as much as that lease freed.
 */
export const isBackAt = ({ usedBytes, atMs, leaseCount }: CardLevel, view: CardView) =>
  Math.abs(view.usedBytes - usedBytes) <= NOISE_BYTES && leasesBefore(atMs, view) === leaseCount;
