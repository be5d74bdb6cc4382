// How far a lease may shrink. Pure.
import { type HostState, shareOf } from '../decide/state';
import type { LeaseEntry } from '../model/entries';
import { type CardLevel, isBackAt } from './card-level';

/** A size that a lease once had, and its cards' usage just before it grew from that size. The first such size is 0. */
export interface EarlierSize {
  bytes: number;
  levels: CardLevel[];
}

interface Evidence {
  /**
   * The most that the job has, according to its holder or to the count of its allocations. A higher measurement wins.
   */
  saidBytes?: number;
  earlierSizes?: EarlierSize[];
}

/**
 * The smallest size that covers a lease's usage on each of its devices, plus what its nested leases have reserved. If
 * the usage cannot be measured, we assume that all the unattributed memory above the floor is this lease's, unless the
 * holder says that it has freed memory or the card's usage is back at an earlier level.
 */
export function leastSizeOf({ id, holdings }: LeaseEntry, state: HostState, evidence: Evidence): number {
  const { saidBytes, earlierSizes = [] } = evidence;
  const needed = holdings.map(({ memoryId }) => {
    const [share, view] = [shareOf(state, id, memoryId), state.accounts.get(memoryId)?.view];
    if (!share || !view) return 0;
    if (share.isMeasured) return Math.max(share.leastSizeBytes, saidBytes ?? 0) + share.lentBytes;
    const seenBack = earlierSizes.filter(({ levels }) =>
      levels.some((level) => level.memoryId === memoryId && isBackAt(level, view)),
    );
    return (saidBytes ?? Math.min(share.leastSizeBytes, ...seenBack.map(({ bytes }) => bytes))) + share.lentBytes;
  });
  return Math.max(0, ...needed);
}
