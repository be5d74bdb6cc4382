// How a holder sees that memory is back though nothing measures it: the card is where it was before. Pure.
import type { Account } from '../decide/account';
import type { HostState } from '../decide/state';
import { holdingOn, type LeaseEntry, NOISE_BYTES } from '../model/entries';
import type { CardView } from '../sum/available';

/** Where one memory stood just before a lease was granted or enlarged. Only the holder keeps this. */
export interface CardLevel {
  memoryId: string;
  usedBytes: number;
  unexplainedBytes: number;
  floorBytes: number;
  atMs: number;
  /** How many leases were on the card. Null while memory was returning, which could pass for the holder's. */
  leaseCount: number | null;
}

/** A lease that its holder has released, without saying that the memory is freed. */
export interface Release {
  leaseId: string;
  wasInProcess: boolean;
  bytes: number;
  /** At its grant. */
  level: CardLevel;
}

const leasesBefore = (atMs: number, { nesting, memoryId }: CardView) =>
  nesting.childrenOf(null).filter((lease) => lease.since.clockMs < atMs && holdingOn(lease, memoryId)).length;

function levelOf({ unexplainedBytes, floorBytes, returningBytes, view }: Account): CardLevel {
  const { memoryId, usedBytes, now } = view;
  const leaseCount = returningBytes > 0 ? null : leasesBefore(now.clockMs, view);
  return { memoryId, usedBytes, unexplainedBytes, floorBytes, atMs: now.clockMs, leaseCount };
}

/** Where the cards of a lease stood in the reading that it was granted or enlarged on. */
export const levelsFor = ({ holdings }: LeaseEntry, { accounts }: HostState): CardLevel[] =>
  holdings.flatMap(({ memoryId }) => accounts.get(memoryId) ?? []).map(levelOf);

/** Once a lease of that time has ended, the same total says nothing: its memory may have made way for the holder's. */
export const isBackAt = ({ usedBytes, atMs, leaseCount }: CardLevel, view: CardView) =>
  Math.abs(view.usedBytes - usedBytes) <= NOISE_BYTES && leasesBefore(atMs, view) === leaseCount;
