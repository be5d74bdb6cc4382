import { ceilingOf, type Holding, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { UsageSource } from '../types';

/** One lease's part of one memory. */
export interface Share {
  lease: LeaseEntry;
  holding: Holding;
  usedBytes: number;
  /** How `usedBytes` is known. Null while nothing is. */
  source: UsageSource | null;
  /** The part of `usedBytes` that admission may go by. */
  creditBytes: number;
  /** Reserved, and not known to be allocated. */
  heldBackBytes: number;
}

export const isMeasured = ({ source }: Share) => source !== null && source !== 'estimate';

/** Whether finding more of its memory would let no other job in. */
export const holdsNothingBack = ({ lease: { reservation } }: Share) =>
  reservation.state === 'allocated' || reservedBytes(reservation) === 0;

/** Deals memory out in order, to each lease up to its ceiling. Returns the rest. */
export function deal(bytes: number, shares: Share[]): number {
  let left = bytes;
  for (const share of shares) {
    const taken = Math.min(left, Math.max(0, ceilingOf(share.lease) - share.usedBytes));
    share.usedBytes += taken;
    left -= taken;
  }
  return left;
}

/** In doubt, hold back: memory that could be any of theirs goes first to those for which that frees nothing. */
export const cautiousOrder = (shares: Share[], isCautious = holdsNothingBack) =>
  shares.toSorted((a, b) => Number(isCautious(b)) - Number(isCautious(a)));
