// The order of jobs across all of a fleet's queues. Pure.

export const HIGHEST_PRIORITY = 1_000_000;

// BullMQ runs a lower number first, from 1 to 2^21 − 1, and a job with none before them all. So every job gets one.
const MIDDLE = 2 ** 20;

/** Turns our priority into BullMQ's, and BullMQ's into ours. */
export const mirrorPriority = (priority: number) => MIDDLE - priority;

export interface Rank {
  /** Higher goes first. */
  priority: number;
  timestamp: number;
  id: string;
}

/** Higher priority, then the earlier. Ids come from one counter, and order the jobs of one millisecond. */
export function byRank(a: Rank, b: Rank): number {
  return b.priority - a.priority || a.timestamp - b.timestamp || Number(a.id) - Number(b.id) || 0;
}
