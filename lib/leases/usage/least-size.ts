// How far a lease may shrink. Pure.
import { type HostState, shareOf } from '../decide/state';
import type { LeaseEntry } from '../model/entries';
import { type CardLevel, isBackAt } from './card-level';

/** A size that a lease had, and where its cards stood when it was granted more. Before its grant the size is 0. */
export interface EarlierSize {
  bytes: number;
  levels: CardLevel[];
}

interface Evidence {
  /** What the holder says that the job has at most, or what the job's count does. A measurement outranks it. */
  saidBytes?: number;
  earlierSizes?: EarlierSize[];
}

/**
 * The smallest size that covers a lease on all its devices, with what it has lent. An unmeasured lease may have all that
 * lies above the floor, unless its holder says or sees that the memory is back.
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
