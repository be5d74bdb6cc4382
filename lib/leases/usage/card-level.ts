// Where the driver lists no processes, a holder can still tell that its memory has been freed: the card's total usage
// is back where it was before the lease. This file records that earlier usage, and compares with it. Pure.
import type { Account } from '../decide/account';
import { accountsOf, type HostState } from '../decide/state';
import { type LeaseEntry, NOISE_BYTES, sum } from '../model/entries';
import type { CardView } from '../sum/available';
import { leasesIn } from '../sum/measured';

/** A card's usage just before a lease was granted or enlarged. The holder keeps this in memory, and never stores it. */
export interface CardLevel {
  memoryId: string;
  usedBytes: number;
  unexplainedBytes: number;
  floorBytes: number;
  outsideBytes: number;
  atMs: number;
  /**
   * How many leases were on the card. Null if the driver was reclaiming an ended job's memory at the time, since that
   * drop could later be mistaken for the holder freeing its own.
   */
  leaseCount: number | null;
  /** A number that rises whenever one of those leases is resized or marked as allocated. */
  changeCount: number;
}

/**
 * A lease that its holder released without `freed: true`, so that the process may have kept up to `bytes`. The level is
 * from just before that lease was granted.
 */
export interface Release extends CardLevel {
  leaseId: string;
  bytes: number;
}

const leasesBefore = (atMs: number, view: CardView) => leasesIn(null, view).filter(({ since }) => since.clockMs < atMs);

const changesOf = ({ reservation, holdings }: LeaseEntry) =>
  2 * reservation.revision +
  Number(reservation.state === 'allocated' && holdings.some(({ markedBytes }) => markedBytes !== null));

function levelOf({ unexplainedBytes, floorBytes, outsideBytes, returningBytes, view }: Account): CardLevel {
  const { memoryId, usedBytes, now } = view;
  const leases = leasesBefore(now.clockMs, view);
  const counts = { leaseCount: returningBytes > 0 ? null : leases.length, changeCount: sum(leases, changesOf) };
  return { memoryId, usedBytes, unexplainedBytes, floorBytes, outsideBytes, atMs: now.clockMs, ...counts };
}

/** The usage of each of a lease's cards, in the reading on which the lease was granted or enlarged. */
export const levelsFor = (lease: LeaseEntry, state: HostState): CardLevel[] => accountsOf(state, lease).map(levelOf);

/**
 * Whether the card's usage is back at an earlier level. If a lease from that time has ended since, an equal total
 * proves nothing, because the holder may have kept as much as that lease freed.
 */
export const isBackAt = ({ usedBytes, atMs, leaseCount }: CardLevel, view: CardView) =>
  Math.abs(view.usedBytes - usedBytes) <= NOISE_BYTES && leasesBefore(atMs, view).length === leaseCount;

/**
 * Whether the floor from an earlier level is true again. A floor that is too high makes an unmeasured lease seem to use
 * less than it does. So if a lease has been shrunk or marked since, only the higher floor may still cover its memory.
 */
export const restoresFloor = (level: CardLevel, view: CardView) =>
  isBackAt(level, view) && sum(leasesBefore(level.atMs, view), changesOf) === level.changeCount;
