// A server that is nearly always busy drops to its floor in only a few readings, too few to draw a line through. A leak
// in such a server still shows, because its typical reading keeps rising.
import { MiB } from '../../text/quantities';
import { Line, MINUTE_MS, pairs, type Readings } from './line';

const BLOCKS = 5;
const FEWEST_IN_BLOCK = 5;

/**
 * Cuts the last `share` of the trace into five blocks of equal time, and takes the median of each. Returns the line
 * through the medians if each rose from the one before by at least `limit` MiB a minute, and null otherwise.
 */
export function risingMedians({ atMs, usedBytes }: Readings, share: number, limit: number): Line | null {
  const endMs = atMs.at(-1) as number;
  const widthMs = (share * (endMs - (atMs[0] as number))) / BLOCKS;
  const edges = Array.from({ length: BLOCKS }, (_, index) =>
    atMs.findIndex((ms) => ms >= endMs - (BLOCKS - index) * widthMs),
  );
  const ranges = pairs([...edges, atMs.length]);
  if (ranges.some(([start, end]) => end - start < FEWEST_IN_BLOCK)) return null;
  const scratch = new Float64Array(Math.max(...ranges.map(([start, end]) => end - start)));
  const blocks = ranges.map(([start, end]) => {
    const levels = scratch.subarray(0, end - start);
    levels.set(usedBytes.subarray(start, end));
    levels.sort();
    const quantileMiB = (rank: number) => (levels[Math.floor(rank * levels.length)] as number) / MiB;
    return {
      minute: (atMs[(start + end) >> 1] as number) / MINUTE_MS,
      lowerQuartile: quantileMiB(0.25),
      mib: quantileMiB(0.5),
      upperQuartile: quantileMiB(0.75),
    };
  });
  const eachIsHigher = pairs(blocks).every(
    ([before, after]) => after.mib - before.mib >= limit * (after.minute - before.minute),
  );
  // A cycle can make the medians rise too, if each block happens to catch more of its high part than the block before.
  // But then the readings of the last block overlap those of the first.
  const endsAboveStart = (blocks.at(-1)?.lowerQuartile ?? 0) > (blocks[0]?.upperQuartile ?? 0);
  return eachIsHigher && endsAboveStart ? new Line(blocks) : null;
}
